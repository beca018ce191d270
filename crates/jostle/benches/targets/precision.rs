//! How finely Jostle sees, and how exactly it acts.

use model::Nanos;
use model::rows::JobRow;
use workloads::kinds::monitor::Flaw;

use crate::percentile;
use crate::support::{Lab, arrivals, gaps_with};

const LONE_MONITOR: &str = "task = [{ name = 'm', kind = 'monitor' }]";

pub(crate) fn slices(lab: &mut Lab) {
    let run = lab.run(experiments::find("timeslice").unwrap(), "");
    for (point, monitors) in [(1, 2), (2, 4)] {
        let slice = run.figure(&format!("{point}/tasks/monitor-0/slice_ns/p50"));
        let [least, switch] =
            ["min", "p50"].map(|key| run.figure(&format!("{point}/switch_ns/{key}")));
        println!(
            "{monitors} monitors: slice p50 {slice} ns, switch p50 {switch} ns, shortest switch {least} ns"
        );
    }
}

pub(crate) fn gaps(lab: &mut Lab) {
    let run = lab.run(LONE_MONITOR, "--set duration=10s");
    let [threshold, gaps] =
        ["threshold_ns", "gap_ns/count"].map(|key| run.figure(&format!("0/tasks/m/{key}")));
    println!("threshold {threshold} ns; {gaps} gaps in 10 s alone");
    let seen: Vec<_> = gaps_with(Flaw::Stall { period: Nanos::millis(1), length: Nanos(300) })
        .iter()
        .map(|&gap| gap as f64)
        .collect();
    println!(
        "a 300 ns stall each ms for 1 s: {} seen, p50 {} ns",
        seen.len(),
        percentile(seen.clone(), 0.5)
    );
}

pub(crate) fn clock(lab: &mut Lab) {
    let run = lab.run(LONE_MONITOR, "--set duration=60s");
    let drift = run.record().trials[0].clocks[0].drift() * 1e6;
    let gaps = run.figure("0/tasks/m/gap_ns/count");
    println!(
        "over 60 s: +/- {} ns, drift {drift:.3} ppm; {gaps} gaps",
        run.figure("0/clock_error_ns")
    );
}

pub(crate) fn release(lab: &mut Lab) {
    let text = "duration = '2s'\ntask = [{ name = 'a', kind = 'spin', iterations = 0 }]
        sweep = { 'a.launch' = ['direct', 'gated'], 'a.period' = ['1ms', '7ms', '31ms'] }";
    let run = lab.run(text, "");
    let record = run.record();
    for (number, trial) in record.trials.iter().enumerate() {
        let task = &trial.tasks[0];
        let clock = trial.clock(task).unwrap();
        let jobs = run.rows::<JobRow>(number, 0);
        let delays = jobs.iter().filter_map(|job| {
            Some((clock.to_host(job.device_start?) - job.release).0.abs() as f64)
        });
        let [p50, p99] = [0.5, 0.99].map(|share| percentile(delays.clone().collect(), share));
        print!(
            "{}: absolute start delay p50 {p50} ns, p99 {p99} ns",
            record.experiment.points[number].params
        );
        if !task.gated {
            let [p50, p99] = ["p50", "p99"]
                .map(|key| run.figure(&format!("{number}/tasks/a/release_error_ns/{key}")));
            print!("; release error p50 {p50} ns, p99 {p99} ns");
        }
        println!();
    }
}

pub(crate) fn spinner(lab: &mut Lab) {
    let run = lab.run(
        "repeat = 20\ntask = [{ name = 'a', kind = 'spin', iterations = 1_000_000, jobs = 1 }]",
        "",
    );
    let cycles: Vec<_> =
        (0..20).map(|trial| run.rows::<JobRow>(trial, 0)[0].cycles.unwrap() as f64).collect();
    let [least, most] = [0.0, 1.0].map(|share| percentile(cycles.clone(), share));
    println!(
        "a million iterations, 20 runs: {least} to {most} cycles, {:.5}% apart",
        (most / least - 1.0) * 100.0
    );
    [1, 10, 100].into_iter().for_each(|millions| spin(lab, millions));
}

pub(crate) fn long_spinner(lab: &mut Lab) {
    spin(lab, 5000);
}

fn spin(lab: &Lab, millions: u32) {
    let elapsed = lab.call(&format!("constant_cycles_kernel {millions}")).expect(0).elapsed_ns();
    println!(
        "constant_cycles_kernel {millions}: {:.4} s, {:.3} ns an iteration",
        elapsed / 1e9,
        elapsed / 1e6 / f64::from(millions)
    );
}

pub(crate) fn pages(lab: &mut Lab) {
    for flag in ["-g", "-g", "-g", "-c"] {
        let mut times = arrivals(
            lab.call(&format!("copy_monitor -s 65536 {flag}")).expect(0).stdout.trim_end(),
        );
        times.sort();
        times.dedup();
        let speed = (256 << 20) as f64 / (times[times.len() - 1] - times[0]) as f64;
        println!("copy_monitor -s 65536 {flag}: {} distinct stamps, {speed:.2} GB/s", times.len());
    }
}
