//! Whole runs, by real workers under the real scheduler.

use model::Nanos;
use model::rows::{IntervalRow, JobRow};
use serde_json::json;

use crate::support::{Ended, Lab, are_disjoint};

fn on_cpu(text: &str) -> String {
    format!("device = 'cpu'\n{text}")
}

/// Each job's release, from the start of the trial.
fn releases(run: &Ended, trial: usize) -> Vec<Nanos> {
    let start = run.record().trials[trial].start;
    run.rows::<JobRow>(trial, 0).iter().map(|job| job.release - start).collect()
}

#[test]
fn two_monitors_on_one_core_take_turns() {
    let lab = Lab::new();
    let printed = lab.call("jostle run cpu-timeslice").expect(0);
    assert!(printed.stdout.contains("monitor-0 held the CPU for"), "{}", printed.stdout);
    let folder = printed.stdout.lines().last().unwrap().strip_prefix("Results are in ").unwrap();
    assert!(folder.starts_with("results/cpu-timeslice-2"));

    let run = Ended { folder: records::RunFolder::at(&lab.path(folder)), ..printed };
    assert_eq!(
        (&run.summary()["format"], &run.summary()["status"]),
        (&json!(1), &json!("complete"))
    );
    assert!(run.figure("0/switch_ns/count") > 10.0 && run.figure("0/switch_ns/min") > 0.0);
    // A turn within the threshold is not seen by the other monitor, so only that much may overlap.
    let threshold = run.figure("0/tasks/monitor-0/threshold_ns") as u64;
    let turns = (0..2).flat_map(|task| run.rows::<IntervalRow>(0, task));
    assert!(are_disjoint(
        turns.map(|row| (row.start.0 + threshold, row.end.0)).filter(|(start, end)| start < end)
    ));
    let tasks = &run.record().trials[0].tasks;
    assert_ne!(tasks[0].process, tasks[1].process);
    assert_eq!(tasks[0].facts.core, Some(run.record().header.provenance.machine.cores[0]));
    assert!(run.summary()["points"][0].get("clock_error_ns").is_none(), "no GPU clock was used");
}

#[test]
fn an_overrun_queues_later_jobs_skips_none_and_never_looks_good() {
    let text = "duration = '200ms'
        task = [{ name = 'a', kind = 'spin', time = '15ms', release = '1ms', period = '5ms' }]
        expect = [{ metric = 'a.response_ns.max', max = '1h' }, { metric = 'a.bytes_per_s', max = 1e99 },
                  { metric = 'a.jobs', min = 40, max = 40 }]";
    let mut lab = Lab::new();
    let run = lab.start(&on_cpu(text), "").wait().expect(3);
    assert_eq!(
        releases(&run, 0),
        (0..40).map(|job| Nanos::millis(1 + 5 * job)).collect::<Vec<_>>()
    );
    let figure = |key: &str| run.figure(&format!("0/tasks/a/{key}"));
    assert_eq!(
        ["held_up_jobs", "deadline_misses", "longest_miss_run"].map(figure),
        [39.0; 3],
        "the last had 4 ms"
    );
    assert!(figure("unfinished_jobs") >= 27.0 && figure("response_ns/count") == 40.0);

    let summary = run.summary();
    assert_eq!(
        [0, 1, 2].map(|index| summary["expectations"][index]["passed"] == true),
        [false, false, true]
    );
    assert_eq!(summary["warnings"][0]["code"], "unfinished_jobs");
    assert!(
        run.stdout.contains("only a lower bound")
            && run.stdout.contains("a.bytes_per_s has no value")
    );
}

#[test]
fn a_backlog_of_a_million_jobs_is_counted_exactly_in_few_rows() {
    let text = "duration = '1s'\ntask = [{ name = 'a', kind = 'spin', time = '1h', period = '1us', deadline = '300ms' }]";
    let mut lab = Lab::new();
    let run = lab.run(&on_cpu(text), "");
    let figure = |key: &str| run.figure(&format!("0/tasks/a/{key}"));
    assert_eq!(["jobs", "unfinished_jobs", "deadline_misses"].map(figure), [1e6, 1e6, 7e5]);
    assert!(
        (499e6..500.1e6).contains(&figure("response_ns/p50"))
            && run.rows::<JobRow>(0, 0).len() < 50_000
    );
}

#[test]
fn a_victim_runs_alone_with_the_same_work_and_the_same_arrivals() {
    let text = "duration = '400ms'\nrepeat = 2
        task = [{ name = 'v', kind = 'spin', work = '20ms', period = '100ms', arrivals = 'poisson', cpu = 0, victim = true },
                { name = 'hog', kind = 'spin', count = 3, cpu = 0 }]";
    let mut lab = Lab::new();
    let run = lab.run(&on_cpu(text), "");
    let trials = run.record().trials;
    let shape: Vec<_> =
        trials.iter().map(|trial| (trial.repeat, trial.solo, trial.tasks.len())).collect();
    assert_eq!(shape, [(0, false, 4), (0, true, 1), (1, false, 4), (1, true, 1)]);
    let iterations = trials[0].tasks[0].facts.iterations;
    for trial in 0..4 {
        assert!(iterations.is_some() && run.rows::<JobRow>(trial, 0)[0].work == iterations);
    }
    assert_eq!(releases(&run, 0), releases(&run, 1));
    assert_ne!(releases(&run, 0), releases(&run, 2), "each repeat draws its own");

    let [beside, alone] =
        ["", "alone/"].map(|which| run.figure(&format!("0/tasks/v/{which}response_ns/p50")));
    assert!((run.figure("0/tasks/v/slowdown/p50") - beside / alone).abs() < 1e-9);
    let jobs = |place: &str| run.figure(&format!("0/{place}tasks/v/jobs"));
    assert_eq!(jobs(""), jobs("repeats/0/") + jobs("repeats/1/"));
    assert!(
        run.figure("0/tasks/v/gap_ns/count") > 0.0
            && run.stdout.contains("as long beside hog as alone")
    );
}

#[test]
fn with_no_duration_a_point_ends_when_its_jobs_are_done() {
    let mut lab = Lab::new();
    lab.write("times.txt", "\u{feff}# releases\r\n0\r\n1.5 ms\r\n\r\n60ms # the last\r\n");
    let text = "task = [{ name = 'a', kind = 'spin', iterations = 10, release = '2ms', arrivals = 'times.txt' },
                        { name = 'm', kind = 'monitor', victim = true }]";
    let run = lab.run(&on_cpu(text), "");
    assert_eq!(releases(&run, 0), [2_000, 3_500, 62_000].map(Nanos::micros));
    assert!(
        run.rows::<JobRow>(0, 0).iter().all(|job| job.finished && job.issue >= Some(job.release))
    );
    let lengths: Vec<_> = run
        .record()
        .trials
        .iter()
        .map(|trial| trial.tasks.last().unwrap().outcome.unwrap().ended - trial.start)
        .collect();
    assert_eq!(lengths[0], lengths[1], "the victim runs as long alone");
    assert!(run.summary()["points"][0]["tasks"]["m"].get("jobs").is_none());
}

#[test]
fn back_to_back_jobs_are_each_released_as_the_last_completes() {
    let mut lab = Lab::new();
    let run =
        lab.run(&on_cpu("task = [{ name = 'a', kind = 'spin', iterations = 100, jobs = 50 }]"), "");
    let jobs = run.rows::<JobRow>(0, 0);
    assert!(jobs.len() == 50 && jobs.windows(2).all(|pair| pair[1].release == pair[0].done));
    assert_eq!(run.figure("0/tasks/a/release_error_ns/count"), 1.0, "only the first was scheduled");
    assert!(run.summary()["points"][0]["tasks"]["a"].get("deadline_misses").is_none());
}

#[test]
fn a_sweep_interleaves_its_repeats_and_checks_expectations_where_asked() {
    let text = "repeat = 2\ntask = [{ name = 'a', kind = 'spin', iterations = 1 }]
        sweep = { 'a.count' = [0, 2], 'a.jobs' = [3, 5] }
        expect = [{ metric = 'a.jobs', max = 6, where = { 'a.jobs' = 3 } }, { metric = 'a-1.jobs', max = 6 }]";
    let mut lab = Lab::new();
    let run = lab.start(&on_cpu(text), "").wait().expect(3);
    let order: Vec<_> =
        run.record().trials.iter().map(|trial| (trial.point, trial.repeat)).collect();
    assert_eq!(order, [(2, 0), (3, 0), (2, 1), (3, 1)]);
    let summary = run.summary();
    assert_eq!(summary["points"][0]["skipped"], "every task's count is 0");
    assert_eq!(summary["points"][3]["params"], json!({ "a.count": 2, "a.jobs": 5 }));
    let verdicts = [0, 1]
        .map(|index| ["value", "passed"].map(|key| summary["expectations"][index][key].clone()));
    assert_eq!(verdicts, [[json!(6.0), json!(true)], [json!(10.0), json!(false)]]);
    assert!(
        run.stdout
            .contains("FAILED: a-1.jobs is 10 where a.count = 2, a.jobs = 5; expected at most 6.")
    );
}

#[test]
fn tasks_that_name_a_process_share_it_and_its_variables() {
    let text = "duration = '30s'\ntask = [{ name = 'a', kind = 'monitor', process = 'p', env = { COLOUR = 'a b;$c' } },
        { name = 'b', kind = 'monitor', process = 'p' }, { name = '../c', kind = 'monitor' }]";
    let mut lab = Lab::new();
    let running = lab.start(&on_cpu(text), "");
    running.await_records();
    let coloured = |pid| {
        std::fs::read_to_string(format!("/proc/{pid}/environ")).unwrap().contains("COLOUR=a b;$c\0")
    };
    assert_eq!(running.workers().into_iter().map(coloured).collect::<Vec<_>>(), [true, false]);
    running.signal(nix::sys::signal::SIGINT);
    assert!(running.wait().expect(130).figure("0/tasks/..~1c/running_ns") > 0.0);
}

#[test]
fn memory_on_the_cpu_counts_its_accesses_and_skips_what_makes_no_sense() {
    let text = "task = [{ name = 'm', kind = 'memory', size = '64KiB', item = 8, jobs = 2 }]
        sweep = { m.pattern = ['random', 'chase'], m.op = ['read', 'copy'] }";
    let mut lab = Lab::new();
    let run = lab.run(&on_cpu(text), "");
    let record = run.record();
    let per_job = [0, 1, 2].map(|trial| {
        (
            run.rows::<JobRow>(trial, 0)[1].work.unwrap(),
            record.trials[trial].tasks[0].facts.bytes_per_job.unwrap(),
        )
    });
    assert_eq!(per_job, [(8192, 65_536), (8192, 131_072), (512, 4096)]);
    assert_eq!(run.summary()["points"][3]["skipped"], "a chase only reads");
}

#[test]
fn a_placement_takes_effect_or_fails_the_run() {
    let text = on_cpu("task = [{ name = 'a', kind = 'spin', iterations = 1, jobs = 1 }]");
    let mut lab = Lab::new();
    lab.start(&text, "--set a.cpu=1023")
        .wait()
        .expect_error(1, &["task `a`", "there is no cpu 1023"]);
    let allowed = std::thread::spawn(|| testbench::host::set_fifo(7).is_ok()).join().unwrap();
    let run = lab.start(&text, "--set a.fifo=7").wait();
    match allowed {
        true => assert_eq!(run.expect(0).record().trials[0].tasks[0].facts.fifo, Some(7)),
        false => drop(run.expect_error(1, &["task `a`", "SCHED_FIFO priority 7 was refused"])),
    }
}
