//! Plots of one trial over time.

use analysis::trace::{Group, Lane, Span, SpanKind, TaskRecords, Trace, length, pages_arrived};
use anyhow::Result;
use itertools::Itertools;
use model::Nanos;
use model::rows::JobRow;
use model::run::Recording;

use super::{ns, omission_note};
use crate::chart::{Axis, COLOURS, Chart, Marks, Point, Quantity, Series};

const MOST_LANES: usize = 20;
const PAGE: f64 = 4096.0;

/// What a lane's bars stand for: in a word or two, and in full.
pub(crate) fn bar_meaning(evidence: SpanKind) -> (&'static str, &'static str) {
    match evidence {
        SpanKind::Running => ("running", "it held the device, without a break"),
        SpanKind::Copying => ("copying", "its pages were arriving"),
        SpanKind::OnDevice => {
            ("on device", "from its first instruction to its last, preemption included")
        }
        SpanKind::InFlight => {
            ("in flight", "from its issue until the host saw it end, waiting included")
        }
        SpanKind::Response => ("response", "from a job's release until the host saw it end"),
        SpanKind::Progress => ("progress", "from one of its lines of progress to the next"),
    }
}

pub(crate) fn bar_meanings<'a>(lanes: impl Iterator<Item = &'a Lane>) -> String {
    lanes
        .map(|lane| bar_meaning(lane.evidence))
        .unique()
        .map(|(word, full)| format!("\"{word}\": {full}"))
        .join("; ")
        + "."
}

pub(super) fn time_axis(window: Span) -> Axis {
    Axis::between("time", Quantity::Time, 0.0, ns(length(window)))
}

pub(super) fn bar((from, to): Span, window: Span, row: f64, height: f64) -> [Point; 2] {
    let across = |time| ns(Nanos::clamp(time, window.0, window.1) - window.0);
    [(across(from), row + height / 2.0), (across(to), row - height / 2.0)]
}

/// What the close-up is around, unless it is the whole trial.
pub(crate) fn focus(trace: &Trace, tasks: &[TaskRecords]) -> Option<String> {
    let focus = trace.focus.filter(|_| trace.close_up != trace.whole)?;
    let what = if focus.is_job { "slowest job" } else { "longest gap" };
    Some(format!("the {what} of {}", tasks[focus.task].task.name))
}

pub(super) fn window_note(trace: &Trace, tasks: &[TaskRecords]) -> String {
    focus(trace, tasks).map_or("The whole trial.".into(), |focus| {
        format!("Around {focus}, from {:#} into the trial.", trace.close_up.0)
    })
}

pub(crate) fn timeline(id: String, trace: &Trace, tasks: &[TaskRecords]) -> Option<Chart> {
    let in_focus = trace.focus.map(|focus| focus.task);
    let lanes = trace
        .lanes
        .iter()
        .sorted_by_key(|lane| Some(lane.task) != in_focus)
        .take(MOST_LANES)
        .sorted_by_key(|lane| lane.task)
        .collect_vec();
    let mut series = Vec::new();
    for (row, lane) in lanes.iter().rev().enumerate() {
        let height = if lane.evidence == SpanKind::Response { 0.3 } else { 0.7 };
        let bars = |spans: Vec<Span>, faint| {
            let corners = spans
                .into_iter()
                .map(|span| bar(span, trace.close_up, row as f64, height))
                .collect();
            Series::new("", lane.task, Marks::Bars { corners, faint })
        };
        let halves = |group: &Group| [(group.span.0, group.gap.0), (group.gap.1, group.span.1)];
        series.push(bars(
            lane.close.iter().filter(|group| group.count > 1).flat_map(halves).collect(),
            true,
        ));
        series.push(bars(lane.close.iter().map(|group| group.longest).collect(), false));
    }
    let names = lanes
        .iter()
        .rev()
        .map(|lane| format!("{} {}", tasks[lane.task].task.name, bar_meaning(lane.evidence).0));
    let omitted = omission_note(lanes.len(), trace.lanes.len(), "lanes are drawn");
    let chart = Chart::new(
        id,
        "Who was at work when",
        time_axis(trace.close_up),
        Axis::names("", names.collect()),
        series,
    )?;
    let chart = Chart { aspect: (0.07 * lanes.len() as f64).min(0.7), ..chart };
    Some(
        chart
            .with_caption(window_note(trace, tasks))
            .with_caption(omitted)
            .with_caption(bar_meanings(lanes.into_iter())),
    )
}

/// The length of each of the monitors' gaps, which a timeline is too coarse to show.
pub(crate) fn gaps(id: String, trace: &Trace, tasks: &[TaskRecords]) -> Option<Chart> {
    const MOST_DOTS: usize = 500;
    let monitors = trace.lanes.iter().filter(|lane| {
        lane.evidence == SpanKind::Running && tasks[lane.task].task.records == Recording::Turns
    });
    let series = monitors.clone().take(COLOURS.len()).enumerate().map(|(style, lane)| {
        let between = lane.whole.iter().tuple_windows().map(|(a, b)| (a.span.1, b.span.0));
        let within = lane.whole.iter().filter(|group| group.count > 1).map(|group| group.gap);
        let mut all = between.chain(within).sorted().collect_vec();
        // As in the summary, one that the end cut short counts only if it is the longest.
        let TaskRecords { task, trial, .. } = tasks[lane.task];
        let end = task.outcome.map(|outcome| outcome.ended - trial.start);
        let most = all.iter().copied().map(length).max();
        all.retain(|&gap| end.is_none_or(|end| gap.1 <= end) || Some(length(gap)) == most);
        let stretches = all.chunks(all.len().div_ceil(MOST_DOTS).max(1));
        let longest = stretches.filter_map(|gaps| gaps.iter().max_by_key(|&&gap| length(gap)));
        Series::new(
            &tasks[lane.task].task.name,
            style,
            Marks::Dots(longest.map(|&gap| (ns(gap.0), ns(length(gap)))).collect()),
        )
    });
    let series = series.collect_vec();
    let omitted = omission_note(series.len(), monitors.count(), "monitors are drawn");
    let chart = Chart::new(
        id,
        "Gaps over time",
        time_axis(trace.whole),
        Axis::linear("gap", Quantity::Time),
        series,
    )?;
    Some(
        Chart { aspect: 0.4, ..chart }
            .with_caption(format!("Of over {MOST_DOTS}, the longest in each stretch is drawn."))
            .with_caption(omitted),
    )
}

pub(crate) fn copy_progress(
    id: String,
    trace: &Trace,
    tasks: &[TaskRecords],
) -> Result<Option<Chart>> {
    let copies = trace.lanes.iter().filter(|lane| lane.evidence == SpanKind::Copying);
    let watched = copies.clone().take(COLOURS.len()).collect_vec();
    let omitted = omission_note(watched.len(), copies.count(), "watched copies are drawn");
    let mut jobs = Vec::new();
    for records in watched.iter().map(|lane| &tasks[lane.task]) {
        let start = records.trial.start;
        records.read(|job: JobRow| {
            jobs.extend(job.issue.map(|issue| (issue.min(job.done) - start, job.done - start)))
        })?;
    }
    let Some(&slowest) = jobs.iter().max_by_key(|&&span| length(span)) else { return Ok(None) };
    let beside = jobs.into_iter().filter(|job| job.0 < slowest.1 && job.1 > slowest.0);
    let window = beside.fold(slowest, |all, job| (all.0.min(job.0), all.1.max(job.1)));
    let series = watched.iter().enumerate().map(|(style, lane)| {
        let arrived = pages_arrived(&tasks[lane.task], window)?
            .into_iter()
            .map(|(time, pages)| (ns(time - window.0), pages as f64 * PAGE));
        anyhow::Ok(Series::new(&tasks[lane.task].task.name, style, Marks::Line(arrived.collect())))
    });
    let chart = Chart::new(
        id,
        "Copy progress",
        time_axis(window),
        Axis::linear("arrived", Quantity::Bytes),
        series.try_collect()?,
    );
    let caption = format!(
        "The slowest copy drawn and those that it met, from {:#} into the trial. A level stretch is a pause.",
        window.0
    );
    Ok(chart.map(|chart| chart.with_caption(caption).with_caption(omitted)))
}
