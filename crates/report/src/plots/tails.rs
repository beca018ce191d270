//! Plots of the tail of a distribution of times.

use analysis::{Distribution, PointSummary, Statistic, TaskSummary};
use itertools::Itertools;

use super::tasks::{by_importance, omitted_tasks_note, response};
use super::{MOST_CHARTS, ns};
use crate::chart::{Axis, Chart, Marks, Quantity, Series};
use crate::findings;

/// How often each time was reached, on log axes. The first of `sides` is solid.
pub(super) fn tails(
    id: String,
    title: String,
    what: &str,
    variants: &[(&str, Option<&Distribution>)],
) -> Option<Chart> {
    let steps = |(style, &(name, times)): (usize, &(&str, Option<&Distribution>))| {
        let mut points = times?.tail.iter().map(|&(time, share)| (ns(time), share)).collect_vec();
        // As steps, since nothing is known between two samples.
        points = points
            .iter()
            .tuple_windows()
            .flat_map(|(a, b)| [*a, (a.0, b.1)])
            .chain(points.last().copied())
            .collect();
        let worst = points.last().copied().into_iter().collect();
        Some([
            Series::new(name, style, Marks::Line(points)),
            Series::new("", style, Marks::Dots(worst)),
        ])
    };
    let series = variants.iter().enumerate().filter_map(steps).flatten().collect();
    let axes = (Axis::log(what, Quantity::Time), Axis::log_share("share at least this long"));
    let bounded = variants
        .iter()
        .filter_map(|(_, times)| *times)
        .any(|times| times.lower_bound.contains(&Statistic::Max));
    let caption = format!(
        "The marker is the worst case.{}",
        if bounded { " Some were unfinished or failed, so the tail is a lower bound." } else { "" }
    );
    Chart::new(id, title, axes.0, axes.1, series).map(|chart| chart.with_caption(caption))
}

pub(crate) fn response_tails(number: usize, point: &PointSummary) -> Vec<Chart> {
    let has_tail = |task: &TaskSummary| {
        response(task).is_some_and(|times| times.count > 1) && task.interest().matters()
    };
    let tasks = by_importance(point.pooled.by_group()).filter(|task| has_tail(task)).collect_vec();
    let omitted = omitted_tasks_note(tasks.iter().copied());
    let chart = |(index, task): (usize, &TaskSummary)| {
        let is_by_itself = point.pooled.has_only(task) && task.copies.unwrap_or(1) == 1;
        let label = if is_by_itself { "by itself" } else { "contended" };
        let variants =
            [(label, response(task)), ("alone", task.alone.as_deref().and_then(response))];
        let chart = tails(
            format!("point-{number}-tail-{index}"),
            format!("Response times of {}", findings::group_label(task)),
            "response time",
            &variants,
        )?;
        let deadline = task
            .jobs
            .as_ref()?
            .deadline_ns
            .map(|deadline| (ns(deadline), format!("deadline {deadline}")));
        Some(Chart { rules: deadline.into_iter().collect(), ..chart }.with_caption(&omitted))
    };
    tasks.into_iter().take(MOST_CHARTS).enumerate().filter_map(chart).collect()
}
