//! Signals, and workers that die or hang.

use std::time::Duration;

use model::rows::JobRow;
use nix::sys::signal::{Signal, kill};

use crate::standin;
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
