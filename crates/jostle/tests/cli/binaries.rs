//! The small binaries.

use nix::sys::signal::Signal;
use testbench::time::now;

use crate::standin;
use crate::support::{Lab, are_disjoint, arrivals, interval, is_alive, wait_for};

#[test]
fn a_count_that_is_no_whole_number_is_a_usage_error() {
    let lab = standin("").env("STANDIN_LOG", "launches");
    for count in ["abc", "1.5x", "1.5", "-2", "1e3", "18446744073709551616"] {
        for line in [
            "constant_cycles_kernel #",
            "copy_contender 1 # to",
            "copy_contender # 1 to",
            "preemption_logger #",
            "measure_launch_oh #",
            "copy_monitor -c -s#",
        ] {
            assert!(
                lab.call(&line.replace('#', count)).expect(2).stderr.contains(count),
                "{line} with {count}"
            );
        }
    }
    lab.call("constant_cycles_kernel 18446744073710").expect_error(2, &["at most 18446744073709"]);
    lab.call("copy_contender 0 1 to").expect(2);
    lab.call("copy_contender 1 1 to --device cpu").expect_error(2, &["needs a GPU"]);
    assert!(!lab.path("launches").exists());
}

#[test]
fn the_spinner_prints_its_two_lines_in_host_time() {
    let (lab, before) = (Lab::new(), now().0);
    let spinner = lab.call("constant_cycles_kernel 1 --device cpu").expect(0);
    let numbers: Vec<i64> =
        spinner.stderr.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let [start, end, elapsed] = numbers[..] else { panic!("{}", spinner.stderr) };
    let millis = elapsed as f64 / 1e6;
    assert_eq!(
        spinner.stderr,
        format!(
            "Started at {start} ns, ended at {end} ns\n{elapsed} ns ({millis:.2} ms) elapsed\n"
        )
    );
    assert!(before < start && start + elapsed == end && end < now().0);
    assert_eq!(spinner.stdout, "");
}

#[test]
fn the_spinner_counts_past_32_bits_and_catches_a_gpu_that_does_not() {
    standin("").call("constant_cycles_kernel 5000").expect(0);
    standin("wraps")
        .call("constant_cycles_kernel 5000")
        .expect_error(1, &["did 705032704 of 5000000000 iterations"]);
}

#[test]
fn an_endless_spinner_runs_until_it_is_signalled() {
    let lab = standin("");
    for (device, signal, code) in [("cpu", Signal::SIGINT, 130), ("1", Signal::SIGTERM, 143)] {
        let spinner = lab.spawn(&format!("constant_cycles_kernel -1 --device {device}"));
        spinner.await_handlers();
        std::thread::sleep(std::time::Duration::from_secs(1));
        spinner.signal(signal);
        assert!(spinner.wait().expect(code).elapsed_ns() > 0.0);
    }
}

#[test]
fn the_contender_prints_a_line_for_exactly_each_copy() {
    let lab = standin("");
    for (direction, copies) in [("to", 7), ("from", 1), ("peer", 2), ("to", 0)] {
        let printed = lab.call(&format!("copy_contender 3 {copies} {direction}")).expect(0).stdout;
        assert_eq!(printed.lines().count(), copies);
        for (line, copy) in printed.lines().zip(1..) {
            let millis = line
                .strip_prefix(&format!("{direction}/{copy}: "))
                .unwrap()
                .strip_suffix("ms")
                .unwrap();
            assert_eq!(format!("{:.3}", millis.parse::<f64>().unwrap()), millis);
        }
    }
}

#[test]
fn an_endless_contender_ends_quietly_when_its_reader_does() {
    let lab = standin("");
    let mut contender = lab.spawn("copy_contender 1 -1 to");
    assert_eq!(contender.lines().take(3).count(), 3);
    assert_eq!(contender.wait().expect(141).stderr, "");
}

#[test]
fn a_signal_ends_a_binary_whose_reader_has_stopped_reading() {
    let lab = standin("");
    let contender = lab.spawn("copy_contender 1 -1 to");
    contender.await_handlers();
    std::thread::sleep(std::time::Duration::from_secs(1));
    contender.signal(Signal::SIGTERM);
    wait_for("it to end", || !is_alive(contender.pid()));
    contender.wait().expect(143);
}

#[test]
fn the_logger_streams_as_it_goes_and_stops_at_its_count() {
    let lab = Lab::new();
    lab.call("preemption_logger 3 --device cpu --threshold 0")
        .expect_error(1, &["give at least 1.00 us"]);
    // Any interrupt is a gap at this threshold.
    let printed = lab.call("preemption_logger 25 --device cpu --threshold 1us").expect(0).stdout;
    assert_eq!(printed.lines().count(), 25);
    assert!(are_disjoint(printed.lines().map(interval)));

    let mut endless = lab.spawn("preemption_logger -1 --device cpu --threshold 3us");
    let mut lines = endless.lines();
    assert!(interval(&lines.next().unwrap()).1 < now().0);
    endless.signal(Signal::SIGINT);
    assert!(lines.count() > 0);
    endless.wait().expect(130);
}

#[test]
fn the_logger_prints_its_open_interval_on_ctrl_c_in_either_clock() {
    let lab = standin("").env("STANDIN_LOG", "launches");
    let before = now().0;
    let logger = lab.spawn("preemption_logger 10");
    wait_for("the launch after the warm-up", || {
        std::fs::read_to_string(lab.path("launches"))
            .is_ok_and(|log| log.matches("monitor").count() == 2)
    });
    std::thread::sleep(std::time::Duration::from_millis(200));
    logger.signal(Signal::SIGINT);
    let logged = logger.wait().expect(130);
    let (start, end) = interval(logged.stdout.trim_end());
    let stated = logged.stderr.trim_end().rsplit_once("to within ").unwrap().1;
    let error = settings::units::duration(stated).unwrap().0;
    assert!(before - error < start && start < end && end < now().0 + error, "within {stated}");

    let (raw_start, _) =
        interval(lab.call("preemption_logger 10 -r --duration 1s").expect(0).stdout.trim_end());
    assert!(raw_start > 1 << 60, "the GPU's clock counts from 1970");
}

#[test]
fn the_copy_monitor_prints_each_page_of_each_copy_and_takes_one_gpu_watcher_at_most() {
    let lab = standin("");
    let printed = lab.call("copy_monitor -s 100 -cc").expect(0).stdout;
    assert_eq!(
        printed
            .lines()
            .map(arrivals)
            .map(|pages| (pages.len(), pages.is_sorted()))
            .collect::<Vec<_>>(),
        [(100, true); 2]
    );
    lab.call("copy_monitor -s 100 -g -c -g").expect_error(2, &["time-slice each other"]);
    lab.call("copy_monitor -s 100").expect(2);
}

#[test]
fn launches_and_starts_are_timed_a_line_each() {
    let lab = standin("");
    let samples = lab.call("measure_launch_oh 7").expect(0).stdout;
    assert_eq!(samples.lines().filter(|line| line.parse::<u64>().unwrap() > 0).count(), 7);

    lab.write("slow.sh", "echo $MARK; sleep 0.2; exec \"$@\"");
    let start = lab.call("measure_startup_oh -e MARK=a=b sh -e slow.sh").expect(0);
    assert!(start.stdout.trim().parse::<u64>().unwrap() > 200_000_000 && start.stderr == "a=b\n");
    lab.call("measure_startup_oh true").expect_error(1, &["without running the kernel"]);
    lab.call("measure_startup_oh -e MARK").expect(2);
}
