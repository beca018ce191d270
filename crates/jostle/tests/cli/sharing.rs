//! Ways of sharing a GPU, and the context of each result, played by the stand-ins.

use std::path::Path;

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::standin;
use crate::support::{Ended, Lab, wait_for};

const TWO_TASKS: &str = "duration = '100ms'
    task = [{ name = 'a', kind = 'spin', iterations = 1, period = '10ms' }, { name = 'b', kind = 'monitor' }]";

/// A machine that also has the MPS control program.
pub(crate) fn with_mps(fault: &str) -> Lab {
    let lab = standin(fault);
    let control = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/mps-control.sh");
    std::os::unix::fs::symlink(control, lab.path("lib/nvidia-cuda-mps-control")).unwrap();
    lab.write("clients", "");
    let [programs, clients, requests] =
        ["lib", "clients", "requests"].map(|name| lab.path(name).display().to_string());
    let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
    lab.env("PATH", &path).env("STANDIN_CLIENTS", &clients).env("STANDIN_REQUESTS", &requests)
}

/// What the daemon was asked after its start. By then it must have quit, and its folder be gone.
fn requests(lab: &Lab) -> Vec<String> {
    let log = std::fs::read_to_string(lab.path("requests")).unwrap();
    std::fs::remove_file(lab.path("requests")).unwrap();
    let mut lines = log.lines();
    let pipe = lines.next().unwrap().strip_prefix("start ").unwrap();
    assert!(pipe.starts_with("/tmp/jostle-mps-") && !Path::new(pipe).exists());
    assert_eq!(lines.next_back(), Some("quit"));
    lines.map(String::from).collect()
}

fn warnings(run: &Ended) -> Vec<Value> {
    run.summary()["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| warning["code"].clone())
        .collect()
}

#[test]
fn a_mode_that_the_machine_lacks_is_skipped_in_a_sweep_and_fails_outside_one() {
    let swept = format!(
        "{TWO_TASKS}\nsweep = {{ sharing = ['green', 'mps', 'streams'] }}\nexpect = [{{ metric = 'a.jobs', min = 10 }}]"
    );
    let mut lab = standin("old-driver").env("PATH", "");
    let run = lab.run(&swept, "--set repeat=2");
    let skipped =
        [0, 1].map(|point| run.summary()["points"][point]["skipped"].as_str().unwrap().to_owned());
    assert!(
        skipped[0].contains("needs a driver for CUDA 12.5")
            && skipped[1].contains("not on the PATH"),
        "{skipped:?}"
    );
    assert_eq!(run.record().trials.len(), 2);
    lab.run(
        &swept.replace(
            "kind = 'monitor'",
            "kind = 'command', argv = ['/bin/echo'], device = 'cpu', jobs = 1",
        ),
        "",
    );
    lab.start(TWO_TASKS, "--set sharing=green").wait().expect_error(1, &["`green` needs a driver"]);
    lab.start(&swept.replace(", 'streams'", ""), "")
        .wait()
        .expect_error(1, &["every point was skipped"]);
    assert!(
        lab.call("jostle info")
            .expect(0)
            .stdout
            .contains("no: `green` needs a driver for CUDA 12.5")
    );
    drop(lab);
    assert!(
        with_mps("mps-refuses")
            .run(&swept, "")
            .stdout
            .contains("Skipped: the MPS daemon did not start")
    );
}

#[test]
fn mps_runs_under_a_private_daemon_and_labels_its_cap() {
    let text = format!("{TWO_TASKS}\nsweep = {{ sharing = ['mps', 'timeslice'] }}");
    let mut lab =
        with_mps("").env("CUDA_VISIBLE_DEVICES", "1").env("CUDA_MPS_PIPE_DIRECTORY", "theirs");
    std::fs::create_dir(lab.path("theirs")).unwrap();
    lab.write("theirs/control", "");
    let run = lab.run(&text, "--set a.sms=25%");
    assert_eq!(requests(&lab), [""; 0]);
    assert!(lab.path("theirs/control").exists(), "the machine's own daemon is left alone");

    let record = run.record();
    assert_eq!(
        record.trials.iter().map(|trial| trial.tasks[0].facts.mps).collect::<Vec<_>>(),
        [true, false]
    );
    assert_eq!((record.devices.len(), record.devices[0].sms), (1, 4));
    let task = &run.summary()["points"][0]["tasks"]["a"];
    assert_eq!(
        [&task["sms_asked"], &task["sms"], &task["sms_are"]],
        [&json!(1), &json!(2), &json!("cap")]
    );
    assert_eq!(run.summary()["points"][1]["inactive"], json!(["a.sms"]));
    assert!(!warnings(&run).contains(&json!("unequal_work")));
    assert!(
        warnings(&lab.run(&text, "--set a.sms=25% --set a.blocks=1x"))
            .contains(&json!("unequal_work"))
    );
}

#[test]
fn a_mode_that_did_not_take_effect_is_a_failure_and_never_data() {
    let swept = format!("{TWO_TASKS}\nsweep = {{ sharing = ['mps'] }}");
    for (fault, cause) in [
        ("mps-unreachable", "MPS did not take effect"),
        ("mps-uncapped", "asked for 2 SMs, and got 4"),
    ] {
        let mut lab = with_mps(fault);
        let run = lab.start(&swept, "--set a.sms=2").wait().expect_error(1, &["task `a`", cause]);
        assert!(run.record().trials.is_empty() && requests(&lab).is_empty());
    }
    with_mps("")
        .start(&swept, "--set a.sms=5")
        .wait()
        .expect_error(1, &["task `a`", "asks for 5 SMs, and its GPU has 4"]);
    standin("mps-always")
        .start(TWO_TASKS, "")
        .wait()
        .expect_error(1, &["would not share by `timeslice`"]);
}

#[test]
fn a_program_under_mps_must_be_seen_to_join_and_is_terminated_before_it_is_signalled() {
    let text = |script: &str| {
        format!(
            "sharing = 'mps'\nduration = '700ms'\ntask = [{{ name = 'p', kind = 'command', argv = ['sh', '-c', '{script}'] }}]"
        )
    };
    let mut lab = with_mps("");
    lab.start(&text("sleep 9"), "")
        .wait()
        .expect_error(1, &["task `p`", "never joined the MPS daemon"]);
    assert!(requests(&lab).is_empty());
    lab.start(&text("echo ready >&3; cat"), "--set p.protocol=true")
        .wait()
        .expect_error(1, &["never joined the MPS daemon"]);
    assert!(requests(&lab).is_empty());

    lab.run(&text("echo $$ > clients; exec sleep 9"), "");
    let client = std::fs::read_to_string(lab.path("clients")).unwrap();
    assert_eq!(requests(&lab), [format!("terminate living {}", client.trim())]);
}

#[test]
fn the_daemon_quits_however_the_run_ends_and_only_a_stuck_client_is_terminated() {
    let mut lab = with_mps("");
    for (to_worker, signal) in
        [(false, Signal::SIGINT), (false, Signal::SIGKILL), (true, Signal::SIGSTOP)]
    {
        let running = lab.start(TWO_TASKS, "--set sharing=mps --set duration=60s");
        running.await_records();
        let workers = running.workers();
        lab.write("clients", &format!("{}\n{}\n", workers[0], workers[1]));
        kill(if to_worker { workers[1] } else { running.pid() }, signal).unwrap();
        drop(running.wait());
        wait_for("the daemon to quit", || {
            std::fs::read_to_string(lab.path("requests")).unwrap().ends_with("quit\n")
        });
        let terminated = to_worker.then(|| format!("terminate living {}", workers[1]));
        assert_eq!(requests(&lab), Vec::from_iter(terminated), "after {signal}");
    }
    lab.run(TWO_TASKS, "--set sharing=mps");
}

#[test]
fn a_fault_in_a_shared_context_names_every_candidate() {
    let mut lab = standin("kernel-faults");
    lab.start(TWO_TASKS, "--set duration=60s --set sharing=streams")
        .wait()
        .expect_error(1, &["one of the tasks `a`, `b`, which share a context", "ILLEGAL_ADDRESS"]);
    lab.start(TWO_TASKS, "--set duration=60s").wait().expect_error(1, &["error: task `a`"]);
}

#[test]
fn tasks_on_two_gpus_each_get_their_own_clock_and_telemetry() {
    let mut lab = standin("");
    let run = lab.run(TWO_TASKS, "--set b.device=1 --set duration=1s");
    assert_eq!(run.record().trials[0].clocks.len(), 2);
    for (gpu, chip) in
        ["aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa", "bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb"]
            .iter()
            .zip(&::standin::CHIPS)
    {
        assert_eq!(
            run.figure(&format!("0/telemetry/GPU-{gpu}/sm_clock_mhz/mean")),
            f64::from(chip.max_clock_mhz)
        );
    }
}

#[test]
fn a_hidden_tenant_a_moving_clock_and_an_absent_contender_are_each_warned_of() {
    let text = "duration = '1s'\ntask = [{ name = 'v', kind = 'spin', iterations = 1, period = '500ms', victim = true }, { name = 'hog', kind = 'spin' }]";
    let noticed = |fault, options| {
        // A loaded machine can start the stand-in's tasks late.
        let mut found = warnings(&standin(fault).run(text, options));
        found.retain(|code| code != "unfinished_jobs");
        found
    };
    assert_eq!(noticed("", ""), [""; 0]);
    assert_eq!(noticed("tenant", ""), ["disturbed"]);
    assert_eq!(noticed("throttles", ""), ["clock_moved", "throttled"]);
    assert_eq!(noticed("", "--set hog.release=100ms"), ["uncovered"]);
    assert_eq!(noticed("", "--set hog.release=100ms --set hog.count=2"), ["uncovered"; 2]);
}

#[test]
fn a_cap_in_the_users_shell_reaches_no_task() {
    let text = "sharing = 'mps'\nduration = '300ms'
        task = [{ name = 'a', kind = 'monitor' }, { name = 'env', kind = 'command', argv = ['env'], device = 'cpu', jobs = 1 }]";
    let run = with_mps("").env("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "50").run(text, "");
    let variables = std::fs::read_to_string(run.folder.path().join("records/0/1.stdout")).unwrap();
    assert!(variables.contains("STANDIN_FAULT") && !variables.contains("THREAD_PERCENTAGE"));
}

#[test]
fn a_trial_shorter_than_nvmls_window_has_no_utilization() {
    let text = "task = [{ name = 'a', kind = 'monitor' }]\nsweep = { duration = ['100ms', '1s'] }";
    let run = standin("").run(text, "");
    assert!(run.summary()["points"][0].get("nvml_utilization").is_none());
    assert_eq!(run.figure("1/nvml_utilization"), 77.0);
}

#[test]
fn power_is_the_instant_reading_and_not_the_seconds_mean() {
    let run = standin("").run(TWO_TASKS, "");
    let samples = run.rows::<model::rows::TelemetryRow>(0, 0);
    assert!(!samples.is_empty() && samples.iter().all(|sample| sample.power_mw == Some(186_000)));
}

#[test]
fn a_cap_that_cannot_fit_skips_its_point_in_any_sweep() {
    let text = format!("sharing = 'mps'\n{TWO_TASKS}\nsweep = {{ a.sms = [5, 2] }}");
    let mut lab = with_mps("");
    let run = lab.run(&text, "");
    assert_eq!(
        run.summary()["points"][0]["skipped"],
        "task `a`: it asks for 5 SMs, and its GPU has 4"
    );
    assert_eq!(run.figure("1/tasks/a/sms"), 2.0);
    lab.start(&text, "--set a.sms=5").wait().expect_error(1, &["error: task `a`: it asks for 5"]);
}
