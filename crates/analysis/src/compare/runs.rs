//! Comparing two runs.

use anyhow::Result;
use itertools::Itertools;
use model::run::{Point, Run};
use records::RunFolder;

use super::change::{Change, Comparison, MISSING};
use super::differences;
use super::places::{self, Place};
use crate::Statistic::{P50, P99};
use crate::metrics::{
    FAILURE_RATIO, FIRST_BYTE, GAP, MISS_RATIO, Metric, RESPONSE, RUNNING_SHARE, START_DELAY,
    SWITCH, throughput_of,
};
use crate::noise::{Contrast, RISK};
use crate::{Estimate, PointSummary, Summary, TaskSummary};

/// One metric of a task or point, as each side has it.
struct MetricPair {
    name: String,
    metric: Metric,
    sides: [Option<Estimate>; 2],
    /// What B lacks of the task or point.
    lack: Option<&'static str>,
}

/// The metrics by which a task is compared. While both sides keep up with their schedules, throughput
/// is only the schedule's.
fn metrics_of(task: &TaskSummary, either_fell_short: bool) -> Vec<Metric> {
    let Some(jobs) = &task.jobs else { return vec![RUNNING_SHARE, GAP.at(P50)] };
    let mut metrics = vec![RESPONSE.at(P50), RESPONSE.at(P99)];
    metrics.extend(jobs.scheduled.then_some(START_DELAY.at(P50)));
    metrics.extend([FIRST_BYTE.at(P50), FIRST_BYTE.at(P99), MISS_RATIO, FAILURE_RATIO]);
    metrics.extend((!jobs.scheduled || either_fell_short).then(|| throughput_of(task)));
    metrics
}

/// `subject` stands before each metric's name. `cut` is what B lacks of the whole point.
fn task_pairs(
    subject: &str,
    sides @ [a, b]: [Option<&TaskSummary>; 2],
    cut: Option<&'static str>,
) -> Vec<MetricPair> {
    let either_fell_short =
        sides.into_iter().flatten().any(|task| task.is_starved() || task.has_failed_jobs());
    let mut metrics = Vec::new();
    for metric in sides.into_iter().flatten().flat_map(|task| metrics_of(task, either_fell_short)) {
        metrics.extend((!metrics.contains(&metric)).then_some(metric));
    }
    let did_nothing = |task: &TaskSummary| match &task.jobs {
        Some(jobs) => jobs.jobs == 0,
        None => task.turns.is_none(),
    };
    let lack = match b {
        Some(b) if !b.has_all_records => Some("B's records are missing"),
        Some(_) if cut.is_some() => cut,
        Some(b) if b.has_failed_jobs() && a.is_some_and(|a| !a.has_failed_jobs()) => {
            Some("B had failed jobs")
        }
        Some(b) if b.is_starved() && a.is_some_and(|a| !a.is_starved()) => Some("B was starved"),
        Some(b) if !did_nothing(b) => None,
        _ => Some(MISSING),
    };
    let pair = |metric: Metric| {
        let name = if metric == MISS_RATIO { "missed".into() } else { metric.to_string() };
        let sides = sides.map(|task| metric.of_task(task?));
        MetricPair { name: format!("{subject}{name}"), metric, sides, lack }
    };
    metrics.into_iter().map(pair).collect()
}

fn point_pairs(sides: [Option<&PointSummary>; 2]) -> Vec<MetricPair> {
    let cut = match sides[1].filter(|b| !b.pooled.tasks.is_empty()) {
        Some(b) => (!b.complete).then_some("B was cut short"),
        None => Some(MISSING),
    };
    let mut pairs = Vec::new();
    for name in sides.iter().flatten().flat_map(|point| point.pooled.tasks.keys()).unique() {
        let tasks = sides.map(|point| point?.pooled.tasks.get(name));
        pairs.extend(task_pairs(&format!("{name}."), tasks, cut));
        let alone = tasks.map(|task| task?.alone.as_deref());
        pairs.extend(task_pairs(&format!("{name}.alone."), alone, cut));
    }
    let metric = SWITCH.at(P50);
    let switches = sides.map(|point| metric.of_point(&point?.pooled));
    pairs.push(MetricPair { name: metric.to_string(), metric, sides: switches, lack: cut });
    pairs.retain(|pair| pair.sides.iter().any(Option::is_some));
    pairs
}

fn places<'a>(run: &'a Run, summary: &'a Summary) -> Vec<Place<'a, (&'a Point, &'a PointSummary)>> {
    let points = run.experiment.points.iter().zip(&summary.points);
    points
        .map(|measured @ (point, _)| Place {
            prefix: None,
            params: &point.params,
            suffixes: vec![],
            measured,
        })
        .collect()
}

pub fn runs(sides: [(&Run, &RunFolder); 2], tolerance: f64) -> Result<Comparison> {
    let [a, b] = sides.map(|(run, folder)| crate::summarise(run, folder));
    let (a, b) = (a?, b?);
    let runs = sides.map(|(run, _)| run);
    let points = places::pair([places(runs[0], &a), places(runs[1], &b)]);
    let matches = points.iter().filter_map(|&(_, [a, b])| Some([a?.0, b?.0]));
    let mut differences = differences::of_machines(runs.map(|run| (&run.header, &run.devices)));
    differences.extend(differences::of_settings(matches));

    let points = points
        .into_iter()
        .map(|(place, sides)| (place, point_pairs(sides.map(|side| Some(side?.1)))))
        .collect_vec();
    // So that all the intervals hold together 19 times in 20.
    let risk = RISK / points.iter().map(|(_, pairs)| pairs.len()).sum::<usize>() as f64;
    let changes = points.iter().flat_map(|(place, pairs)| {
        pairs.iter().map(|&MetricPair { ref name, metric, sides, lack }| {
            let contrast = |a, b| Contrast::new(metric, a, b, risk);
            Change::new((place, name, metric.unit), sides, contrast, tolerance).lacking(lack)
        })
    });
    Ok(Comparison { differences, changes: changes.collect() })
}
