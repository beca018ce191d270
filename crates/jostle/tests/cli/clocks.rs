//! Clock control. Only the stand-in NVML is ever asked to change anything: no real one knows the
//! stand-in GPUs' UUIDs.

use nix::sys::signal::{Signal, kill};

use crate::support::{Lab, is_alive, wait_for};
use crate::{CUDA, lab_with, standin};

const TICKS: &str =
    "duration = '50ms'\ntask = [{ name = 'a', kind = 'spin', iterations = 1, period = '10ms' }]";
const BOTH: &str = "--lock-clocks 900 --persistence on";
const CHANGED_AND_UNDONE: [&str; 4] =
    ["aa persistence 1", "aa lock 900 900", "aa unlock", "aa persistence 0"];

fn lab(fault: &str) -> Lab {
    let lab = standin(fault);
    let [state, settings] = ["lib", "settings"].map(|name| lab.path(name).display().to_string());
    lab.env("JOSTLE_STATE", &state).env("STANDIN_SETTINGS", &settings)
}

/// What NVML has been told to change since the last call.
fn changes(lab: &Lab) -> Vec<String> {
    let log = std::fs::read_to_string(lab.path("settings")).unwrap_or_default();
    lab.write("settings", "");
    log.lines().map(String::from).collect()
}

#[test]
fn nothing_is_changed_unless_asked_and_a_lock_reaches_the_gpu_that_cuda_uses() {
    let mut lab = lab("").env("CUDA_VISIBLE_DEVICES", "1,0");
    lab.run(TICKS, "");
    lab.call("jostle clocks").expect(0);
    lab.call("jostle clocks --restore").expect(0);
    assert_eq!(changes(&lab), [""; 0]);

    for (lock, clock) in [("max", 2222), ("base", 0xFFFF_FF01u32)] {
        let run = lab.run(TICKS, &format!("--lock-clocks {lock} --set repeat=2"));
        assert_eq!(changes(&lab), [format!("bb lock {clock} {clock}"), "bb unlock".into()]);
        assert!(run.stdout.contains(&format!("locked to its {lock} clock")), "{}", run.stdout);
    }
}

#[test]
fn the_harness_locks_for_as_long_as_it_measures_and_a_locked_clock_is_no_throttling() {
    let mut lab = lab("slow");
    let kernel =
        "plain.ptx entry=wait_for --arg u64=ns --blocking-timeout 60s --samples 3 --skip-batched";
    for line in ["bench", "tune -a blocks=1 -a threads=1 --skip-check"] {
        let run = lab
            .harness(&format!("{line} {kernel} -a ns=5 --lock-clocks 600 --persistence on"))
            .expect(0);
        assert!(
            run.stdout.contains("locked to 600 MHz") && !run.stdout.contains("throttled"),
            "{}",
            run.stdout
        );
        assert_eq!(changes(&lab), CHANGED_AND_UNDONE.map(|change| change.replace("900", "600")));
    }
    let hung = lab.start_harness(&format!("bench {kernel} -a ns=667 {BOTH}"));
    wait_for("the lock", || {
        std::fs::read_to_string(lab.path("settings")).unwrap().contains("lock")
    });
    hung.signal(Signal::SIGKILL);
    drop(hung.wait());
    assert_eq!(changes(&lab), CHANGED_AND_UNDONE);
}

#[test]
fn settings_are_put_back_however_a_run_or_its_guard_ends() {
    let mut lab = lab("");
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGABRT, Signal::SIGKILL] {
        let running = lab.start(TICKS, &format!("{BOTH} --set duration=60s"));
        running.await_records();
        running.signal(signal);
        drop(running.wait());
        assert_eq!(changes(&lab), CHANGED_AND_UNDONE, "after {signal}");
    }
    let running = lab.start(TICKS, &format!("{BOTH} --set duration=1s"));
    running.await_records();
    lab.start(TICKS, BOTH).wait().expect_error(1, &["another run has changed"]);
    kill(running.helpers("clock-guard")[0], Signal::SIGKILL).unwrap();
    running.wait().expect(0);
    assert_eq!(changes(&lab), CHANGED_AND_UNDONE);
}

#[test]
fn if_the_guard_is_killed_too_the_next_run_says_so_and_restore_undoes_it() {
    let mut lab = lab("");
    let running = lab.start(TICKS, &format!("{BOTH} --set duration=60s"));
    running.await_records();
    let guard = running.helpers("clock-guard")[0];
    kill(guard, Signal::SIGKILL).unwrap();
    wait_for("the guard to die", || !is_alive(guard));
    running.signal(Signal::SIGKILL);
    drop(running.wait());

    let next = lab.run(TICKS, "");
    assert!(
        next.summary()["warnings"][0]["code"] == "settings_changed"
            && next.stdout.contains("jostle clocks --restore")
    );
    lab.start(TICKS, BOTH).wait().expect_error(1, &["jostle clocks --restore"]);
    assert!(
        lab.call("jostle clocks")
            .expect(0)
            .stdout
            .contains("a killed run left its settings changed")
    );
    assert_eq!(
        lab.call("jostle clocks --restore").expect(0).stderr,
        "GPU 0: restored\nGPU 1: nothing to restore\n"
    );
    assert_eq!(changes(&lab), CHANGED_AND_UNDONE);
    assert!(!lab.run(TICKS, "").stdout.contains("--restore"));
}

#[test]
fn a_lock_from_the_command_stays_until_it_is_restored() {
    let mut lab = lab("");
    assert!(
        lab.call("jostle clocks --device 1 --lock-clocks 1500")
            .expect(0)
            .stdout
            .contains("locked to 1500 MHz until")
    );
    assert!(lab.run(TICKS, "--set device=1").stdout.contains("locked to 1500 MHz"));
    assert_eq!(changes(&lab), ["bb lock 1500 1500"]);
    lab.call("jostle clocks --restore").expect(0);
    assert_eq!(changes(&lab), ["bb unlock"]);
}

#[test]
fn each_obstacle_has_its_own_message_and_leaves_nothing_changed() {
    let obstacles = [
        ("not-root", "small", BOTH, "needs root", 0),
        ("", "pascal", BOTH, "needs a Volta GPU or later", 2),
        ("", "small", "--lock-clocks 1112", "at most 1111 MHz", 0),
    ];
    for (fault, gpu, options, cause, undone) in obstacles {
        let mut lab = lab(fault).env("STANDIN_GPU", gpu);
        assert!(
            lab.start(TICKS, options).wait().expect_error(1, &[cause]).record().trials.is_empty()
        );
        assert_eq!(changes(&lab), ["aa persistence 1", "aa persistence 0"][..undone]);
        assert!(
            lab.call("jostle clocks --device 0")
                .expect(0)
                .stdout
                .contains("Jostle has changed nothing")
        );
    }
    let lab = lab_with(&[CUDA]);
    lab.call("jostle clocks --lock-clocks max").expect_error(1, &["need NVML"]);
    lab.call("jostle clocks --lock-clocks fast").expect(2);
    lab.call("jostle run cpu-timeslice --lock-clocks max").expect_error(2, &["uses no GPU"]);
}

#[test]
fn a_watch_prints_csv_and_leaves_unreported_fields_empty() {
    let printed = lab("throttles")
        .call("jostle clocks --watch --device 0 --interval 10ms --duration 1s")
        .expect(0)
        .stdout;
    let rows: Vec<_> =
        printed.lines().map(|line| line.split_once(',').unwrap().1).take(3).collect();
    let gpu = "GPU-aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa";
    let header = "gpu,sm_clock_mhz,memory_clock_mhz,power_w,temperature_c,throttle_reasons";
    assert_eq!(
        rows,
        [
            header,
            &format!("{gpu},1111,1111,186,,power cap"),
            &format!("{gpu},555,1111,186,,power cap")
        ]
    );
}
