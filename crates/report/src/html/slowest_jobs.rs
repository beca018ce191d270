//! The slowest jobs, explained.

use analysis::Failure;
use analysis::trace::{SpanKind, TaskRecords, Trace, WorstJob, length};
use itertools::Itertools;
use maud::{Markup, html};
use model::Nanos;

use crate::chart::COLOURS;
use crate::format::{ABSENT, LOWER_BOUND, percent};
use crate::plots::trial::bar_meaning;

const PARTS: [&str; 4] = ["late release", "waiting", "running", "being seen"];
const UNSPLIT: &str = "#bbbbbb";
const MOST_NAMED: usize = 4;

fn others(job: &WorstJob, trace: &Trace, tasks: &[TaskRecords]) -> String {
    let describe = |&(task, time): &(usize, Nanos)| {
        let lane = trace
            .lanes
            .iter()
            .find(|lane| lane.task == task && lane.evidence != SpanKind::Response);
        let share = (time.as_secs() / length(job.span).as_secs()).min(1.0);
        format!(
            "{} {} {}",
            tasks[task].task.name,
            lane.map_or("", |lane| bar_meaning(lane.evidence).0),
            percent(share)
        )
    };
    let named = job.others.iter().k_largest_by_key(MOST_NAMED, |(_, time)| *time).map(describe);
    let more =
        job.others.len().checked_sub(MOST_NAMED + 1).map(|more| format!("{} more", more + 1));
    Some(named.chain(more).join(", ")).filter(|names| !names.is_empty()).unwrap_or("none".into())
}

fn row(job: &WorstJob, trace: &Trace, tasks: &[TaskRecords]) -> Markup {
    let (response, parts) =
        (length(job.span), job.parts.map(|parts| [parts.waiting, parts.running, parts.being_seen]));
    let rest = response - job.late_release;
    let bars: Vec<_> = match parts {
        Some(parts) => [job.late_release].into_iter().chain(parts).zip(COLOURS).collect(),
        None => vec![(job.late_release, COLOURS[0]), (rest, UNSPLIT)],
    };
    html! { tr {
        td.text { (tasks[job.task].task.name) }
        td { button type="button" data-from=(job.span.0.0) data-to=(job.span.1.0) title="Show it in the timeline" { (job.row.job) } }
        td { @if !job.row.finished || job.row.failure.is_some() { (LOWER_BOUND) } (response) }
        td { div.parts { @for (time, colour) in bars { span style={ "flex:" (time.0) ";background:" (colour) } {} } } }
        td { (job.late_release) @if job.row.held_up { " ‡" } }
        @match job.parts {
            Some(parts) => { td { (parts.waiting) } td { (parts.running) @if !parts.running_is_pure { " †" } } td { (parts.being_seen) } }
            None if job.row.issue.is_none() => { td colspan="3" { (ABSENT) } }
            None => { td colspan="3" { (rest) @if let Some(code) = job.row.failure { ", failed: " (Failure(code)) } @else if job.row.finished { ", not split" } @else { ", unfinished" } } }
        }
        td.text { (others(job, trace, tasks)) }
    } }
}

pub(super) fn breakdown(trace: &Trace, tasks: &[TaskRecords]) -> Markup {
    let any = |holds: fn(&WorstJob) -> bool| trace.worst.iter().any(holds);
    html! { @if !trace.worst.is_empty() {
        h3 { "The slowest jobs" }
        div.scrolls { table.worst {
            tr {
                th.text { "task" } th { "job" } th { "response" } th {}
                @for (part, colour) in PARTS.iter().zip(COLOURS) { th { span.key style={ "background:" (colour) } {} (part) } }
                th.text { "others, and their share of that time" }
            }
            @for job in &trace.worst { (row(job, trace, tasks)) }
        } }
        p.note {
            "Late release lasts until the host issued the job, and being seen from its last instruction until the host knew."
            @if any(|job| job.parts.is_some_and(|parts| !parts.running_is_pure)) { " † Its kind logs no gaps, so this includes any preemption." }
            @if any(|job| job.row.held_up) { " ‡ An earlier job of its own had not ended at its release." }
            @if any(|job| job.parts.is_none() && job.row.finished) { " A kind with no stamps on the device cannot be split." }
        }
    } }
}
