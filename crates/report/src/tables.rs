//! A run's figures as tables, whatever they are then written as.

use analysis::{JobSummary, Measured, PointSummary, Statistic, Summary, TaskSummary};
use itertools::Itertools;

use crate::format::{
    ABSENT, LOWER_BOUND, TOO_FEW, Table, bandwidth, number, percent, plain, printable, statistic,
};
use crate::{findings, verdicts};

/// Of its jobs, and of its turns, where it has any.
pub(crate) fn of_point(point: &Measured) -> impl Iterator<Item = Table> + use<> {
    let jobs = (
        &["task", "jobs", "missed", "response p50", "p99", "max", "throughput"][..],
        rows(point, job_row),
    );
    let turns = (
        &["task", "running", "gaps", "slice p50", "gap p50", "longest gap"][..],
        rows(point, turn_row),
    );
    let filled = [jobs, turns].into_iter().filter(|(_, rows)| !rows.is_empty());
    filled.map(|(header, rows)| Table {
        header: header.iter().copied().map(String::from).collect(),
        text_columns: 1,
        rows,
    })
}

/// What each mark in these tables means.
pub(crate) fn legend(tables: impl IntoIterator<Item = Table>) -> Vec<String> {
    let figures = |table: Table| {
        table.rows.into_iter().flat_map(move |row| row.into_iter().skip(table.text_columns))
    };
    let cells = tables.into_iter().flat_map(figures).collect_vec();
    let marks = [
        (TOO_FEW, "too few samples to trust this percentile"),
        (LOWER_BOUND, "a lower bound, since the point ended first"),
    ];
    let used = marks.iter().filter(|(mark, _)| cells.iter().any(|cell| cell.contains(mark)));
    used.map(|(mark, meaning)| format!("{mark} {meaning}")).collect()
}

fn throughput(jobs: &JobSummary) -> String {
    let rate = jobs.jobs_per_s.map(|rate| format!("{} jobs/s", number(rate)));
    jobs.bytes_per_s.map(bandwidth).or(rate).unwrap_or(ABSENT.into())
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
        let figures = columns.iter().map(|&(name, scheduled)| {
            match point.pooled.tasks.get(name).and_then(|task| task.jobs.as_ref()) {
                None if point.skipped.is_some() => "skipped".into(),
                None => ABSENT.into(),
                Some(jobs) if scheduled => statistic(jobs.response_ns.as_ref(), Statistic::P99),
                Some(jobs) => throughput(jobs),
            }
        });
        let is_judged = summary
            .expectations
            .iter()
            .any(|own| own.readings.binary_search_by_key(&number, |own| own.point).is_ok());
        let mark = match verdicts::failed_at(summary, number).is_empty() {
            false => "FAILED",
            true if is_judged => "met",
            true => ABSENT,
        };
        params.chain(figures).chain(has_expectations.then(|| mark.into())).collect()
    };
    Some(Table {
        header,
        text_columns: points[0].params.0.len(),
        rows: points.iter().enumerate().map(row).collect(),
    })
}

/// A row for each task that has one, and for each victim alone.
fn rows(point: &Measured, cells: fn(&TaskSummary) -> Option<Vec<String>>) -> Vec<Vec<String>> {
    let labelled = point.tasks.iter().flat_map(|(name, task)| {
        let baseline =
            if task.sms_are.is_some() { findings::alone_on(task) } else { "alone".into() };
        let alone = task.alone.as_deref().map(|alone| (format!("{name}, {baseline}"), alone));
        [(name.clone(), task)].into_iter().chain(alone)
    });
    labelled
        .filter_map(|(label, task)| Some([vec![printable(&label)], cells(task)?].concat()))
        .collect()
}

fn job_row(task: &TaskSummary) -> Option<Vec<String>> {
    let jobs = task.jobs.as_ref()?;
    let response = |which| statistic(jobs.response_ns.as_ref(), which);
    Some(vec![
        jobs.jobs.to_string(),
        jobs.deadline_misses.map_or(ABSENT.into(), |misses| misses.to_string()),
        response(Statistic::P50),
        response(Statistic::P99),
        response(Statistic::Max),
        throughput(jobs),
    ])
}

/// A task with jobs is listed here only if something interrupted one.
fn turn_row(task: &TaskSummary) -> Option<Vec<String>> {
    let turns =
        task.turns.as_ref().filter(|turns| task.jobs.is_none() || turns.gap_ns.count > 0)?;
    Some(vec![
        turns.running_share.map_or(ABSENT.into(), percent),
        turns.gap_ns.count.to_string(),
        statistic(turns.slice_ns.as_ref(), Statistic::P50),
        statistic(Some(&turns.gap_ns), Statistic::P50),
        statistic(Some(&turns.gap_ns), Statistic::Max),
    ])
}
