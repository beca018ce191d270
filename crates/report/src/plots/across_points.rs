//! Which plots a run's sweep gets, and of which metrics.

use analysis::Statistic::{P50, P99};
use analysis::metrics::{GAP, Metric, RESPONSE, SWITCH, throughput_of};
use analysis::{Distribution, Estimate, PointSummary, TaskSummary};
use itertools::Itertools;

use super::MOST_CHARTS;
use super::sweep::{Curve, Sweep};
use super::tasks::{by_importance, omitted_tasks_note, response};
use crate::chart::Chart;
use crate::recorded::recorded;

fn curve(label: String, metric: Metric, values: impl Iterator<Item = Option<Estimate>>) -> Curve {
    let values = values.map(|estimate| Some((estimate?.value, estimate?.into())));
    Curve { label, metric, values: values.collect() }
}

/// The metric of a task's throughput, if it runs back to back.
fn throughput(task: &TaskSummary) -> Option<Metric> {
    Some(throughput_of(task))
        .filter(|metric| task.is_back_to_back() && metric.of_task(task).is_some())
}

fn start_delay(task: &TaskSummary) -> Option<&Distribution> {
    task.jobs.as_ref()?.scheduled_start_delay()
}

fn first_byte(task: &TaskSummary) -> Option<&Distribution> {
    task.jobs.as_ref()?.first_byte_ns.as_ref()
}

/// One task of the file across the sweep.
struct SweptTask<'a> {
    /// The task at the point where it matters most, which decides its plots.
    example: &'a TaskSummary,
    /// The task at each point, with its copies pooled.
    at_points: Vec<Option<&'a TaskSummary>>,
}

impl<'a> SweptTask<'a> {
    fn new(example: &'a TaskSummary, points: &'a [PointSummary]) -> Self {
        let at_points = points.iter().map(|point| point.pooled.task_or_group(&example.group));
        Self { example, at_points: at_points.collect() }
    }

    /// Its name on an axis.
    fn label(&self) -> String {
        let has_copies = self.at_points.iter().flatten().any(|task| task.copies > Some(1));
        format!("{}{}", self.example.group, if has_copies { " (all copies)" } else { "" })
    }

    /// `metric`, at the points where the task is as `applies` asks.
    fn curve(&self, metric: Metric, applies: impl Fn(&TaskSummary) -> bool) -> Curve {
        let values =
            self.at_points.iter().map(|task| recorded(metric, task.filter(|task| applies(task))?));
        curve(format!("{} {}", self.label(), metric.words()), metric, values)
    }

    fn latency(&self) -> Curve {
        let metric = if self.example.jobs.is_some() { RESPONSE.at(P99) } else { GAP.at(P50) };
        self.curve(metric, |_| true)
    }

    fn throughput(&self) -> Option<Curve> {
        let measured = self.at_points.iter().flatten().filter(|_| self.example.is_back_to_back());
        let metric =
            [&self.example].into_iter().chain(measured).find_map(|task| throughput(task))?;
        Some(self.curve(metric, |task| throughput(task) == Some(metric)))
    }

    fn boxes(
        &self,
        sweep: &Sweep,
        number: usize,
        what: &str,
        times: fn(&TaskSummary) -> Option<&Distribution>,
    ) -> Option<Chart> {
        let contended = self.at_points.iter().map(|&task| times(task?)).collect();
        let alone = self.at_points.iter().map(|&task| times(task?.alone.as_deref()?)).collect();
        let label = format!("{} {what}", self.label());
        sweep.boxes(number, &label, [("contended", contended), ("alone", alone)])
    }
}

/// The response of the task whose latency matters most, against a contender's throughput.
fn trade_off(sweep: &Sweep, tasks: &[SweptTask]) -> Option<Chart> {
    let candidates = tasks.iter().filter(|task| task.example.interest().matters());
    let subject = candidates.min_by_key(|task| !task.example.interest().scheduled)?;
    // A victim that runs back to back may be the contender.
    let others = tasks.iter().filter(|task| task.example.group != subject.example.group);
    let throughput =
        others.sorted_by_key(|task| task.example.victim).find_map(SweptTask::throughput)?;
    sweep.trade_off(&subject.curve(RESPONSE.at(P99), |_| true), &throughput)
}

pub(crate) fn all(points: &[PointSummary]) -> Vec<Chart> {
    let params = points.iter().map(|point| &point.params).collect();
    let Some(sweep) = Sweep::new("sweep".into(), params) else { return Vec::new() };
    let examples =
        by_importance(points.iter().flat_map(|point| point.pooled.by_group())).collect_vec();
    let tasks =
        examples.iter().take(MOST_CHARTS).map(|task| SweptTask::new(task, points)).collect_vec();

    let mut of_tasks = Vec::new();
    for (number, task) in tasks.iter().enumerate() {
        let curve = task.throughput().unwrap_or_else(|| task.latency());
        of_tasks.extend(sweep.lines_and_heat(number, &curve));
        if task.example.interest().matters() {
            of_tasks.extend(task.boxes(&sweep, number, "response", response));
            of_tasks.extend(task.boxes(&sweep, MOST_CHARTS + number, "start delay", start_delay));
            of_tasks.extend(task.boxes(&sweep, 2 * MOST_CHARTS + number, "first byte", first_byte));
        }
    }
    let omitted = omitted_tasks_note(examples.into_iter());
    let switch = SWITCH.at(P50);
    let switches =
        curve(switch.words(), switch, points.iter().map(|point| switch.of_point(&point.pooled)));
    trade_off(&sweep, &tasks)
        .into_iter()
        .chain(of_tasks.into_iter().map(|chart| chart.with_caption(&omitted)))
        .chain(sweep.lines_and_heat(MOST_CHARTS, &switches))
        .collect()
}
