//! What `jostle compare` makes of runs whose true figures are known.

use serde_json::Value;

use crate::made::{back_to_back, monitor, periodic, record};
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
