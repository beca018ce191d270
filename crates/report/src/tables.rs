//! A run's metrics as tables, whatever they are then written as.

use analysis::Statistic::{Max, P50, P99};
use analysis::metrics::{
    DEADLINE_MISSES, GAP, JOBS, Metric, RESPONSE, RUNNING_SHARE, SLICE, throughput_of,
};
use analysis::{Bound, Measured, PointSummary, Summary, TaskSummary};
use itertools::Itertools;

use crate::format::{ABSENT, LOWER_BOUND, TOO_FEW, Table, marked, plain, printable, quantity};
use crate::recorded::recorded;
use crate::{findings, verdicts};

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

const TURN_COLUMNS: &[Column] = &[
    ("running", |task| cell(RUNNING_SHARE, task)),
    ("gaps", |task| gap_count(task).to_string()),
    ("slice p50", |task| cell(SLICE.at(P50), task)),
    ("gap p50", |task| cell(GAP.at(P50), task)),
    ("longest gap", |task| cell(GAP.at(Max), task)),
];

fn cell(metric: Metric, task: &TaskSummary) -> String {
    recorded(metric, task).map_or(ABSENT.into(), |estimate| {
        let value = quantity(estimate.value, metric.unit);
        marked(&value, estimate.bound == Bound::Lower, estimate.too_few)
    })
}

fn gap_count(task: &TaskSummary) -> u64 {
    task.turns.as_ref().map_or(0, |turns| turns.gap_ns.count)
}

/// A row for each task that `is_listed`, and for each such victim alone.
fn task_table(point: &Measured, columns: &[Column], is_listed: fn(&TaskSummary) -> bool) -> Table {
    let labelled = point.tasks.iter().flat_map(|(name, task)| {
        let baseline =
            if task.sms_are.is_some() { findings::baseline_of(task) } else { "alone".into() };
        let alone = task.alone.as_deref().map(|alone| (format!("{name}, {baseline}"), alone));
        [(name.clone(), task)].into_iter().chain(alone)
    });
    let rows = labelled.filter(|(_, task)| is_listed(task)).map(|(label, task)| {
        [printable(&label)].into_iter().chain(columns.iter().map(|(_, cell)| cell(task))).collect()
    });
    let header = ["task"].into_iter().chain(columns.iter().map(|&(heading, _)| heading));
    Table { header: header.map(String::from).collect(), text_columns: 1, rows: rows.collect() }
}

/// The tables of a point's jobs and of its turns, where it has any.
pub(crate) fn of_point(point: &Measured) -> impl Iterator<Item = Table> + use<> {
    let jobs = task_table(point, JOB_COLUMNS, |task| task.jobs.is_some());
    // A task with jobs has its turns listed only if something interrupted a job.
    let turns = task_table(point, TURN_COLUMNS, |task| {
        task.turns.is_some() && (task.jobs.is_none() || gap_count(task) > 0)
    });
    [jobs, turns].into_iter().filter(|table| !table.rows.is_empty())
}

/// What each mark in these tables means.
pub(crate) fn footnotes(tables: impl IntoIterator<Item = Table>) -> Vec<String> {
    let values = |table: Table| {
        table.rows.into_iter().flat_map(move |row| row.into_iter().skip(table.text_columns))
    };
    let cells = tables.into_iter().flat_map(values).collect_vec();
    let marks = [
        (TOO_FEW, "too few samples to trust this percentile"),
        (LOWER_BOUND, "a lower bound, since the point ended first"),
    ];
    let used = marks.iter().filter(|(mark, _)| cells.iter().any(|cell| cell.contains(mark)));
    used.map(|(mark, meaning)| format!("{mark} {meaning}")).collect()
}

/// A line for each point of a sweep: the tail of each task that the clock releases, and the
/// throughput of each that runs back to back. A point that fails an expectation is marked.
pub(crate) fn overview(summary: &Summary) -> Option<Table> {
    const MOST_COLUMNS: usize = 6;
    let (points, has_expectations) = (&summary.points, !summary.expectations.is_empty());
    let tasks = points.iter().flat_map(|point| &point.pooled.tasks);
    let columns = tasks.filter_map(|(name, task)| {
        Some((name, task.jobs.as_ref().filter(|jobs| jobs.jobs > 1)?.scheduled))
    });
    let columns = columns.unique().take(MOST_COLUMNS).collect_vec();
    if points.len() < 2 || (columns.is_empty() && !has_expectations) {
        return None;
    }
    let keys = points[0].params.0.keys().map(|key| printable(key));
    let titles = columns.iter().map(|(name, scheduled)| {
        format!("{} {}", printable(name), if *scheduled { "p99" } else { "throughput" })
    });
    let header =
        keys.chain(titles).chain(has_expectations.then(|| "expectations".into())).collect_vec();
    let row = |(number, point): (usize, &PointSummary)| {
        let params = point.params.0.values().map(|value| printable(&plain(value)));
        let values = columns.iter().map(|&(name, scheduled)| {
            match point.pooled.tasks.get(name).filter(|task| task.jobs.is_some()) {
                None if point.skipped.is_some() => "skipped".into(),
                None => ABSENT.into(),
                Some(task) if scheduled => cell(RESPONSE.at(P99), task),
                Some(task) => cell(throughput_of(task), task),
            }
        });
        let is_judged = summary.expectations.iter().any(|verdict| {
            verdict.readings.binary_search_by_key(&number, |reading| reading.point).is_ok()
        });
        let mark = match verdicts::failed_at(summary, number).is_empty() {
            false => "FAILED",
            true if is_judged => "met",
            true => ABSENT,
        };
        params.chain(values).chain(has_expectations.then(|| mark.into())).collect()
    };
    Some(Table {
        header,
        text_columns: points[0].params.0.len(),
        rows: points.iter().enumerate().map(row).collect(),
    })
}
