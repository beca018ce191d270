use nix::sys::signal::Signal;
use testbench::time::now;

use crate::support::{Lab, are_disjoint, arrivals, interval};

#[test]
#[ignore = "needs a GPU"]
fn the_logger_sees_the_spinner_and_the_spinner_is_slowed_by_it() {
    let lab = Lab::new();
    let alone = lab.call("constant_cycles_kernel 10").expect(0).elapsed_ns();
    let endless = lab.spawn("constant_cycles_kernel -1");
    endless.await_handlers();

    let before = now().0;
    let intervals: Vec<_> =
        lab.call("preemption_logger 50").expect(0).stdout.lines().map(interval).collect();
    assert_eq!(intervals.len(), 50);
    assert!(before < intervals[0].0 && intervals[49].1 < now().0, "they are on the host's clock");
    assert!(are_disjoint(intervals));
    assert!(lab.call("constant_cycles_kernel 10").expect(0).elapsed_ns() > 1.5 * alone);

    endless.signal(Signal::SIGTERM);
    assert!(endless.wait().expect(143).elapsed_ns() > alone);
}

#[test]
#[ignore = "needs a GPU"]
fn a_lone_logger_prints_its_one_interval_on_ctrl_c() {
    let lab = Lab::new();
    let logger = lab.spawn("preemption_logger 10 -r");
    logger.await_handlers();
    std::thread::sleep(std::time::Duration::from_millis(200));
    logger.signal(Signal::SIGINT);
    assert_eq!(logger.wait().expect(130).stdout.lines().map(interval).count(), 1);
}

#[test]
#[ignore = "needs a GPU"]
fn the_contender_makes_exactly_the_copies_asked_for() {
    let copies = Lab::new().call("copy_contender 16 5001 from").expect(0).stdout;
    assert_eq!(copies.lines().count(), 5001);
    assert!(copies.lines().last().unwrap().starts_with("from/5001: "));
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_and_nvml_describe_the_same_card() {
    let mut lab = Lab::new();
    let info: serde_json::Value =
        serde_json::from_str(&lab.call("jostle info --json").expect(0).stdout).unwrap();
    let gpu = &info["devices"][0];
    assert!(
        gpu["timer_step_ns"].as_u64() > Some(0)
            && gpu["nvml"]["max_sm_clock_mhz"].as_u64() > Some(0),
        "{info}"
    );
    let by_uuid = format!(
        "device = {}\ntask = [{{ name = 'a', kind = 'spin', iterations = 1, jobs = 1 }}]",
        gpu["id"]
    );
    assert_eq!(lab.run(&by_uuid, "").record().devices[0].pci_id, gpu["pci_id"]);
}

#[test]
#[ignore = "needs a GPU"]
fn the_copy_monitor_prints_a_line_of_arrivals_for_each_copy() {
    let (lab, before) = (Lab::new(), now().0);
    let printed = lab.call("copy_monitor -s 1000 -c -g -c").expect(0).stdout;
    let copies: Vec<_> = printed.lines().map(arrivals).collect();
    assert_eq!(copies.iter().map(Vec::len).collect::<Vec<_>>(), [1000; 3]);
    assert!(
        copies
            .iter()
            .all(|pages| before < pages[0] && pages[0] < pages[999] && pages[999] < now().0)
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_launch_costs_less_than_a_start() {
    let lab = Lab::new();
    let samples = lab.call("measure_launch_oh 1001").expect(0).stdout;
    let mut samples: Vec<u64> = samples.lines().map(|line| line.parse().unwrap()).collect();
    samples.sort();
    let start: u64 = lab
        .call("measure_startup_oh -e CUDA_MODULE_LOADING=LAZY env")
        .expect(0)
        .stdout
        .trim()
        .parse()
        .unwrap();
    assert!(samples.len() == 1001 && 0 < samples[0] && samples[500] * 100 < start);
}

#[test]
#[ignore = "needs a GPU"]
fn clocks_are_shown_and_watched() {
    let lab = Lab::new();
    let shown = lab.call("jostle clocks --device 0").expect(0).stdout;
    assert!(shown.contains("SM clock") && shown.contains(" free"), "{shown}");
    let watched = lab.call("jostle clocks --device 0 --watch --duration 300ms").expect(0).stdout;
    let clocks: Vec<u32> = watched
        .lines()
        .skip(1)
        .map(|row| row.split(',').nth(2).unwrap().parse().unwrap())
        .collect();
    assert!(!clocks.is_empty() && clocks.iter().all(|&mhz| mhz > 0), "{watched}");
}
