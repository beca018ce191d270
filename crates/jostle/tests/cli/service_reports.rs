//! What Jostle says of requests, lines of progress, copies and ways of sharing, from synthetic records.

use std::fs;

use analysis::trace::{SpanKind, TaskRecords, Trace};
use model::rows::{JobRow, failure};
use model::run::Run;
use model::{HostTime, Nanos};
use serde_json::{Value, json};

use crate::made::{
    Made, back_to_back, periodic, program, progress, record, record_sweep, requests,
};
use crate::no_gpu;
use crate::verdicts::report;

/// Microseconds between requests, at 100 a second.
const GAP: i64 = 10_000;

fn steady(reply: impl Fn(i64) -> (i64, Option<u32>)) -> Made {
    requests("requests", (0..).map(|job| job * GAP), reply)
}

fn served(requests: Made) -> Vec<Made> {
    vec![program("server"), requests]
}

/// A line for 10 jobs every `gap`, from half a second in until `until`.
fn training(gap: usize, until: i64) -> Made {
    progress("train", (500_000..=until).step_by(gap), 10)
}

fn metrics_of(name: &str, tasks: Vec<Made>) -> (String, Value) {
    let lab = no_gpu();
    record(&lab, "run", tasks);
    let (text, _, summary) = report(&lab, "run");
    (text, summary["points"][0]["tasks"][name].clone())
}

/// Each of `lines` is in `text`, however its words are spaced.
#[track_caller]
fn assert_shows(text: &str, lines: &[&str]) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    lines.iter().for_each(|line| assert!(words.contains(line), "no `{line}` in\n{text}"));
}

#[test]
fn a_failed_request_is_a_miss_and_never_a_fast_job() {
    let reply = |job| match job % 50 {
        0 => (100, Some(failure::REFUSED)),
        1 | 2 => (200, Some(503)),
        _ => (5_000 + job, None),
    };
    let (text, task) = metrics_of("requests", served(steady(reply)));
    let counts = ["jobs", "failed_jobs", "deadline_misses", "longest_miss_run"];
    assert_eq!(counts.map(|key| task[key].as_u64().unwrap()), [1_000, 60, 60, 3]);
    assert_eq!(task["failures"], json!({ "no connection": 20, "status 503": 40 }));
    assert_eq!(task["jobs_per_s"], 94.0);
    for (times, least) in [("response_ns", 5_003_000), ("first_byte_ns", 1_000_000)] {
        assert_eq!(task[times]["min"], least);
        assert_eq!(task[times]["lower_bound"], json!(["p99", "p999", "max", "mean"]));
    }
    assert_shows(
        &text,
        &[
            "60 of the 1000 jobs of requests failed: 40 with status 503, 20 with no connection.",
            "task failed first byte p50 p99 max requests 60 1.00 ms >=",
        ],
    );

    let (_, dead) = metrics_of("requests", served(steady(|_| (100, Some(failure::REFUSED)))));
    assert_eq!((&dead["jobs_per_s"], &dead["miss_ratio"]), (&json!(0.0), &json!(1.0)));
    assert!(dead["response_ns"]["p50"].as_f64() > Some(4e9), "{dead}");
}

#[test]
fn one_failure_ranks_a_point_last_and_fails_a_comparison() {
    let lab = no_gpu();
    let slow = served(steady(|_| (600_000, None)));
    let failing = served(steady(|job| (5_000, (job == 999).then_some(500))));
    let points = [("timeslice", &slow), ("mps", &failing)];
    let points = points.map(|(mode, tasks)| (json!({ "sharing": mode }), vec![tasks.clone()]));
    record_sweep(&lab, "sweep", points.into());
    assert_shows(
        &report(&lab, "sweep").0,
        &[
            "requests fared best where sharing = \"timeslice\"",
            "and 1 of 1000 jobs failed",
            "requests p99 missed failed",
        ],
    );

    record(&lab, "slow", slow);
    record(&lab, "failing", failing);
    assert!(report(&lab, "failing").1.starts_with("1 of the 1000 jobs of requests failed"));
    let text = lab.call("jostle compare slow failing --threshold 5%").expect(3).stdout;
    assert_shows(
        &text,
        &["B had failed jobs", "requests.failure_ratio", "requests.first_byte_ns.p50"],
    );
}

/// Uniform numbers above 0 and at most 1.
fn random(seed: u64) -> impl Iterator<Item = f64> {
    let next = |&own: &u64| Some(own.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(seed), next)
        .skip(3)
        .map(|own| ((own >> 40) + 1) as f64 / 16_777_216.0)
}

#[test]
fn many_requests_in_flight_are_healthy_and_a_growing_queue_is_not() {
    let lab = no_gpu();
    let verdict = |name: String, requests| {
        let folder = record(&lab, &name, served(requests));
        let summary = analysis::summarise(&folder.load::<Run>().unwrap(), &folder).unwrap();
        let jobs = summary.points[0].pooled.tasks["requests"].jobs.clone().unwrap();
        assert!(jobs.held_up_jobs == 0 && jobs.unfinished_jobs > Some(3));
        (jobs.starved, jobs.overloaded)
    };
    for seed in 0..20 {
        // Poisson arrivals, 32 a second.
        let times = random(seed).scan(0, |time, draw| {
            *time -= (draw.ln() * 31_250.0) as i64;
            Some(*time)
        });
        let times = Vec::from_iter(times.take(500));
        let noise = Vec::from_iter(random(seed + 100).take(500));
        let healthy = |job: i64| (500_000 + (noise[job as usize] * 400_000.0) as i64, None);
        let healthy = requests("requests", times.clone(), healthy);
        assert_eq!(verdict(format!("healthy-{seed}"), healthy), (false, false), "{seed}");
        // The server starts only 20 a second.
        let behind = |job: i64| (400_000 + (job * 50_000 - times[job as usize]).max(0), None);
        let behind = requests("requests", times.clone(), behind);
        assert_eq!(verdict(format!("behind-{seed}"), behind), (true, true), "{seed}");
    }
    let slightly = steady(|job| (50_000 + job * GAP / 50, None));
    assert_eq!(verdict("slightly".into(), slightly), (true, true));
}

#[test]
fn overlapping_jobs_are_counted_drawn_and_exported_in_the_order_of_their_releases() {
    let lab = no_gpu();
    // Jobs 10 to 14 miss, and complete far apart. Job 100 spans the lull that follows it.
    let releases = (0..).map(|job| job * GAP + if job > 100 { 6_000_000 } else { 0 });
    let reply = |job| match job {
        10..=14 => (600_000 + job % 5 * 30_000, None),
        100 | 390 | 395 => (if job == 100 { 6_500_000 } else { 20_000_000 }, None),
        200 => (100, Some(503)),
        _ => (5_000, None),
    };
    let mut made = requests("requests", releases, reply);
    // The last row stands for jobs 400 to 409, which were never issued.
    let end = HostTime(10_000_000_000);
    made.jobs.push(JobRow { done: end, ..JobRow::released(409, end - Nanos(1)) });
    let victim = training(100_000, 10_000_000).victim(training(100_000, 10_000_000));
    let folder = record(&lab, "run", vec![made, victim]);
    let (text, _, summary) = report(&lab, "run");
    let task = &summary["points"][0]["tasks"]["requests"];
    let counts = ["jobs", "unfinished_jobs", "deadline_misses", "longest_miss_run"];
    assert_eq!(counts.map(|key| task[key].as_u64().unwrap()), [410, 12, 7, 5]);
    assert!(!text.contains("`requests` ran for only"), "{text}");

    let run = folder.load::<Run>().unwrap();
    let trace = Trace::read(&TaskRecords::all(&folder, 0, &run.trials[0]).unwrap(), 1_000).unwrap();
    let lane = |kind| &trace.lanes.iter().find(|lane| lane.evidence == kind).unwrap().whole;
    let (responses, in_flight) = (lane(SpanKind::Response), lane(SpanKind::InFlight));
    assert!(responses.len() == 400 && responses.is_sorted_by_key(|own| own.span.0));
    assert!(in_flight.iter().any(|own| own.span == (Nanos::secs(1), Nanos::millis(7_500))));
    assert!(trace.worst.iter().all(|job| job.task == 0), "progress has no slowest jobs");

    lab.call("jostle export run --perfetto trace").expect(0);
    let exported = fs::read(lab.path("trace")).unwrap();
    let slices = |name: &str| String::from_utf8_lossy(&exported).matches(name).count();
    // The program printed 96 lines beside the requests, and as many in its solo run.
    assert_eq!(["failed job", "missed job", "line of progress"].map(slices), [1, 6, 2 * 96]);

    let csv = lab.call("jostle export run --csv - --table jobs").expect(0).stdout;
    let lines = Vec::from_iter(csv.lines());
    assert!(
        lines[0]
            .ends_with("response_ns,finished,scheduled,held_up,cycles,work,first_byte_ns,failure")
    );
    assert!(
        lines[11].contains(",requests,10,")
            && lines[11].ends_with(",600000000,true,true,false,,,1000000,")
    );
    assert!(lines[201].ends_with(",,true,true,false,,,,status 503"), "{}", lines[201]);
}

#[test]
fn progress_is_counted_from_the_first_line_and_a_silence_never_flatters_it() {
    let alone = || training(100_000, 9_950_000);
    let (text, task) = metrics_of("train", vec![training(250_000, 9_950_000).victim(alone())]);
    assert_eq!((&task["jobs"], &task["jobs_per_s"]), (&json!(370), &json!(40.0)));
    assert!(task.get("response_ns").is_none() && task.get("starved").is_none());
    assert_eq!(task["slowdown"], json!({ "throughput": 2.5 }));
    assert_shows(&text, &["train got 40.0% of the throughput that it has alone."]);
    let (_, same) = metrics_of("train", vec![alone().victim(alone())]);
    assert_eq!(same["slowdown"]["within_noise"], json!(["throughput"]));

    let (text, stalled) = metrics_of("train", vec![training(100_000, 2_400_000)]);
    assert_eq!((&stalled["jobs_per_s"], &stalled["starved"]), (&json!(20.0), &json!(true)));
    assert_shows(&text, &["train stopped printing progress"]);
    let late = progress("train", (8_000_000..=10_000_000).step_by(100_000), 10);
    assert_shows(&metrics_of("train", vec![late]).0, &["span only 20% of its time"]);
    for until in [0, 500_000] {
        let (text, task) = metrics_of("train", vec![training(100_000, until).victim(alone())]);
        assert!(task.get("jobs_per_s").is_none() && task["starved"] == true, "{task}");
        assert_shows(&text, &["train printed fewer than two lines of progress"]);
    }
}

#[test]
fn copies_are_pooled_and_their_throughput_is_summed() {
    let lab = no_gpu();
    let point = |count: usize| {
        let mut tasks = periodic("tick", 400, |_| 100).copies(2);
        tasks[1].jobs = periodic("tick", 400, |_| 300).jobs;
        tasks.extend(back_to_back("batch", 1_000).victim(back_to_back("batch", 500)).copies(count));
        (json!({ "batch.count": count }), vec![tasks])
    };
    record_sweep(&lab, "run", vec![point(1), point(3)]);
    let (text, _, summary) = report(&lab, "run");
    let [tick, batch] = ["tick", "batch"].map(|name| &summary["points"][1]["groups"][name]);
    assert_eq!(
        ["count", "min", "max"].map(|key| &tick["response_ns"][key]),
        [800, 100_000, 300_000]
    );
    assert_eq!([&batch["jobs_per_s"], &batch["slowdown"]["throughput"]], [3_000.0, 2.0]);
    assert_shows(
        &text,
        &[
            "batch (3 copies) 3000",
            "batch.count tick p99 missed batch throughput kept",
            "3 300 us 0 of 800 3000 jobs/s 50.0%",
        ],
    );
    lab.call("jostle report run --figures paper").expect(0);
    let plotted = fs::read_to_string(lab.path("paper/sweep-lines-0.csv")).unwrap();
    assert!(
        plotted.contains("batch (all copies) throughput") && plotted.contains("3,3000"),
        "{plotted}"
    );
}

#[test]
fn a_point_with_no_other_task_is_the_baseline_and_no_rival() {
    let lab = no_gpu();
    let service = |took: i64| periodic("service", 400, move |_| took).on_gpu(None);
    let train = |took| back_to_back("train", took).on_gpu(None);
    let variants = [
        ("service alone", vec![service(1_000)]),
        ("train alone", vec![train(10_000)]),
        ("timeslice", vec![service(4_100), train(12_500)]),
        ("green", vec![service(1_500), train(20_000)]),
        ("larger", vec![service(2_000), train(40_000)]),
    ];
    let points = variants.map(|(name, tasks)| (json!({ "variant": name }), vec![tasks]));
    let folder = record_sweep(&lab, "run", points.into());
    let mut run = folder.load::<Run>().unwrap();
    for (point, size) in run.experiment.points.iter_mut().zip([1, 1, 1, 1, 2]) {
        point.settings.insert("train.size".into(), json!(size));
    }
    run.experiment.points[3].settings.insert("sharing".into(), json!("green"));
    folder.save(&run).unwrap();
    assert_shows(
        &report(&lab, "run").0,
        &[
            "variant service p99 missed train throughput kept",
            "timeslice 4.10 ms 399 of 399 80.0 jobs/s 80.0%",
            "green 1.50 ms 0 of 400 50.0 jobs/s 50.0%",
            "larger 2.00 ms 0 of 400 25.0 jobs/s -",
            "kept: the throughput of train as a share of that alone on the whole GPU, where variant = \"train alone\".",
            "service fared best where variant = \"green\", with a response p99 of 1.50 ms, while train kept 50.0% of its throughput (100 jobs/s",
            "With no other task, where variant = \"service alone\", it had a response p99 of 1.00 ms.",
        ],
    );
}

#[test]
fn a_served_victim_and_a_training_victim_each_name_their_baseline() {
    let lab = no_gpu();
    let point = |sharing: &str, sms: Option<u32>, took: i64, gaps: [usize; 2]| {
        let [beside, alone] =
            gaps.map(|gap| training(gap, 9_990_000).on_gpu(sms.map(|sms| 132 - sms)));
        let requests = steady(move |_| (took, None)).victim(steady(|_| (200_000, None)));
        let tasks = vec![program("server").on_gpu(sms), requests, beside.victim(alone)];
        (json!({ "sharing": sharing }), vec![tasks])
    };
    let green = point("green", Some(32), 300_000, [125_000, 125_000]);
    record_sweep(
        &lab,
        "both",
        vec![point("timeslice", None, 600_000, [200_000, 100_000]), green.clone()],
    );
    let text = report(&lab, "both").0;
    assert_shows(
        &text,
        &[
            "requests took 3.00 times as long beside train as with its server alone on the whole GPU",
            "requests took 1.50 times as long beside train as with its server alone on the server's 32 SMs",
            "timeslice 600 ms 950 of 950 50.0 jobs/s 50.0%",
            "green 300 ms 0 of 971 80.0 jobs/s 80.0%",
            "while train kept 80.0% of its throughput (100 jobs/s alone on the whole GPU)",
        ],
    );

    record_sweep(
        &lab,
        "parts",
        vec![green, point("green ", Some(64), 250_000, [250_000, 200_000])],
    );
    assert_shows(
        &report(&lab, "parts").0,
        &[
            "80.0 jobs/s 100.0% [1]",
            "40.0 jobs/s 80.0% [2]",
            "kept [2]: the throughput of train as a share of that alone on its 68 SMs.",
        ],
    );
}

#[test]
fn a_wide_table_across_a_sweep_goes_on_in_another() {
    let lab = no_gpu();
    let tasks =
        Vec::from_iter((0..6).map(|task| periodic(&format!("control {task}"), 10, |_| 100)));
    record_sweep(
        &lab,
        "run",
        [0, 1].map(|seed| (json!({ "seed": seed }), vec![tasks.clone()])).into(),
    );
    let text = report(&lab, "run").0;
    let headers = Vec::from_iter(text.lines().filter(|line| line.starts_with("  seed ")));
    assert!(headers.len() == 2 && headers.iter().all(|line| line.len() <= 100), "{text}");
    assert_eq!(headers.concat().matches("missed").count(), 6);
}
