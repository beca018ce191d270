//! The commands that measure nothing, and `run` before it starts.

use serde_json::Value;

use crate::no_gpu;
use crate::support::examples;

#[test]
fn every_listed_experiment_can_be_printed_saved_and_checked() {
    let lab = no_gpu();
    let listed = lab.call("jostle list").expect(0).stdout;
    for (name, _) in experiments::ALL {
        assert!(listed.contains(&format!(" {name} ")));
        lab.write("copy.toml", &lab.call(&format!("jostle new {name}")).expect(0).stdout);
        let plan = lab.call("jostle check copy.toml").expect(0).stdout;
        assert_eq!(
            plan.replacen("copy", name, 1),
            lab.call(&format!("jostle check {name}")).stdout
        );
    }
    lab.call("jostle new timeslise").expect_error(2, &["nearest is `timeslice`"]);
    lab.call("jostle run dedline").expect_error(2, &["nearest is `deadline`"]);
    lab.call("jostle run missing.toml").expect_error(2, &["cannot read missing.toml"]);
}

#[test]
fn check_counts_solo_runs_and_repeats_in_the_expected_length() {
    let plan = no_gpu().call("jostle check deadline --set repeat=3").expect(0).stdout;
    assert!(
        plan.contains("Trials: 6, 3 of them a victim alone")
            && plan.contains("Expected length: 12.0 s"),
        "{plan}"
    );
}

#[test]
fn a_bad_file_gets_its_place_and_cause_before_anything_starts() {
    let mut lab = no_gpu();
    let run = lab
        .start("duration = '1s'\n[[task]]\nname = 'a'\nkind = 'spin'\n  peroid = '1ms'", "")
        .wait();
    assert_eq!(run.stderr, "error: test.toml:5:3: unknown key `peroid`; the nearest is `period`\n");
    assert!(!run.expect(2).folder.path().exists());
}

#[test]
fn info_succeeds_with_no_gpu_and_says_why_there_is_none() {
    let lab = no_gpu();
    let info: Value =
        serde_json::from_str(&lab.call("jostle info --json").expect(0).stdout).unwrap();
    assert_eq!(info["devices"], serde_json::json!([]));
    assert!(info["features"]["cuda"]["reason"].as_str().unwrap().contains("NVIDIA driver"));
    assert!(lab.call("jostle info").expect(0).stdout.contains("no: the NVIDIA driver"));
    lab.call("jostle info --require-gpu").expect_error(1, &["NVIDIA driver"]);
}

#[test]
fn a_folder_that_holds_anything_is_never_overwritten() {
    let lab = no_gpu();
    lab.write("run.json", "mine");
    lab.call("jostle run cpu-timeslice --out .").expect_error(2, &["not empty"]);
    assert_eq!(std::fs::read_to_string(lab.path("run.json")).unwrap(), "mine");
    lab.call("jostle report .").expect_error(2, &["not a run folder"]);
}

#[test]
fn any_point_of_a_sweep_can_be_picked_though_keys_for_the_others_are_then_idle() {
    let lab = no_gpu();
    lab.call("jostle check sharing --set sharing=streams").expect(0);
    lab.call("jostle check sharing --set sharing=streams --set service.hot=1KiB")
        .expect_error(2, &["has no effect"]);
}

#[test]
fn the_example_files_are_valid() {
    let lab = no_gpu();
    for example in ["kernel/saxpy.toml", "pytorch/sharing.toml"] {
        let file =
            std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(example);
        assert!(
            lab.command("jostle check").arg(file).output().unwrap().status.success(),
            "{example}"
        );
    }
}

/// Each TOML block of the manual is a whole experiment, or a whole file of benchmarks.
#[test]
fn every_experiment_in_the_manual_is_valid() {
    let (lab, root) = (no_gpu(), std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|page| page.unwrap().path());
    let mut checked = 0;
    for page in pages.chain([root.join("README.md")]) {
        for block in examples(&std::fs::read_to_string(page).unwrap(), "toml") {
            lab.write("example.toml", block);
            let check = if block.starts_with("[[bench]]") { "bench --list" } else { "check" };
            lab.call(&format!("jostle {check} example.toml")).expect(0);
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[test]
fn check_shows_each_priority_and_share_of_sms_and_lists_a_priority_that_does_nothing() {
    let lab = no_gpu();
    lab.write(
        "a.toml",
        "duration = '1s'\nsweep = { sharing = ['mps', 'timeslice'] }
        task = [{ name = 'own', kind = 'spin', priority = 'high', sms = '30%' },
                { name = 'program', kind = 'command', argv = ['x'], priority = 'high' }]",
    );
    let plan = lab.call("jostle check a.toml").expect(0).stdout;
    let words = plan.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "own 0 0 high capped at 30%",
        "program 0 1 high all",
        "program 0 1 - all",
        "program.priority",
    ] {
        assert!(words.contains(part), "no {part:?} in {plan}");
    }
}
