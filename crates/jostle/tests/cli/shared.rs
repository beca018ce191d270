//! The example files that are kept beside the repository. `.ci/run` runs these.

use std::path::{Path, PathBuf};

use crate::sharing::with_mps;
use crate::standin;
use crate::support::Lab;
use crate::traces::{experiment, releases};

fn shared(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(name)
}

fn example(name: &str) -> String {
    std::fs::read_to_string(shared("examples").join(name)).unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn the_examples_run_as_written() {
    let mut lab = standin("");
    assert!(lab.run(&example("cpu-timeslice.toml"), "").figure("0/switch_ns/count") > 0.0);
    assert!(lab.run(&example("timeslice.toml"), "").figure("2/tasks/monitor-3/running_ns") > 0.0);
    assert_eq!(lab.run(&example("deadline.toml"), "").figure("0/tasks/control/alone/jobs"), 400.0);
    drop(lab);
    let options = "--set duration=500ms --set service.sms=2 --set batch.size=1MiB";
    let mut lab = with_mps("");
    let run = lab.start(&example("sharing.toml"), options).wait();
    // The file expects a p99 of at most 10 ms. The stand-in's is this machine's, so it may go either way.
    let met = (0..4).all(|point| {
        let response = &run.summary()["points"][point]["tasks"]["service"]["response_ns"];
        let bounded =
            response["lower_bound"].as_array().is_some_and(|all| all.contains(&"p99".into()));
        response["p99"].as_f64().unwrap() <= 10e6 && !bounded
    });
    let run = run.expect(if met { 0 } else { 3 });
    let words = run.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("sharing service p99 missed batch throughput kept"), "{}", run.stdout);
    assert!((0..4).all(|point| run.figure(&format!("{point}/tasks/service/jobs")) > 0.0));
    // With a limit that any machine meets, or that none does, only one status is right.
    for (limit, status) in [("1h", 0), ("1ns", 3)] {
        let text = example("sharing.toml").replace("max = \"10ms\"", &format!("max = '{limit}'"));
        lab.start(&text, options).wait().expect(status);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_examiners_scenarios_are_all_imported_but_the_one_with_masks() {
    let lab = Lab::new();
    let files =
        std::fs::read_dir(shared("examiner-configs")).unwrap().map(|file| file.unwrap().path());
    let scenarios: Vec<_> =
        files.filter(|path| path.extension() == Some("json".as_ref())).collect();
    assert_eq!(scenarios.len(), 44);
    for path in scenarios {
        let ended = lab.command("jostle check").arg(&path).output().unwrap();
        let has_masks = path.ends_with("demo_sm_masking.json");
        assert_eq!(ended.status.success(), !has_masks, "{ended:?}");
        assert_eq!(String::from_utf8_lossy(&ended.stderr).contains("`sms`"), has_masks);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_published_traces_are_replayed_as_they_are() {
    let mut lab = Lab::new();
    // The count, the second and last releases and the sum of all, in ns, by Python's `fractions`.
    for (file, keys, expected) in [
        (
            "azure-code.csv",
            "column = 'TIMESTAMP', speed = 1000",
            [2000, 52_000, 853_079_347, 859_494_663_927],
        ),
        (
            "mooncake.jsonl",
            "column = 'timestamp', unit = 'ms', speed = 500",
            [400, 0, 282_000_000, 55_721_820_000],
        ),
        (
            "orion-gaps.json",
            "unit = 's', gaps = true, speed = 500",
            [6240, 86_000, 599_466_000, 1_877_911_920_000],
        ),
    ] {
        let path = shared("traces").join(file);
        let text = experiment(&format!("arrivals = {{ file = {path:?}, {keys} }}"));
        let times = releases(&lab.run(&text, ""), 0);
        let found = [times.len() as i64, times[1], times[times.len() - 1], times.iter().sum()];
        assert_eq!(found, expected, "{file}");
    }
}
