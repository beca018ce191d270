//! Signals at seeded moments, and many processes.

use std::time::Duration;

use itertools::Itertools;
use model::rows::IntervalRow;
use nix::sys::signal::Signal;

use crate::support::kills::{ALL_SIGNALS, blows, intervals_after_a_kill, prepare};
use crate::support::{Lab, are_disjoint, mps_folders};

const OTHERS: &str =
    "{ name = 'watch', kind = 'monitor' }, { name = 'copy', kind = 'copy', size = '16MiB' }";
const LONE_MONITOR: &str = "duration = '50ms'\ntask = [{ name = 'm', kind = 'monitor' }]";

fn strike(sharing: &str, count: usize, signals: &[Signal], within: Duration) {
    let mut lab = Lab::new();
    let (gpu, daemons) = (lab.run(LONE_MONITOR, "").record().devices.remove(0), mps_folders());
    prepare(&lab, &format!("sharing = '{sharing}'"), OTHERS);
    let statuses = blows(count, signals, within).into_iter().map(|blow| {
        let status = blow.strike(&lab);
        let processes = || testbench::nvml::process_count(&gpu);
        testbench::time::wait_for(Duration::from_secs(2), || processes() == Some(0));
        assert_eq!((processes(), &mps_folders()), (Some(0), &daemons), "{blow:?}");
        format!("{status:?}")
    });
    println!("{:?}", statuses.counts());
    assert_eq!(lab.run(LONE_MONITOR, "").figure("0/tasks/m/gap_ns/count"), 0.0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_signal_at_any_moment_frees_the_gpu_and_loses_a_second_at_most() {
    strike("timeslice", 30, ALL_SIGNALS, Duration::from_millis(2700));
}

#[test]
#[ignore = "needs a GPU"]
fn a_signal_at_any_moment_under_mps_does_the_same() {
    strike("mps", 12, &ALL_SIGNALS[..2], Duration::from_millis(3200));
}

#[test]
#[ignore = "needs a GPU"]
fn a_killed_worker_keeps_its_open_interval_in_one_piece() {
    let mut lab = Lab::new();
    for task in ["kind = 'monitor'", "kind = 'spin', time = '50s'"] {
        assert_eq!(intervals_after_a_kill(&mut lab, task).len(), 1, "{task}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn checkpoints_give_a_lone_monitor_no_gap() {
    let run = Lab::new().run(LONE_MONITOR, "--set duration=3s");
    assert_eq!(run.rows::<IntervalRow>(0, 0).len(), 1);
}

#[test]
#[ignore = "needs a GPU"]
fn sixteen_processes_take_turns() {
    let run = Lab::new().run(LONE_MONITOR, "--set m.count=16 --set duration=1s");
    for task in 0..16 {
        let share = run.figure(&format!("0/tasks/m-{task}/running_share"));
        assert!((0.045..0.07).contains(&share), "{task}: {share}");
    }
    let intervals = (0..16).flat_map(|task| run.rows::<IntervalRow>(0, task));
    assert!(are_disjoint(intervals.map(|interval| (interval.start, interval.end))));
}
