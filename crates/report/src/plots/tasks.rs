//! Which tasks get plots of their own.

use analysis::{Distribution, Statistic, TaskSummary};
use itertools::Itertools;

use super::{MOST_CHARTS, omission_note};

/// A sentence for the captions of plots that only the first few of these tasks have.
pub(super) fn omitted_tasks_note<'a>(
    tasks: impl ExactSizeIterator<Item = &'a TaskSummary>,
) -> String {
    const MOST_NAMED: usize = 8;
    let all = tasks.len();
    let names = tasks.skip(MOST_CHARTS).take(MOST_NAMED).map(|task| &task.group).join(", ");
    let more = if all > MOST_CHARTS + MOST_NAMED { " and others" } else { "" };
    omission_note(
        MOST_CHARTS,
        all,
        &format!("tasks have such a plot, which leaves out {names}{more}"),
    )
}

pub(super) fn response(task: &TaskSummary) -> Option<&Distribution> {
    task.jobs.as_ref()?.response_ns.as_ref()
}

/// Each task once, where it matters most, and those whose latency matters first.
pub(super) fn by_importance<'a>(
    tasks: impl Iterator<Item = &'a TaskSummary>,
) -> impl Iterator<Item = &'a TaskSummary> {
    let worst = |task: &TaskSummary| response(task).and_then(|times| times.get(Statistic::Max));
    tasks
        .sorted_by_key(|task| std::cmp::Reverse((task.interest(), worst(task))))
        .unique_by(|task| &task.group)
}
