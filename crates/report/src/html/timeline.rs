//! The data of a zoomable timeline, which `timeline.js` draws.

use analysis::trace::{Group, Lane, SpanKind, TaskRecords, Trace};
use maud::{Markup, html};
use model::run::Recording;
use serde_json::{Value, json};

use crate::chart::colour;
use crate::plots::trial::{bar_meaning, bar_meanings, focus};

/// Two numbers for each exact span: its start less the one before, and its length. A group has six more.
fn numbers(groups: &[Group], exact: bool) -> Vec<i64> {
    let (mut numbers, mut before) = (Vec::new(), 0);
    for &Group { span: (from, to), count, busy, longest, gap } in groups {
        numbers.extend([from.0 - std::mem::replace(&mut before, from.0), (to - from).0]);
        if !exact {
            let [longest, gap] =
                [longest, gap].map(|span| [(span.0 - from).0, (span.1 - span.0).0]);
            numbers.extend([[count as i64, busy.0], longest, gap].concat());
        }
    }
    numbers
}

fn is_exact(lane: &Lane) -> bool {
    lane.whole.iter().all(|group| group.count == 1)
}

pub(super) fn zoomable(trace: &Trace, tasks: &[TaskRecords]) -> Markup {
    let lane = |lane: &Lane| -> Value {
        let task = tasks[lane.task].task;
        json!({
            "name": task.name,
            "shows": bar_meaning(lane.evidence).0,
            "colour": colour(lane.task),
            "deadline": task.deadline_ns.filter(|_| lane.evidence == SpanKind::Response),
            "thin": lane.evidence == SpanKind::Response,
            "exact": is_exact(lane),
            "numbers": numbers(&lane.whole, is_exact(lane)),
        })
    };
    let data = json!({ "whole": trace.whole, "closeUp": trace.close_up, "lanes": trace.lanes.iter().map(lane).collect::<Value>() });
    html! { @if trace.lanes.iter().any(|lane| !lane.whole.is_empty()) {
        figure.timeline data-timeline=(data) {
            h4 { "Who was at work when" }
            div.controls {
                @for (action, words) in [("whole", "Whole trial"), ("worst", "Worst case"), ("in", "Zoom in"), ("out", "Zoom out")] {
                    button type="button" data-action=(action) { (words) }
                }
                output {}
            }
            canvas tabindex="0" role="img" aria-label="A timeline with a lane for each task" {}
            figcaption {
                "Scroll or press + and - to zoom; drag or press the arrows to move. " (bar_meanings(trace.lanes.iter()))
                @if let Some(focus) = focus(trace, tasks) { " The worst case is " (focus) "." }
                @if tasks.iter().any(|records| records.task.deadline_ns.is_some()) { " A response is black once past its deadline." }
                @if tasks.iter().any(|records| records.task.records == Recording::Requests) { " A request that failed has no response." }
                @if !trace.lanes.iter().all(is_exact) {
                    " A faint bar stands for many, of which the longest and the longest gap are exact. A Perfetto export has them all."
                }
            }
        }
    } }
}
