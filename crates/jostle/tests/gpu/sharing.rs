use std::collections::HashSet;

use model::rows::{BlockRow, IntervalRow, TelemetryRow};
use nix::sys::signal::Signal;

use crate::support::{Lab, interval, is_alive, mps_folders, wait_for};

#[test]
#[ignore = "needs a GPU"]
fn monitors_overlap_with_no_gap_in_every_mode_but_time_slicing() {
    let text = "duration = '200ms'\ntask = [{ name = 'm', kind = 'monitor', count = 2 }]
        sweep = { sharing = ['streams', 'mps', 'green', 'timeslice'] }";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    for point in 0..3 {
        let [first, second] = [0, 1].map(|task| run.rows::<IntervalRow>(point, task));
        assert_eq!((first.len(), second.len()), (1, 1), "point {point}");
        assert!(
            (first[0].end.min(second[0].end) - first[0].start.max(second[0].start)).as_millis()
                > 195.0
        );
        assert_eq!(run.record().trials[point].tasks[0].facts.mps, point == 1);
    }
    assert!(run.figure("3/switch_ns/count") > 50.0);
    let telemetry = run.rows::<TelemetryRow>(1, 0);
    assert!(!telemetry.is_empty() && telemetry.iter().all(|sample| sample.sm_clock_mhz.is_some()));
    assert_eq!(run.summary()["warnings"], serde_json::json!([]));
}

#[test]
#[ignore = "needs a GPU"]
fn green_partitions_are_rounded_up_disjoint_and_the_same_alone() {
    let text = "sharing = 'green'
        task = [{ name = 'a', kind = 'spin', time = '50us', blocks = '8x', threads = 1024, jobs = 3, record_blocks = true, sms = 20, victim = true },
                { name = 'b', kind = 'spin', time = '50us', blocks = '8x', threads = 1024, jobs = 3, record_blocks = true, sms = '25%', launch = 'graph' },
                { name = 'c', kind = 'spin', time = '50us', blocks = '8x', threads = 1024, jobs = 3, record_blocks = true }]";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    let used = |trial, task| {
        run.rows::<BlockRow>(trial, task).iter().map(|block| block.sm).collect::<HashSet<_>>()
    };
    let record = run.record();
    for (index, task) in record.trials[0].tasks.iter().enumerate() {
        assert_eq!(used(0, index), task.facts.sm_ids.iter().flatten().copied().collect());
        assert!(
            task.facts.sms >= task.facts.sms_asked
                && used(0, index).is_disjoint(&used(0, (index + 1) % 3))
        );
    }
    assert_eq!((0..3).map(|task| used(0, task).len() as u32).sum::<u32>(), record.devices[0].sms);
    assert_eq!((used(1, 0), run.figure("0/tasks/a/sms_asked")), (used(0, 0), 20.0));
    lab.start(text, "--set a.sms=90%").wait().expect_error(1, &["do not fit"]);
}

#[test]
#[ignore = "needs a GPU"]
fn green_shares_that_make_up_the_gpu_get_the_nearest_split_and_larger_ones_are_skipped() {
    let text = "sharing = 'green'\nsweep = { b.sms = ['90%', '70%'] }
        task = [{ name = 'a', kind = 'spin', time = '50us', jobs = 3, sms = '30%' },
                { name = 'b', kind = 'spin', time = '50us', jobs = 3 }]";
    let run = Lab::new().run(text, "");
    assert!(run.summary()["points"][0]["skipped"].as_str().unwrap().contains("do not fit"));
    let total = f64::from(run.record().devices[0].sms);
    let [a, b] = ["a", "b"].map(|task| run.figure(&format!("1/tasks/{task}/sms")));
    assert!(a + b == total && (a - 0.3 * total).abs() <= 4.0, "{a} and {b} of {total}");
}

#[test]
#[ignore = "needs a GPU"]
fn an_mps_cap_limits_the_blocks_that_run_at_once() {
    let text = "sharing = 'mps'\nsweep = { a.sms = [7, 32, '50%'] }
        task = [{ name = 'a', kind = 'spin', time = '2ms', blocks = 1000, threads = 1024, jobs = 1, record_blocks = true }]";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    let gpu = run.record().devices.remove(0);
    for (point, sms) in [8, 32, gpu.sms.div_ceil(2).next_multiple_of(2)].into_iter().enumerate() {
        let blocks = run.rows::<BlockRow>(point, 0);
        let first_start = blocks.iter().map(|block| block.start).min().unwrap();
        let first_wave =
            blocks.iter().filter(|block| (block.start - first_start).as_millis() < 1.0).count()
                as u32;
        assert_eq!(
            (run.figure(&format!("{point}/tasks/a/sms")) as u32, first_wave),
            (sms, sms * gpu.threads_per_sm / 1024)
        );
    }
    assert!(run.stdout.contains("a was capped at 8 SMs, having asked for 7"));
}

#[test]
#[ignore = "needs a GPU"]
fn a_compute_job_is_the_same_work_on_fewer_sms() {
    let text = "task = [{ name = 'c', kind = 'compute', sms = 32, jobs = 5 }]\nsweep = { sharing = ['mps', 'green', 'timeslice'] }";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    let figure = |point, key| run.figure(&format!("{point}/tasks/c/{key}"));
    let sm_time = [0, 1, 2].map(|point| figure(point, "sms") * figure(point, "response_ns/p50"));
    assert!(sm_time.iter().all(|time| (time / sm_time[2] - 1.0).abs() < 0.15), "{sm_time:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn ctrl_c_under_mps_leaves_nothing_behind_and_the_next_run_works() {
    let text = "sharing = 'mps'\nduration = '60s'
        task = [{ name = 'm', kind = 'monitor' }, { name = 'hog', kind = 'compute', blocks = '1x' },
                { name = 'program', kind = 'command', argv = ['constant_cycles_kernel', '-1'] }]";
    let mut lab = Lab::new();
    let before = mps_folders();
    let running = lab.start(text, "");
    wait_for("the start", || running.folder.join("records/0/1.jobs.arrows").exists());
    std::thread::sleep(std::time::Duration::from_secs(1));
    let children = running.children();
    running.signal(Signal::SIGINT);
    let run = running.wait().expect(130);
    println!("all gone in {:?}", run.took);
    assert!(!children.into_iter().any(is_alive));
    assert_eq!(mps_folders(), before);
    assert!(
        std::fs::read_to_string(run.folder.path().join("records/0/2.stderr"))
            .unwrap()
            .contains("elapsed")
    );
    assert!(lab.run(text, "--set duration=1500ms").figure("0/tasks/hog/jobs") > 0.0);
}

#[test]
#[ignore = "needs a GPU"]
fn another_tenant_marks_the_run_as_disturbed() {
    let mut lab = Lab::new();
    let tenant = lab.spawn("constant_cycles_kernel -1");
    tenant.await_handlers();
    let run = lab.run("task = [{ name = 'a', kind = 'spin', iterations = 1, jobs = 1 }]", "");
    assert!(
        run.summary()["warnings"][0]["message"].as_str().unwrap().contains("a lone kernel lost it")
    );
    assert_eq!(run.record().trials[0].tenancy[0].other_processes, Some(1));
}

#[test]
#[ignore = "needs a GPU"]
fn the_instruments_run_together_as_commands_and_their_output_is_kept() {
    let mut lab = Lab::new();
    let run = lab.run(experiments::find("instruments").unwrap(), "");
    let output =
        |file| std::fs::read_to_string(run.folder.path().join("records/0").join(file)).unwrap();
    assert!(output("0.stderr").contains("elapsed") && output("1.stdout").starts_with("to/1: "));
    assert!(output("2.stdout").lines().map(interval).count() > 100);
    assert!(run.figure("0/tasks/spinner/slowdown/p50") > 1.3);
}

#[test]
#[ignore = "needs a GPU"]
fn the_shipped_comparison_names_the_way_that_gives_the_service_its_shortest_tail() {
    let run = Lab::new().run(experiments::find("sharing").unwrap(), "");
    println!("{}", run.stdout);
    let rank = |point: usize| {
        ["miss_ratio", "response_ns/p99"]
            .map(|key| run.figure(&format!("{point}/tasks/service/{key}")))
    };
    let best = (0..4).min_by(|&a, &b| rank(a).partial_cmp(&rank(b)).unwrap()).unwrap();
    let mode = &run.summary()["points"][best]["params"]["sharing"];
    assert!(run.stdout.contains(&format!("service fared best where sharing = {mode},")));
    assert!(
        run.stdout.contains("alone on its 32 SMs") && run.stdout.contains("alone on the whole GPU")
    );
    assert!(
        run.stdout.contains("batch was capped at") && !run.stdout.contains("service was capped")
    );
}
