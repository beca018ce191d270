use std::collections::HashSet;
use std::time::Duration;

use ::workloads::kinds::monitor::Flaw;
use model::Nanos;
use model::rows::{BlockRow, IntervalRow, JobRow};
use nix::sys::signal::{Signal, kill};

use crate::support::{Lab, are_disjoint, gaps_with, is_alive};

fn shipped(name: &str) -> &'static str {
    ::experiments::find(name).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn a_lone_monitor_sees_no_gap_and_several_take_turns() {
    let mut lab = Lab::new();
    let run = lab.run(shipped("timeslice"), "");
    assert_eq!(run.figure("0/tasks/monitor-0/gap_ns/count"), 0.0);
    for (point, monitors) in [(1, 2), (2, 4)] {
        let intervals = (0..monitors).flat_map(|task| run.rows::<IntervalRow>(point, task));
        assert!(are_disjoint(intervals.map(|row| (row.start, row.end))));
        let [slice, gap] = ["slice_ns", "gap_ns"]
            .map(|key| run.figure(&format!("{point}/tasks/monitor-0/{key}/p50")));
        let round = monitors as f64 * (slice + run.figure(&format!("{point}/switch_ns/p50")));
        assert!(
            ((slice + gap) / round - 1.0).abs() < 0.01,
            "a round is every monitor's slice and switch"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_control_loop_misses_only_beside_the_spinner() {
    let mut lab = Lab::new();
    let run = lab.run(shipped("deadline"), "");
    assert_eq!(run.figure("0/tasks/control/alone/jobs"), 400.0);
    assert_eq!(run.figure("0/tasks/control/alone/deadline_misses"), 0.0);
    assert!(run.figure("0/tasks/control/deadline_misses") > 0.0);
    assert!(
        run.figure("0/tasks/hog/gap_ns/count") > 300.0,
        "the spinner logs the turns that it lost"
    );
    let alone = run.rows::<JobRow>(1, 0);
    let on_device = alone[200].device_end.unwrap() - alone[200].device_start.unwrap();
    assert!((on_device.0 - 200_000).abs() < 4_000, "200 us of work took {on_device}");
}

#[test]
#[ignore = "needs a GPU"]
fn device_stamps_fall_between_the_issue_and_the_completion() {
    let text =
        "duration = '300ms'\ntask = [{ name = 'a', kind = 'spin', time = '20us', period = '1ms' }]
        sweep = { 'a.wait' = ['spin', 'block'], 'a.launch' = ['direct', 'gated'] }";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    for (number, trial) in run.record().trials.iter().enumerate() {
        let clock = trial.clock(&trial.tasks[0]).unwrap();
        let jobs = run.rows::<JobRow>(number, 0);
        assert_eq!(jobs.len(), 300);
        for job in jobs.iter().filter(|job| job.finished) {
            let [start, end] =
                [job.device_start, job.device_end].map(|stamp| clock.to_host(stamp.unwrap()));
            assert!(
                job.issue.unwrap() < start && start + Nanos::micros(20) <= end && end < job.done,
                "{job:?}"
            );
            assert!(start > job.release - Nanos::micros(5), "{job:?}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_block_is_recorded_with_its_sm() {
    let text = "task = [{ name = 'a', kind = 'spin', time = '500us', jobs = 3, blocks = '4x', threads = 1024, record_blocks = true }]";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    let (gpu, blocks) = (&run.record().devices[0], run.rows::<BlockRow>(0, 0));
    assert_eq!(blocks.len() as u32, 3 * 4 * gpu.sms);
    assert_eq!(blocks.iter().map(|block| block.sm).collect::<HashSet<_>>().len() as u32, gpu.sms);
    assert!(blocks.iter().all(|block| block.end - block.start >= Nanos::micros(500)));
    let first_end = blocks.iter().map(|block| block.end).min().unwrap();
    let first_wave =
        blocks.iter().filter(|block| block.start + Nanos::micros(100) < first_end).count();
    assert_eq!(
        first_wave as u32,
        gpu.sms * (gpu.threads_per_sm / 1024),
        "threads alone limit the blocks on an SM"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn lazy_loading_does_not_hold_a_first_launch_behind_a_running_kernel() {
    let text = "sharing = 'streams'\nduration = '300ms'
        task = [{ name = 'watch', kind = 'monitor' },
                { name = 'late', kind = 'spin', iterations = 100, release = '50ms', jobs = 5, launch = 'gated' }]";
    let mut lab = Lab::new().env("CUDA_MODULE_LOADING", "LAZY");
    let run = lab.run(text, "");
    assert_eq!(
        (run.figure("0/tasks/late/jobs"), run.figure("0/tasks/late/unfinished_jobs")),
        (5.0, 0.0)
    );
}

#[test]
#[ignore = "needs a GPU"]
fn copies_run_in_every_direction_pinned_or_not_and_in_batches() {
    let text = "task = [{ name = 'c', kind = 'copy', size = '1MiB', jobs = 5 }]
        sweep = { 'c.direction' = ['to', 'from', 'local'], 'c.pinned' = [true, false], 'c.batch' = [1, 200] }";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    for point in 0..12 {
        let per_job = run.figure(&format!("{point}/tasks/c/bytes_per_s"))
            / run.figure(&format!("{point}/tasks/c/jobs_per_s"));
        assert_eq!(per_job.round(), [1.0, 200.0][point % 2] * 1_048_576.0);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_coarse_timer_invents_no_gap_and_a_short_stall_is_seen() {
    let _lab = Lab::new();
    assert_eq!(gaps_with(Flaw::CoarseClock), [0; 0]);
    let stalls = gaps_with(Flaw::Stall { period: Nanos::millis(1), length: Nanos(300) });
    assert!((990..=1010).contains(&stalls.len()), "{} stalls seen in a second", stalls.len());
}

#[test]
#[ignore = "needs a GPU"]
fn every_fault_stops_every_process_and_frees_the_gpu_within_two_seconds() {
    let text = "duration = '60s'
        task = [{ name = 'watch', kind = 'monitor' }, { name = 'copy', kind = 'copy', size = '64MiB' },
                { name = 'hog', kind = 'spin', blocks = '64x', threads = 1024 }]";
    let mut lab = Lab::new();
    let faults = [
        (false, Signal::SIGINT, "interrupted"),
        (false, Signal::SIGKILL, "running"),
        (true, Signal::SIGKILL, "failed"),
        (true, Signal::SIGSTOP, "failed"),
    ];
    for (to_worker, signal, status) in faults {
        let running = lab.start(text, "");
        running.await_records();
        let workers = running.workers();
        kill(if to_worker { workers[2] } else { running.pid() }, signal).unwrap();
        let ended = running.wait();
        println!(
            "{signal} to {}: all gone in {:?}",
            if to_worker { "a worker" } else { "the orchestrator" },
            ended.took
        );
        assert!(ended.took < Duration::from_secs(2));
        crate::support::wait_for("the workers to be gone", || {
            !workers.iter().copied().any(is_alive)
        });
        assert_eq!(ended.summary()["status"], status);
        assert!(!ended.rows::<IntervalRow>(0, 0).is_empty());
    }
    let after = lab.run(shipped("timeslice"), "--set monitor.count=1 --set duration=100ms");
    assert_eq!(after.figure("0/tasks/monitor-0/gap_ns/count"), 0.0, "nothing is left running");
}

#[test]
#[ignore = "needs a GPU"]
fn the_manuals_search_writes_an_experiment_that_runs() {
    let (lab, page) = (Lab::new(), include_str!("../../../../docs/worst.md"));
    let mut lines = crate::support::examples(page, "sh").flat_map(str::lines);
    lab.call(&format!("{} --budget 5s", lines.next().unwrap())).expect(0);
    assert!(lab.call(lines.next().unwrap()).expect(0).stdout.contains("contender 1"));
}
