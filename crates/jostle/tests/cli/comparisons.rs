//! What `jostle compare` makes of runs whose true figures are known.

use model::rows::JobRow;
use model::run::Run;
use serde_json::{Value, json};

use crate::made::{back_to_back, monitor, periodic, record, record_sweep};
use crate::no_gpu;
use crate::support::Lab;

/// The change in one metric, from a comparison that must end with `code`.
#[track_caller]
fn change(lab: &Lab, line: &str, code: i32, metric: &str) -> Value {
    let text = lab.call(&format!("jostle compare {line} --json")).expect(code).stdout;
    let all: Value = serde_json::from_str(&text).unwrap();
    let found = all["changes"].as_array().unwrap().iter().find(|own| own["metric"] == metric);
    found.unwrap_or_else(|| panic!("no {metric} in {text}")).clone()
}

/// Two monitors with turns of 4 ms in `shared`, and each with one long turn in `apart`.
fn record_monitors(lab: &Lab) {
    let turns =
        |from: i64| (0..125).map(move |turn| (from + turn * 8_000, from + turn * 8_000 + 3_990));
    record(lab, "shared", vec![monitor("m", turns(0)), monitor("h", turns(4_000))]);
    let mut apart = ["m", "h"].map(|name| monitor(name, [(0, 1_000_000)]));
    apart[1].task.facts.core = Some(1);
    record(lab, "apart", apart.into());
}

#[test]
fn one_long_interval_counts_in_every_section_that_it_covers() {
    let lab = no_gpu();
    record_monitors(&lab);
    let same = change(&lab, "apart apart", 0, "m.running_share");
    assert_eq!([&same["low"], &same["high"]], [0.0, 0.0]);
    assert_eq!(
        change(&lab, "apart shared --threshold 5", 3, "m.running_share")["verdict"],
        "worse"
    );
}

#[test]
fn a_backlog_and_a_collapse_of_throughput_are_worse_and_not_unclear() {
    let lab = no_gpu();
    record(&lab, "timely", vec![periodic("w", 200, |_| 1_000)]);
    record(&lab, "backlog", vec![periodic("w", 200, |job| 400_000 + job * 395_000)]);
    for metric in ["w.missed", "w.response_ns.p50"] {
        assert_eq!(change(&lab, "timely backlog --threshold 5", 3, metric)["verdict"], "worse");
    }
    record(&lab, "fast", vec![back_to_back("w", 1_000)]);
    record(&lab, "slow", vec![back_to_back("w", 300_000)]);
    assert_eq!(change(&lab, "fast slow --threshold 5", 3, "w.jobs_per_s")["verdict"], "worse");
}

#[test]
fn a_threshold_fails_a_figure_of_few_jobs_only_if_it_is_far_worse() {
    let lab = no_gpu();
    for (name, took) in [("a", 1_000), ("near", 1_900), ("far", 2_200)] {
        record(&lab, name, vec![periodic("w", 3, |_| took)]);
    }
    lab.call("jostle compare a near --threshold 5").expect(0);
    lab.call("jostle compare far a --threshold 5").expect(0);
    lab.call("jostle compare a far --threshold 150").expect(0);
    lab.call("jostle compare a far --threshold 20").expect(3);
    let text = lab.call("jostle compare a far --threshold 5").expect(3).stdout;
    assert!(text.contains("worse: too few samples"), "{text}");
}

#[test]
fn a_stray_job_fails_no_threshold_and_a_tail_that_is_long_throughout_does() {
    let lab = no_gpu();
    for (name, count, every) in
        [("calm", 50, 99), ("stray", 50, 40), ("few", 4, 4), ("tail", 50, 5)]
    {
        let took = |job| if (job + 1) % every == 0 { 3_900 } else { 100 };
        record(&lab, name, vec![periodic("w", count, took)]);
    }
    for (name, code, verdict) in
        [("stray", 0, "unclear"), ("few", 0, "unclear"), ("tail", 3, "worse")]
    {
        let p99 = change(&lab, &format!("calm {name} --threshold 5"), code, "w.response_ns.p99");
        assert_eq!((&p99["verdict"], &p99["b"]), (&verdict.into(), &3.9e6.into()));
    }
}

#[test]
fn a_threshold_fails_if_b_lost_records_was_cut_short_or_lacks_a_task() {
    let lab = no_gpu();
    let [_, cut, killed, interrupted] = ["a", "cut", "killed", "interrupted"]
        .map(|name| record(&lab, name, vec![periodic("w", 200, |_| 1_000)]));
    let file = std::fs::File::options().write(true).open(cut.table_path::<JobRow>(0, 0)).unwrap();
    file.set_len(file.metadata().unwrap().len() - 300).unwrap();
    for (folder, lost) in [(killed, true), (interrupted, false)] {
        let mut run = folder.load::<Run>().unwrap();
        run.trials[0].complete = false;
        run.trials[0].tasks[0].outcome.take_if(|_| lost);
        folder.save(&run).unwrap();
    }
    record(&lab, "idle", vec![periodic("w", 0, |_| 0)]);
    record(&lab, "other", vec![periodic("x", 200, |_| 1_000)]);
    for (b, doubt) in [
        ("cut", "B's records are missing"),
        ("killed", "B's records are missing"),
        ("interrupted", "B was cut short"),
        ("idle", "missing from B"),
        ("other", "missing from B"),
    ] {
        assert_eq!(change(&lab, &format!("a {b} --threshold 5"), 3, "w.missed")["doubt"], doubt);
    }
    lab.call("jostle compare killed a --threshold 5").expect(0);
}

#[test]
fn gaps_and_switches_that_went_with_the_contention_fail_no_threshold() {
    let lab = no_gpu();
    record_monitors(&lab);
    for metric in ["m.gap_ns.p50", "switch_ns.p50"] {
        assert_eq!(change(&lab, "shared apart --threshold 5", 0, metric)["doubt"], "only in A");
    }
}

#[test]
fn two_repeats_that_differ_give_one_degree_of_freedom_and_still_fail_if_far_worse() {
    let lab = no_gpu();
    for (name, took) in [("a", [500, 500]), ("near", [600, 620]), ("far", [3_000, 3_400])] {
        let repeats = took.map(|took| vec![periodic("w", 200, |_| took)]);
        record_sweep(&lab, name, vec![(json!({}), repeats.into())]);
    }
    let median = change(&lab, "a near --threshold 5", 0, "w.response_ns.p50");
    // Three intervals share the risk, and with one degree of freedom t is Cauchy's.
    let t = (std::f64::consts::FRAC_PI_2 * (1.0 - 0.05 / 3.0)).tan();
    let reach = median["high"].as_f64().unwrap() - 100e3;
    assert!((reach / (t * 20e3 / 2f64.sqrt() + 2e3) - 1.0).abs() < 0.01, "{median}");
    assert_eq!(change(&lab, "a far --threshold 5", 3, "w.response_ns.p50")["verdict"], "worse");
}

#[test]
fn a_lone_gap_that_is_longer_in_b_fails_no_threshold() {
    let lab = no_gpu();
    for (name, gap) in [("a", 30), ("b", 900)] {
        record(&lab, name, vec![monitor("m", [(0, 10_000), (10_000 + gap, 1_000_000)])]);
    }
    assert_eq!(change(&lab, "a b --threshold 5", 0, "m.gap_ns.p50")["verdict"], "unclear");
}

#[test]
fn each_setting_that_differs_in_meaning_at_matched_points_is_listed_once() {
    let lab = no_gpu();
    let point =
        |count: u32, period, work| json!({ "w.count": count, "w.period": period, "w.work": work });
    let a = [point(1, "2ms", "1ms"), point(2, "2ms", "1ms"), point(3, "2ms", "1ms")];
    let b = [point(2, "2000us", "5ms"), point(1, "2000us", "5000us"), point(4, "9ms", "9ms")];
    for (name, settings) in [("a", a), ("b", b)] {
        let points = settings.iter().map(|own| {
            (json!({ "w.count": own["w.count"] }), vec![vec![periodic("w", 10, |_| 100)]])
        });
        let folder = record_sweep(&lab, name, points.collect());
        let mut run = folder.load::<Run>().unwrap();
        for (point, settings) in run.experiment.points.iter_mut().zip(settings) {
            point.settings = serde_json::from_value(settings).unwrap();
        }
        folder.save(&run).unwrap();
    }
    let text = lab.call("jostle compare a b --json").expect(0).stdout;
    assert_eq!(
        serde_json::from_str::<Value>(&text).unwrap()["differences"],
        json!([{ "key": "w.work", "a": "1ms", "b": "5000us" }])
    );
}
