//! A run's metrics as tables, whatever they are then written as.

use analysis::Statistic::{Max, P50, P99};
use analysis::metrics::{
    DEADLINE_MISSES, FAILED_JOBS, FIRST_BYTE, GAP, JOBS, Metric, RESPONSE, RUNNING_SHARE, SLICE,
    throughput_of,
};
use analysis::{Bound, Measured, TaskSummary};
use itertools::Itertools;

use crate::findings;
use crate::format::{ABSENT, LOWER_BOUND, TOO_FEW, Table, marked, printable, quantity};
use crate::recorded::recorded;

/// A heading, and the cell of a task under it.
type Column = (&'static str, fn(&TaskSummary) -> String);

const JOB_COLUMNS: &[Column] = &[
    ("jobs", |task| cell(JOBS, task)),
    ("missed", |task| cell(DEADLINE_MISSES, task)),
    ("response p50", |task| cell(RESPONSE.at(P50), task)),
    ("p99", |task| cell(RESPONSE.at(P99), task)),
    ("max", |task| cell(RESPONSE.at(Max), task)),
    ("throughput", |task| cell(throughput_of(task), task)),
];

const REQUEST_COLUMNS: &[Column] = &[
    ("failed", |task| cell(FAILED_JOBS, task)),
    ("first byte p50", |task| cell(FIRST_BYTE.at(P50), task)),
    ("p99", |task| cell(FIRST_BYTE.at(P99), task)),
    ("max", |task| cell(FIRST_BYTE.at(Max), task)),
];

const TURN_COLUMNS: &[Column] = &[
    ("running", |task| cell(RUNNING_SHARE, task)),
    ("gaps", |task| gap_count(task).to_string()),
    ("slice p50", |task| cell(SLICE.at(P50), task)),
    ("gap p50", |task| cell(GAP.at(P50), task)),
    ("longest gap", |task| cell(GAP.at(Max), task)),
];

pub(crate) fn cell(metric: Metric, task: &TaskSummary) -> String {
    recorded(metric, task).map_or(ABSENT.into(), |estimate| {
        let value = quantity(estimate.value, metric.unit);
        marked(&value, estimate.bound == Bound::Lower, estimate.too_few)
    })
}

fn gap_count(task: &TaskSummary) -> u64 {
    task.turns.as_ref().map_or(0, |turns| turns.gap_ns.count)
}

/// A row for each task that `is_listed`, for each such victim alone, and for such copies together.
fn task_table(point: &Measured, columns: &[Column], is_listed: fn(&TaskSummary) -> bool) -> Table {
    let groups = point.groups.values().filter(|group| group.copies > Some(1));
    let labelled = point.tasks.iter().flat_map(|(name, task)| {
        let baseline = match (task.part_of_gpu(), &task.server) {
            (Some(_), _) => findings::baseline_of(task),
            (None, Some(_)) => findings::WITH_SERVER_ALONE.into(),
            (None, None) => "alone".into(),
        };
        let alone = task.alone.as_deref().map(|alone| (format!("{name}, {baseline}"), alone));
        [(name.clone(), task)].into_iter().chain(alone)
    });
    let labelled = labelled.chain(groups.map(|group| (findings::group_label(group), group)));
    let rows = labelled.filter(|(_, task)| is_listed(task)).map(|(label, task)| {
        [printable(&label)].into_iter().chain(columns.iter().map(|(_, cell)| cell(task))).collect()
    });
    let header = ["task"].into_iter().chain(columns.iter().map(|&(heading, _)| heading));
    Table { header: header.map(String::from).collect(), text_columns: 1, rows: rows.collect() }
}

/// The tables of a point's jobs, requests and turns, where it has any.
pub(crate) fn of_point(point: &Measured) -> impl Iterator<Item = Table> + use<> {
    let jobs = task_table(point, JOB_COLUMNS, |task| task.jobs.is_some());
    let requests = task_table(point, REQUEST_COLUMNS, |task| FAILED_JOBS.of_task(task).is_some());
    // A task with jobs has its turns listed only if something interrupted a job.
    let turns = task_table(point, TURN_COLUMNS, |task| {
        task.turns.is_some() && (task.jobs.is_none() || gap_count(task) > 0)
    });
    [jobs, requests, turns].into_iter().filter(|table| !table.rows.is_empty())
}

/// What each mark in these tables means.
pub(crate) fn footnotes(tables: impl IntoIterator<Item = Table>) -> Vec<String> {
    let values = |table: Table| {
        table.rows.into_iter().flat_map(move |row| row.into_iter().skip(table.text_columns))
    };
    let cells = tables.into_iter().flat_map(values).collect_vec();
    let marks = [
        (TOO_FEW, "too few samples to trust this percentile"),
        (LOWER_BOUND, "a lower bound, since the point ended first or a job failed"),
    ];
    let used = marks.iter().filter(|(mark, _)| cells.iter().any(|cell| cell.contains(mark)));
    used.map(|(mark, meaning)| format!("{mark} {meaning}")).collect()
}
