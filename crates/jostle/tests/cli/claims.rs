//! Variants, orderings, overlaps, controls and baselines, and the fingerprint that is made of them.

use model::fingerprint::Fingerprint;
use model::fingerprint::Standing;
use model::rows::JobRow;
use nix::sys::signal::Signal;
use records::RunFolder;
use serde_json::json;

use crate::support::{Lab, wait_for};
use crate::{no_gpu, standin};

const PAIR: &str = "device = 'cpu'
    task = [{ name = 'a', kind = 'spin', time = '600ms', jobs = 1 }, { name = 'b', kind = 'spin', time = '10ms', jobs = 1 }]
    variant = { after = { b.release = '1200ms' }, during = { b.release = '100ms' } }\n";

#[test]
fn a_claim_passes_only_if_it_holds_and_its_control_fails() {
    let expect = "expect = [
        { claim = 'B waits', order = ['a.end', 'b.start'], control = { variant = 'during' } },
        { overlap = ['a', 'b'], max = '0ns', control = { variant = 'during' } },
        { order = ['a.end', 'b.start'], control = { variant = 'after' } },
        { order = ['a.start', 'b.end'], control = { variant = 'during' } }]";
    // A CPU task's turns on one core do not overlap, so each gets its own.
    let options = "--set a.cpu=auto --set b.cpu=auto";
    let run = Lab::new().start(&format!("{PAIR}{expect}"), options).wait().expect(3);
    let verdict = |place: usize| {
        ["passed", "holds", "control_failed"]
            .map(|key| run.summary()["expectations"][place][key] == true)
    };
    assert_eq!(verdict(0), [true, true, true]);
    assert!(verdict(1)[1]);
    assert_eq!(verdict(2), [false, false, false]);
    assert_eq!(verdict(3), [false, true, false]);
    assert!(
        run.stdout.contains("Passed: B waits: ") && run.stdout.contains("Its control did not fail"),
        "{}",
        run.stdout
    );
}

#[test]
fn a_baseline_divides_the_figure_of_the_point_that_matches_and_is_no_control_itself() {
    let experiment = "device = 'cpu'
        task = [{ name = 'a', kind = 'spin', iterations = 1, jobs = 1 }]
        sweep = { seed = [0, 1], 'a.jobs' = [2, 6] }
        expect = [{ metric = 'a.jobs', baseline = { 'a.jobs' = 2 }, min = 3, max = 3, control = { seed = 1 } }]";
    let run = Lab::new().start(experiment, "").wait().expect(3);
    let verdict = &run.summary()["expectations"][0];
    assert_eq!((&verdict["value"], &verdict["point"]), (&json!(3.0), &json!(1)));
    assert_eq!(
        verdict["controls"],
        json!([{ "point": 3, "task": "a", "value": 3.0, "lower_bound": false }])
    );
}

#[test]
fn one_variant_can_be_picked_and_bad_claims_are_refused() {
    let lab = Lab::new();
    let check = |expect: &str, options: &str| {
        lab.write("a.toml", &format!("{PAIR}expect = [{{ {expect} }}]"));
        lab.call(&format!("jostle check a.toml {options}"))
    };
    let sound = "order = ['a.end', 'b.start'], control = { variant = 'during' }";
    assert!(!check(sound, "--set variant=after").expect(0).stdout.contains("during"));
    check(sound, "--set variant=aftr").expect_error(2, &["no variant `aftr`", "after"]);
    for (expect, words) in [
        ("order = ['a.finish', 'b.start']", "finish"),
        ("order = ['c.end', 'b.start']", "`c`"),
        (
            "metric = 'a.jobs', min = 1, where = { variant = ['after', 'during'] }, control = { variant = 'during' }",
            "both pick one point",
        ),
        (
            "metric = 'a.jobs', min = 1, baseline = { variant = 'during' }, control = { variant = 'during' }",
            "its own control",
        ),
        ("overlap = ['a', 'b']", "needs `min`, `max` or both"),
        (
            "metric = 'a.jobs', order = ['a.end', 'b.start']",
            "one of `metric`, `order` and `overlap`",
        ),
        (
            "metric = 'a.jobs', min = 1, control = { variant = ['after', 'during'] }",
            "no point is left",
        ),
    ] {
        check(expect, "").expect_error(2, &[words]);
    }
}

#[test]
fn copies_are_staggered_and_tasks_in_lockstep_wait_for_the_slowest() {
    let run = Lab::new().run(
        "device = 'cpu'
        task = [{ name = 'slow', kind = 'spin', time = '40ms', jobs = 3, lockstep = true },
                { name = 'quick', kind = 'spin', iterations = 1, jobs = 3, lockstep = true, count = 2, stagger = '7ms' }]",
        "",
    );
    let [slow, first, second] = [0, 1, 2].map(|task| run.rows::<JobRow>(0, task));
    assert_eq!((second[0].release - first[0].release).0, 7_000_000);
    for quick in [first, second] {
        assert!((1..3).all(|job| quick[job].issue.unwrap() >= slow[job - 1].done), "{quick:?}");
    }
}

#[test]
fn a_task_whose_jobs_were_not_all_released_has_no_end() {
    let experiment = "device = 'cpu'
        duration = '400ms'
        task = [{ name = 'a', kind = 'spin', iterations = 1, period = '1s', jobs = 5 }]
        expect = [{ order = ['a.start', 'a.end'] }]";
    assert_eq!(
        Lab::new().start(experiment, "").wait().expect(3).summary()["expectations"][0]["value"],
        json!(null)
    );
}

#[test]
fn no_job_is_released_after_until_and_the_last_is_finished() {
    let run = Lab::new().run(
        "device = 'cpu'
        task = [{ name = 'a', kind = 'spin', time = '250ms', until = '100ms' },
                { name = 'b', kind = 'spin', iterations = 1, period = '10ms', release = '5ms', until = '45ms' }]",
        "",
    );
    let finished =
        |task| run.rows::<JobRow>(0, task).iter().map(|job| job.finished).collect::<Vec<_>>();
    assert_eq!([0, 1].map(finished), [vec![true], vec![true; 4]]);
}

#[test]
fn a_program_can_skip_its_variant() {
    let experiment = "device = 'cpu'
        task = [{ name = 'a', kind = 'command', protocol = true, jobs = 1 }]
        variant.lacking.a.argv = ['sh', '-c', 'echo skip there is none >&3']
        variant.sound.a.argv = ['sh', '-c', 'echo ready >&3; read job; echo done >&3']
        expect = [{ metric = 'a.jobs', min = 1 }]";
    let run = Lab::new().run(experiment, "");
    assert_eq!(run.summary()["points"][0]["skipped"], "there is none");
    assert!(run.stdout.contains("Of its 2 points, 1 could not be measured"), "{}", run.stdout);
}

#[test]
fn a_spinner_of_more_blocks_than_fit_claims_no_running_time() {
    let experiment = "task = [{ name = 'a', kind = 'spin', iterations = 1, jobs = 1 }]
        sweep = { 'a.blocks' = ['1 wave', '2 waves'] }";
    let summary = standin("").run(experiment, "").summary();
    let has_share =
        |point: usize| summary["points"][point]["tasks"]["a"].get("running_share").is_some();
    assert_eq!([0, 1].map(has_share), [true, false]);
}

#[test]
fn a_fingerprint_says_what_cannot_be_tested_and_two_can_be_compared() {
    let lab = standin("old-driver");
    let taken = lab.call("jostle fingerprint fifo hot-line --out a").expect(0);
    let mut fingerprint = RunFolder::at(&lab.path("a")).load::<Fingerprint>().unwrap();
    let [fifo, hot_line] = &fingerprint.rules[..] else { panic!("{}", taken.stdout) };
    assert!(fifo.value.is_some() && hot_line.standing == Standing::NotTestable);
    assert!(
        taken.stdout.contains("Not testable in hot-line: `green` needs a driver"),
        "{}",
        taken.stdout
    );
    assert!(taken.stdout.starts_with(&lab.call("jostle report a").expect(0).stdout));
    assert!(lab.path("a/report.html").exists() && lab.path("a/fifo/report.html").exists());
    assert!(
        lab.call("jostle compare a a --threshold 5%")
            .expect(0)
            .stdout
            .contains("0 of 2 verdicts changed")
    );

    fingerprint.rules[1].standing = Standing::Holds;
    fingerprint.header.provenance.machine.kernel = "newer".into();
    RunFolder::create(&lab.path("b")).unwrap().save(&fingerprint).unwrap();
    let compared = lab.call("jostle compare a b --threshold 5%").expect(3).stdout;
    let places =
        ["machine.kernel", "CHANGED", "1 of 2 verdicts changed"].map(|words| compared.find(words));
    assert!(places[0].is_some() && places.is_sorted(), "{compared}");
    lab.call("jostle compare a a/fifo")
        .expect_error(2, &["one is a fingerprint, and the other the run"]);
    lab.call("jostle export a --csv -").expect_error(2, &["name one of the run folders in it"]);
    lab.call("jostle fingerprint fifo --out a").expect_error(2, &["never overwrites"]);
}

#[test]
fn an_interrupted_fingerprint_keeps_its_finished_rules_and_one_with_no_gpu_makes_no_folder() {
    let lab = standin("");
    let running = lab.spawn("jostle fingerprint fifo utilization --repeat 5 --out a");
    wait_for("the second experiment", || lab.path("a/utilization/run.json").exists());
    running.signal(Signal::SIGINT);
    assert!(running.wait().expect(130).stdout.contains("A stream is first in, first out"));
    assert_eq!(RunFolder::at(&lab.path("a")).load::<Fingerprint>().unwrap().rules.len(), 1);
    drop(lab);
    let lab = no_gpu();
    lab.call("jostle fingerprint --out a").expect_error(1, &[]);
    assert!(!lab.path("a").exists());
}

#[test]
fn every_shipped_rule_has_a_claim_and_a_control() {
    for (name, text) in experiments::RULES {
        let plan =
            orchestrator::Plan::new(&orchestrator::Source::from_text(name, text), &[]).unwrap();
        let model::run::Experiment { expectations, points, .. } = plan.experiment;
        assert!(
            points.iter().all(|point| point.skipped.is_none()) && !expectations.is_empty(),
            "{name}"
        );
        assert!(
            expectations.iter().all(|own| own.claim.is_some() && !own.controls.is_empty()),
            "{name}"
        );
    }
}
