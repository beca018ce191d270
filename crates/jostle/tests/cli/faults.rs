//! Signals, workers that die or hang, closed pipes and crowded machines.

use std::time::Duration;

use itertools::Itertools;
use model::header::Status;
use model::rows::JobRow;
use model::run::Run;
use nix::sys::signal::{Signal, kill};
use records::RunFolder;

use crate::standin;
use crate::support::kills::{ALL_SIGNALS, Blow, blows, intervals_after_a_kill, prepare};
use crate::support::{Ended, Lab, Running, is_alive, wait_for};

const LONG_RUN: &str = "device = 'cpu'\nduration = '60s'
    task = [{ name = 'tick', kind = 'spin', iterations = 10, period = '1ms' },
            { name = 'other', kind = 'spin', iterations = 10, period = '1ms' }]
    expect = [{ metric = 'tick.jobs', min = 1 }]";

/// Whatever `fault` does, every process is gone within 2 s and the records so far can be read.
fn survive(lab: &mut Lab, fault: impl FnOnce(&Running)) -> Ended {
    let running = lab.start(LONG_RUN, "");
    running.await_records();
    let workers = running.workers();
    assert_eq!(workers.len(), 2);
    fault(&running);
    let ended = running.wait();
    assert!(ended.took < Duration::from_secs(2), "took {:?}", ended.took);
    wait_for("the workers to be gone", || !workers.iter().copied().any(is_alive));
    assert!(ended.rows::<JobRow>(0, 0).iter().any(|job| job.finished));
    ended
}

#[test]
fn a_signal_leaves_an_interrupted_run_with_its_figures() {
    let mut lab = Lab::new();
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        let run = survive(&mut lab, |running| running.signal(signal)).expect(code);
        assert_eq!(run.summary()["status"], "interrupted");
        assert_eq!(
            run.summary()["expectations"][0]["passed"],
            false,
            "the rest of the run might have failed it"
        );
        assert_eq!(run.summary()["warnings"][0]["code"], "cut_short");
        assert_eq!(run.figure("0/tasks/tick/jobs"), run.rows::<JobRow>(0, 0).len() as f64);
    }
}

#[test]
fn a_worker_that_dies_or_hangs_is_named_and_the_rest_stop() {
    let mut lab = Lab::new();
    let faults = [
        (Signal::SIGKILL, "died (signal: 9"),
        (Signal::SIGTERM, "ended by signal 15"),
        (Signal::SIGSTOP, "hung"),
    ];
    for (signal, cause) in faults {
        let run = survive(&mut lab, |running| kill(running.workers()[1], signal).unwrap());
        let run = run.expect_error(1, &["the process of `other`", cause]);
        assert_eq!(run.summary()["status"], "failed");
        assert!(run.summary()["error"].as_str().unwrap().contains(cause));
        assert!(
            run.record().trials[0].tasks[0].outcome.is_some(),
            "the other task was stopped in good order"
        );
        let backlog_is_known =
            run.summary()["points"][0]["tasks"]["other"].get("unfinished_jobs").is_some();
        assert_eq!(backlog_is_known, signal == Signal::SIGTERM);
    }
}

#[test]
fn workers_end_with_a_killed_orchestrator_and_its_folder_still_opens() {
    let mut lab = Lab::new();
    let run = survive(&mut lab, |running| running.signal(Signal::SIGKILL));
    assert_eq!(run.summary()["status"], "running");
    assert!(lab.call("jostle report run1").expect(0).stdout.contains("still going, or was killed"));
    assert_eq!(run.figure("0/tasks/tick/jobs"), run.rows::<JobRow>(0, 0).len() as f64);
}

#[test]
fn a_suspended_orchestrator_does_not_blame_its_workers() {
    let mut lab = Lab::new();
    let running = lab.start(LONG_RUN, "--set duration=1s");
    running.await_records();
    running.signal(Signal::SIGSTOP);
    std::thread::sleep(Duration::from_millis(2500));
    running.signal(Signal::SIGCONT);
    assert_eq!(running.wait().expect(0).figure("0/tasks/tick/jobs"), 1000.0);
}

#[test]
fn a_worker_that_never_becomes_ready_is_named_and_earlier_points_are_kept() {
    let text = "setup_timeout = '1500ms'
        task = [{ name = 'fine', kind = 'spin', iterations = 1, jobs = 2 }, { name = 'stuck', kind = 'spin', iterations = 1, jobs = 2 }]
        sweep = { 'stuck.env.STANDIN_FAULT' = ['', 'init-hangs'] }";
    let mut lab = standin("");
    let run = lab
        .start(text, "")
        .wait()
        .expect_error(1, &["the process of `stuck` did not become ready within 1.50 s"]);
    assert!(!run.stderr.contains("fine"));
    assert_eq!(run.figure("0/tasks/stuck/jobs"), 2.0);
    assert_eq!(run.summary()["points"][1]["skipped"], "the run ended before it");
}

#[test]
fn a_kernel_that_faults_or_ignores_its_stop_flag_fails_the_run_by_name() {
    let text = "duration = '1s'\ntask = [{ name = 'bad', kind = 'spin', iterations = 1, period = '10ms' }]";
    let mut lab = standin("kernel-faults");
    let run = lab.start(text, "--set duration=60s").wait().expect_error(
        1,
        &["task `bad`", "CUDA_ERROR_ILLEGAL_ADDRESS (error 700)", "cuEventQuery", "stream.rs:"],
    );
    assert_eq!(run.figure("0/tasks/bad/jobs"), 3.0, "the jobs before the fault are kept");
    drop(lab);
    let mut lab = standin("kernel-hangs");
    lab.start(text, "").wait().expect_error(1, &["`bad` hung"]);
    let no_duration = text.replace("duration", "timeout");
    lab.start(&no_duration, "--set bad.jobs=1")
        .wait()
        .expect_error(1, &["jobs of `bad` were not done within 1.00 s"]);
}

#[test]
fn a_signal_at_any_of_200_moments_leaves_nothing_behind_and_loses_a_second_at_most() {
    let lab = Lab::new();
    let others = "{ name = 'other', kind = 'memory', size = '64KiB', period = '20ms' },
        { name = 'program', kind = 'command', argv = ['sh', '-c', 'sleep 60 & sleep 60'] }";
    prepare(&lab, "device = 'cpu'", others);
    let blows = blows(200, ALL_SIGNALS, Duration::from_millis(2000));
    let statuses: Vec<_> = std::thread::scope(|scope| {
        let strike =
            |share: &[Blow]| share.iter().filter_map(|blow| blow.strike(&lab)).collect_vec();
        let threads =
            blows.chunks(40).map(|share| scope.spawn(move || strike(share))).collect_vec();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    for status in [Status::Running, Status::Interrupted, Status::Failed] {
        assert!(statuses.iter().filter(|&&seen| seen == status).count() >= 15, "{statuses:?}");
    }
}

#[test]
fn a_killed_worker_loses_a_second_of_its_open_interval_at_most() {
    let mut lab = standin("");
    // No hold-up on a busy machine reaches this threshold, so the interval stays open.
    let on_cpu = "kind = 'monitor', device = 'cpu', threshold = '30s'";
    for task in [on_cpu, "kind = 'monitor'", "kind = 'spin', iterations = 1000000000000000000"] {
        assert_eq!(intervals_after_a_kill(&mut lab, task).len(), 1, "{task}");
    }
    intervals_after_a_kill(&mut lab, "kind = 'spin', device = 'cpu', time = '50s'");
}

#[test]
fn jobs_that_come_faster_than_any_device_are_a_backlog_or_refused_and_never_a_hang() {
    let text =
        "device = 'cpu'\nduration = '1s'\ntask = [{ name = 'a', kind = 'spin', time = '1ms' }]";
    let mut lab = Lab::new();
    for options in ["", "--set a.arrivals=poisson", "--set a.jitter=1ns"] {
        lab.start(text, &format!("--set a.period=2ns {options}"))
            .wait()
            .expect_error(1, &["task `a`", "a `period` of at least 100 ns"]);
    }
    assert_eq!(lab.run(text, "--set a.period=100ns").figure("0/tasks/a/jobs"), 1e7);
    assert_eq!(lab.run(text, "--set a.period=2ns --set a.jobs=9000").figure("0/tasks/a/jobs"), 9e3);
}

#[test]
fn a_killed_orchestrators_draft_goes_with_the_next_report() {
    let mut lab = Lab::new();
    let running = lab.start(LONG_RUN, "");
    running.await_records();
    let draft = running.folder.join(format!(".draft-{}", running.pid()));
    std::fs::write(&draft, "half").unwrap();
    running.signal(Signal::SIGKILL);
    drop(running.wait());
    lab.call("jostle report run1").expect(0);
    assert!(!draft.exists());
}

#[test]
fn a_run_killed_before_it_wrote_anything_can_be_resumed() {
    let mut lab = Lab::new();
    std::fs::create_dir_all(lab.path("run1/records")).unwrap();
    let draft = lab.path("run1/.draft-1");
    std::fs::File::create(&draft).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(lab.run(LONG_RUN, "--set duration=20ms --resume").figure("0/tasks/tick/jobs"), 20.0);
    assert!(!draft.exists());
}

#[test]
fn runs_at_once_get_folders_of_their_own_and_only_one_gets_a_named_folder() {
    let lab = Lab::new();
    lab.write("test.toml", LONG_RUN);
    let race = |options: &str| {
        let line = format!("jostle run test.toml --set duration=300ms {options}");
        let runs = [(); 4].map(|()| lab.spawn(&line));
        runs.map(|run| run.wait().code.unwrap()).into_iter().sorted().collect_vec()
    };
    assert_eq!(race(""), [0; 4]);
    let jobs = |entry: std::io::Result<std::fs::DirEntry>| {
        RunFolder::at(&entry.unwrap().path()).rows::<JobRow>(0, 0).unwrap().count()
    };
    assert_eq!(std::fs::read_dir(lab.path("results")).unwrap().map(jobs).collect_vec(), [300; 4]);
    assert_eq!(race("--out=-one"), [0, 2, 2, 2]);
}

#[test]
fn reports_can_be_rebuilt_side_by_side_while_the_run_goes_on() {
    let mut lab = Lab::new();
    let running = lab.start(LONG_RUN, "");
    running.await_records();
    let reports = [(); 8].map(|()| lab.spawn("jostle report run1"));
    reports.into_iter().for_each(|report| drop(report.wait().expect(0)));
    running.signal(Signal::SIGINT);
    running.wait().expect(130);
}

#[test]
fn a_closed_pipe_ends_each_command_quietly_and_keeps_the_run() {
    let lab = standin("");
    lab.write("test.toml", LONG_RUN);
    for line in [
        "jostle run test.toml --set duration=50ms --out piped",
        "jostle report piped piped --figures drawn",
        "jostle export piped --csv - --table jobs",
        "jostle export piped --perfetto -",
        "jostle compare piped piped",
        "jostle list",
        "jostle new timeslice",
        "jostle check timeslice",
        "jostle info",
        "jostle clocks --watch",
        "jostle bench spin time=10us",
        "jostle schema",
        "jostle completions bash",
        "preemption_logger -1 --device cpu --duration 50ms",
        "copy_contender 1 -1 to",
        "measure_launch_oh -1",
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        let ended = lab.adopt(lab.command(line).stdout(writer)).wait();
        assert!(
            ended.code == Some(141) && !ended.stderr.contains("error"),
            "{line}: {}",
            ended.stderr
        );
    }
    assert!(lab.path("drawn/1/captions.txt").exists());
    let folder = RunFolder::at(&lab.path("piped"));
    assert_eq!(folder.load::<Run>().unwrap().header.status, Status::Complete);
    assert_eq!(folder.rows::<JobRow>(0, 0).unwrap().count(), 50);
}

#[test]
fn sixty_four_spinners_run_on_two_cores() {
    let lab = Lab::new();
    lab.write(
        "test.toml",
        "device = 'cpu'\nduration = '2s'\ntask = [{ name = 'm', kind = 'monitor', count = 64 }]",
    );
    let mut two = nix::sched::CpuSet::new();
    testbench::host::cores().unwrap().iter().take(2).for_each(|&core| two.set(core).unwrap());
    // The run inherits this thread's cores.
    nix::sched::sched_setaffinity(nix::unistd::Pid::from_raw(0), &two).unwrap();
    let mut running = lab.spawn("jostle run test.toml --out many");
    running.folder = lab.path("many");
    let run = running.wait().expect(0);
    let shares =
        (0..64).map(|task| run.figure(&format!("0/tasks/m-{task}/running_share"))).collect_vec();
    assert!(
        shares.iter().all(|&share| share > 0.0) && shares.iter().sum::<f64>() < 2.1,
        "{shares:?}"
    );
}

#[test]
fn a_run_json_that_refers_to_what_it_lacks_is_refused_by_name() {
    let mut lab = Lab::new();
    let run = lab.run(LONG_RUN, "--set duration=10ms --set repeat=2");
    let whole = run.record();
    let damages: [fn(&mut model::run::Run); 3] = [
        |run| run.trials[0].point = 9,
        |run| run.experiment.expectations[0].points = vec![7],
        |run| run.trials[1].tasks.truncate(1),
    ];
    for damage in damages {
        let mut record = whole.clone();
        damage(&mut record);
        run.folder.save(&record).unwrap();
        lab.call("jostle export run1 --csv -").expect_error(2, &["run.json is damaged"]);
    }
}
