//! What Jostle says of a run agrees with its records.

use std::fs;

use serde_json::{Value, json};

use crate::made::{Made, expect, monitor, periodic, queued, record, record_sweep};
use crate::no_gpu;
use crate::reports::finding;
use crate::support::Lab;

/// The text, the page's headline and the summary.
pub(crate) fn report(lab: &Lab, name: &str) -> (String, String, Value) {
    let text = lab.call(&format!("jostle report {name}")).expect(0).stdout;
    let [page, summary] = ["report.html", "summary.json"]
        .map(|file| fs::read_to_string(lab.path(name).join(file)).unwrap());
    (text, finding(&page).to_owned(), serde_json::from_str(&summary).unwrap())
}

/// Twenty jobs of 5 to 14.5 ms times `factor`. The trial ends 1 ms into the last.
fn service(factor: i64) -> Made {
    let took = |job| (10 + job * 7 % 20) * 500 * factor;
    queued("v", Some(50_000), took, 951_000)
}

#[test]
fn a_job_in_flight_at_the_end_hides_no_slowdown_and_no_regression() {
    let lab = no_gpu();
    record(&lab, "slowed", vec![service(3).victim(service(1))]);
    let (_, headline, _) = report(&lab, "slowed");
    assert_eq!(
        headline,
        "v took 3.00 times as long as alone: a median of 28.5 ms against 9.50 ms."
    );

    record(&lab, "a", vec![service(1)]);
    record(&lab, "b", vec![service(3)]);
    lab.call("jostle compare a b --threshold 5%").expect(3);
    lab.call("jostle compare b a --threshold 5%").expect(0);
}

#[test]
fn a_task_that_stops_finishing_jobs_fails_a_threshold() {
    let lab = no_gpu();
    let task = |took: fn(i64) -> i64| vec![queued("v", Some(10_000), took, 1_000_000)];
    record(&lab, "behind", task(|_| 12_000));
    record(&lab, "stopped", task(|_| 5_000_000));
    let text = lab.call("jostle compare behind stopped --threshold 5%").expect(3).stdout;
    assert!(text.contains("1 worse") && text.contains("83.0 jobs/s"), "{text}");

    record(&lab, "healthy", task(|_| 1_000));
    record(&lab, "hangs", task(|job| if job < 97 { 1_000 } else { 5_000_000 }));
    let text = lab.call("jostle compare healthy hangs --threshold 5%").expect(3).stdout;
    assert!(text.contains("B was starved"), "{text}");
}

#[test]
fn points_are_compared_by_value_however_their_keys_are_ordered_or_spelt() {
    let lab = no_gpu();
    let point = |params, took| (params, vec![vec![periodic("w", 200, |_| took)]]);
    let a = [
        point(json!({ "w.time": "2ms", "sharing": "mps", "w.size": "1MiB" }), 2_000),
        point(json!({ "w.time": "1ms", "sharing": "mps", "w.size": "1MiB" }), 1_000),
    ];
    let b = [
        point(json!({ "sharing": "MPS", "w.size": "1024 KiB", "w.time": "0.001s" }), 1_000),
        point(json!({ "sharing": "MPS", "w.size": "1024 KiB", "w.time": "2000us" }), 2_000),
    ];
    record_sweep(&lab, "a", a.into());
    record_sweep(&lab, "b", b.into());
    let text = lab.call("jostle compare a b --threshold 5%").expect(0).stdout;
    assert!(text.contains("0 worse, 0 better, 4 the same") && !text.contains("missing"), "{text}");
}

#[test]
fn a_contender_whose_trace_leaves_it_out_for_long_is_named_and_a_steady_one_is_not() {
    let mut lab = Lab::new();
    let experiment = "device = 'cpu'
        duration = '500ms'
        task = [{ name = 'v', kind = 'spin', time = '1ms', period = '25ms', victim = true },
                { name = 'h', kind = 'spin', time = '1ms', arrivals = 'trace.txt' }]";
    let mut is_uncovered = |times: &mut dyn Iterator<Item = u32>| {
        lab.write("trace.txt", &times.map(|ms| format!("{ms}ms\n")).collect::<String>());
        lab.run(experiment, "").summary()["warnings"].to_string().contains("uncovered")
    };
    assert!(is_uncovered(&mut (400..=500).step_by(4)));
    assert!(is_uncovered(&mut (0..50).chain(450..=500)));
    assert!(!is_uncovered(&mut (20..=520).step_by(25)));
}

#[test]
fn no_gaps_and_no_misses_pass_their_limits() {
    let lab = no_gpu();
    let point = |seed| {
        let tasks = vec![periodic("v", 100, |_| 1_000), monitor("m", [(0, 1_000_000)])];
        (json!({ "seed": seed }), vec![tasks])
    };
    let folder = record_sweep(&lab, "run", vec![point(0), point(1)]);
    expect(&folder, "m.gap_ns.max", None, Some(50e6), None);
    expect(&folder, "v.deadline_misses", None, Some(1.5), Some(0));
    expect(&folder, "m.gap_ns.max", Some(1e6), None, None);
    let (text, _, summary) = report(&lab, "run");
    let passed = [0, 1, 2].map(|place| summary["expectations"][place]["passed"] == true);
    assert_eq!(passed, [true, true, false], "{text}");
    assert!(!text.contains("not measured"), "{text}");
}

#[test]
fn a_bound_that_decides_an_expectation_decides_it() {
    let lab = no_gpu();
    let task = |took: i64| queued("v", None, move |_| took, 1_000_000);
    let points = [(0, 5_000_000), (1, 50_000)]
        .map(|(seed, took)| (json!({ "seed": seed }), vec![vec![task(took).victim(task(50_000))]]));
    let folder = record_sweep(&lab, "run", points.into());
    expect(&folder, "v.slowdown.throughput", Some(2.0), None, None);
    expect(&folder, "v.response_ns.max", None, Some(0.1), Some(0));
    expect(&folder, "v.response_ns.max", None, Some(10e9), None);
    let (text, _, summary) = report(&lab, "run");
    let [throughput, ratio, undecided] = [0, 1, 2].map(|place| &summary["expectations"][place]);
    assert_eq!(throughput["failed_points"], json!([1]), "{text}");
    assert_eq!(summary["points"][0]["tasks"]["v"]["slowdown"]["throughput"], 20.0);
    assert!(ratio["passed"] == true && ratio["upper_bound"] == true, "{text}");
    assert_eq!(undecided["failed_points"], json!([0]), "{text}");
}

#[test]
fn a_sweep_names_its_best_and_worst_points_and_the_baseline_of_each() {
    let lab = no_gpu();
    let point = |sharing: &str, sms, took: i64, alone: i64| {
        let side = |took: i64| periodic("service", 400, move |_| took).on_gpu(sms);
        (json!({ "sharing": sharing }), vec![vec![side(took).victim(side(alone))]])
    };
    let points = [
        point("timeslice", None, 2_400, 106),
        point("streams", None, 900, 106),
        point("green", Some(32), 330, 315),
    ];
    record_sweep(&lab, "run", points.into());
    let (text, headline, _) = report(&lab, "run");
    assert_eq!(
        headline.replace("&quot;", "\""),
        "service fared best where sharing = \"green\", with a response p99 of 330 us (315 us alone on its 32 SMs), \
         and worst where sharing = \"timeslice\", with a response p99 of 2.40 ms (106 us alone on the whole GPU)."
    );
    assert!(text.ends_with(&(headline.replace("&quot;", "\"") + "\n")), "{text}");
}

#[test]
fn a_back_to_back_victim_whose_median_is_unmoved_is_told_what_throughput_it_lost() {
    let lab = no_gpu();
    let task = |slow: i64| {
        queued("batch", None, move |job| if job % 4 == 0 { slow } else { 500 }, 1_000_000)
    };
    record(&lab, "run", vec![task(1_000).victim(task(500))]);
    assert_eq!(report(&lab, "run").1, "batch got 80.0% of the throughput that it has alone.");
}

#[test]
fn an_effect_within_the_noise_is_called_so() {
    let lab = no_gpu();
    let noisy = |shift: i64| periodic("v", 400, move |job| 1_000 + shift + job / 40 * 7 % 10 * 60);
    record(&lab, "one", vec![noisy(50).victim(noisy(0))]);
    let (_, headline, _) = report(&lab, "one");
    assert!(
        headline.contains("1.04 times") && headline.contains("cannot be told from noise"),
        "{headline}"
    );

    let points = [0, 50].map(|shift| (json!({ "seed": shift }), vec![vec![noisy(shift)]]));
    record_sweep(&lab, "sweep", points.into());
    assert!(report(&lab, "sweep").1.ends_with("That difference cannot be told from noise."));
}

#[test]
fn every_point_that_fails_an_expectation_is_counted_and_marked() {
    let lab = no_gpu();
    let point =
        |seed: i64| (json!({ "seed": seed }), vec![vec![periodic("v", 100, |_| 100 * seed)]]);
    let folder = record_sweep(&lab, "run", (1..=12).map(point).collect());
    expect(&folder, "v.response_ns.p50", None, Some(300e3), None);
    let (text, headline, summary) = report(&lab, "run");
    assert_eq!(summary["expectations"][0]["failed_points"], json!([3, 4, 5, 6, 7, 8, 9, 10, 11]));
    assert!(
        text.contains("It fails at 9 of its 12 points.")
            && headline.contains("fails at 9 of 12 points")
    );
    let rows = |mark| text.lines().filter(|line| line.ends_with(mark)).count();
    assert_eq!([rows(" FAILED"), rows(" met")], [9, 3], "{text}");
    let page = fs::read_to_string(lab.path("run/report.html")).unwrap();
    assert_eq!(page.matches(">FAILED<").count(), 9);
}

#[test]
fn a_value_that_passes_its_limit_by_little_is_written_with_enough_digits() {
    let lab = no_gpu();
    let folder = record(&lab, "run", vec![periodic("v", 100, |_| 1_002)]);
    expect(&folder, "v.response_ns.max", None, Some(1e6), None);
    expect(&folder, "v.jobs_per_s", Some(100.02), None, None);
    let (text, ..) = report(&lab, "run");
    assert!(text.contains("is 1.002 ms; expected at most 1.000 ms"), "{text}");
    assert!(text.contains("is 100; expected at least 100.02"), "{text}");
}

#[test]
fn a_program_that_never_exits_has_no_job_figures() {
    let experiment = "device = 'cpu'
        duration = '100ms'
        repeat = 2
        task = [{ name = 'server', kind = 'command', argv = ['sleep', '99'] }]";
    let run = Lab::new().run(experiment, "");
    let summary = run.summary();
    assert!(summary["points"][0]["tasks"]["server"].get("jobs").is_none(), "{summary}");
    assert!(!run.stdout.contains("jobs/s") && summary["warnings"] == json!([]), "{}", run.stdout);
}

#[test]
fn a_contender_that_ends_the_trial_covers_its_victim() {
    let experiment = "device = 'cpu'
        task = [{ name = 'v', kind = 'spin', time = '100us', period = '1ms', victim = true },
                { name = 'h', kind = 'spin', time = '5ms', jobs = 1 }]
        repeat = 10";
    let warnings = Lab::new().run(experiment, "").summary()["warnings"].to_string();
    assert!(!warnings.contains("uncovered"), "{warnings}");
}
