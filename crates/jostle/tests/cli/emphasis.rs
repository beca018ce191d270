//! What a report puts first, of runs whose true values are known.

use std::fs;

use serde_json::json;

use crate::made::{Made, back_to_back, monitor, periodic, record, record_sweep};
use crate::no_gpu;
use crate::reports::finding;
use crate::support::Lab;

fn page(lab: &Lab, name: &str) -> String {
    lab.call(&format!("jostle report {name}")).expect(0);
    fs::read_to_string(lab.path(name).join("report.html")).unwrap()
}

/// A victim whose 400 jobs take 200 us alone. Beside others they take `usual`, but one in `every` takes `slow`.
fn victim(usual: i64, every: i64, slow: i64) -> Made {
    let took = |job| if job % every == 0 { slow } else { usual };
    periodic("loop", 400, took).victim(periodic("loop", 400, |_| 200))
}

#[test]
fn a_report_leads_with_missed_deadlines_though_the_median_is_unmoved() {
    let lab = no_gpu();
    record(&lab, "tail", vec![victim(200, 20, 5_000)]);
    assert_eq!(
        finding(&page(&lab, "tail")),
        "loop took 25.0 times as long as alone at p99: 5.00 ms against 200 us, with a median of 200 us against 200 us. \
         loop missed 20 of its 400 deadlines of 4.00 ms; alone it missed none."
    );
    record(&lab, "rare", vec![victim(200, 200, 5_000)]);
    assert!(finding(&page(&lab, "rare")).starts_with("loop missed 2 of its 400 deadlines"));
    record(&lab, "other", vec![victim(200, 1, 200), periodic("late", 10, |_| 5_000)]);
    assert!(finding(&page(&lab, "other")).starts_with("late missed 10 of its 10 deadlines"));
}

#[test]
fn a_sweep_leads_with_new_misses_and_then_with_a_tail_far_above_its_median() {
    let lab = no_gpu();
    let victims = [victim(300, 1, 300), victim(200, 20, 3_000), victim(200, 200, 5_000)];
    for last in [1, 2] {
        let points = victims[..=last]
            .iter()
            .zip(0..)
            .map(|(own, seed)| (json!({ "seed": seed }), vec![vec![own.clone()]]));
        record_sweep(&lab, &last.to_string(), points.collect());
        let page = page(&lab, &last.to_string());
        assert!(
            finding(&page).contains(&format!("and worst where seed = {last},")),
            "{}",
            finding(&page)
        );
    }
}

#[test]
fn the_worst_points_and_the_worst_repeat_go_by_the_victim_and_not_the_contender() {
    let lab = no_gpu();
    let tasks =
        |harm: i64| vec![victim(200, 20, 300 + harm), periodic("bulk", 10, |_| 50_000 - harm)];
    let point = |seed: i64| {
        (json!({ "seed": seed }), [0, 50, 20].map(|more| tasks(seed * 100 + more)).into())
    };
    record_sweep(&lab, "run", (0..13).map(point).collect());
    let page = page(&lab, "run");
    assert!(page.contains("Where seed = 12<") && !page.contains("Where seed = 0<"));
    assert_eq!(page.matches("the worst, repeat 1.").count(), 12);
}

#[test]
fn the_close_up_is_of_a_victim_or_else_of_the_slowest_scheduled_job_and_says_whose() {
    let lab = no_gpu();
    let stalled =
        monitor("m", [(0, 500_000), (510_000, 1_000_000)]).victim(monitor("m", [(0, 1_000_000)]));
    for (name, other, focus) in [
        ("victim", back_to_back("v", 50_000).victim(back_to_back("v", 25_000)), "slowest job of v"),
        ("scheduled", periodic("slow", 10, |_| 900), "slowest job of slow"),
        ("contender", back_to_back("bulk", 50_000), "slowest job of tick"),
        ("monitor", stalled, "longest gap of m"),
    ] {
        record(&lab, name, vec![periodic("tick", 200, |_| 10), other]);
        let page = page(&lab, name);
        assert!(page.contains(&format!("Around the {focus}, from")), "{name}");
        assert!(page.contains(&format!("The worst case is the {focus}.")), "{name}");
    }
}
