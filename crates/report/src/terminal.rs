//! A run's summary as text.

use analysis::{JobSummary, Measured, PointSummary, Statistic, Summary, TaskSummary};
use itertools::Itertools;
use model::run::Run;

use crate::findings;
use crate::format::{
    ABSENT, LOWER_BOUND, TOO_FEW, bandwidth, number, percent, printable, statistic, table,
};

pub fn render(run: &Run, summary: &Summary) -> String {
    let mut sections = vec![heading(run)];
    let (points, tables): (Vec<_>, Vec<_>) = summary.points.iter().map(point).unzip();
    sections.extend(points);
    sections.extend(overview(&summary.points));

    let cells = tables.concat();
    let legend = [
        (TOO_FEW, "too few samples to trust this percentile"),
        (LOWER_BOUND, "a lower bound, since the point ended first"),
    ];
    let used = legend.iter().filter(|(mark, _)| cells.iter().any(|cell| cell.contains(mark)));
    sections.push(used.map(|(mark, meaning)| format!("{mark} {meaning}\n")).collect());

    let warnings = summary.warnings.iter().map(|warning| format!("Warning: {}.", warning.message));
    let verdicts = summary.expectations.iter().zip(&run.experiment.expectations);
    let verdicts =
        verdicts.map(|(verdict, expected)| findings::of_verdict(verdict, &expected.path, run));
    let status = findings::of_status(summary.status, summary.error.as_deref());
    sections
        .push(warnings.chain(verdicts).chain(status).map(|line| printable(&line) + "\n").collect());
    sections.iter().filter(|section| !section.is_empty()).join("\n")
}

fn heading(run: &Run) -> String {
    let title = [Some(&run.experiment.name), run.experiment.description.as_ref()]
        .into_iter()
        .flatten()
        .join(": ");
    let gpus = run.devices.iter().map(findings::of_gpu);
    let on_cpu =
        run.trials.iter().flat_map(|trial| &trial.tasks).any(|task| task.facts.gpu.is_none());
    let cpu = on_cpu.then(|| {
        format!("the CPU ({} cores, Linux {})", run.machine.cores.len(), run.machine.kernel)
    });
    let devices = gpus.chain(cpu).join("; ");
    let measured =
        if devices.is_empty() { String::new() } else { format!("Measured on {devices}\n") };
    format!("{}\n{measured}", printable(&title))
}

/// The point's section, and the figures in its tables.
fn point(point: &PointSummary) -> (String, Vec<String>) {
    let repeats =
        (!point.repeats.is_empty()).then(|| format!("{} repeats, pooled", point.repeats.len()));
    let params = (!point.params.0.is_empty()).then(|| printable(&point.params.to_string()));
    let title = params.into_iter().chain(repeats).join("; ");
    let mut text = if title.is_empty() { title } else { title + "\n" };
    if let Some(reason) = &point.skipped {
        return (text + &format!("  Skipped: {}.\n", printable(reason)), Vec::new());
    }

    let (jobs, turns) = (rows(&point.pooled, job_row), rows(&point.pooled, turn_row));
    let figures = jobs.iter().chain(&turns).flat_map(|row| row[1..].to_vec()).collect();
    if !jobs.is_empty() {
        text += &table(
            &["task", "jobs", "missed", "response p50", "p99", "max", "throughput"],
            1,
            jobs,
        );
    }
    if !turns.is_empty() {
        text +=
            &table(&["task", "running", "gaps", "slice p50", "gap p50", "longest gap"], 1, turns);
    }
    let clock = point
        .pooled
        .clock_error_ns
        .map(|error| format!("GPU times are on the host's clock to within {error}."));
    let sentences = findings::of_point(&point.pooled).into_iter().chain(clock);
    text.extend(sentences.map(|sentence| format!("  {}\n", printable(&sentence))));
    (text, figures)
}

fn throughput(jobs: &JobSummary) -> String {
    let rate = jobs.jobs_per_s.map(|rate| format!("{} jobs/s", number(rate)));
    jobs.bytes_per_s.map(bandwidth).or(rate).unwrap_or(ABSENT.into())
}

/// A line for each point of a sweep: the tail of each task that the clock releases, and the
/// throughput of each that runs back to back.
fn overview(points: &[PointSummary]) -> Option<String> {
    const MOST_COLUMNS: usize = 6;
    let tasks = points.iter().flat_map(|point| &point.pooled.tasks);
    let columns = tasks.filter_map(|(name, task)| {
        Some((name, task.jobs.as_ref().filter(|jobs| jobs.jobs > 1)?.scheduled))
    });
    let columns = columns.unique().take(MOST_COLUMNS).collect_vec();
    if points.len() < 2 || columns.is_empty() {
        return None;
    }
    let keys = points[0].params.0.keys().map(|key| printable(key));
    let titles = columns.iter().map(|(name, scheduled)| {
        format!("{} {}", printable(name), if *scheduled { "p99" } else { "throughput" })
    });
    let header = keys.chain(titles).collect_vec();
    let row = |point: &PointSummary| {
        let params = point.params.0.values().map(|value| {
            printable(&value.as_str().map_or_else(|| value.to_string(), String::from))
        });
        let figures = columns.iter().map(|&(name, scheduled)| {
            match point.pooled.tasks.get(name).and_then(|task| task.jobs.as_ref()) {
                None if point.skipped.is_some() => "skipped".into(),
                None => ABSENT.into(),
                Some(jobs) if scheduled => statistic(jobs.response_ns.as_ref(), Statistic::P99),
                Some(jobs) => throughput(jobs),
            }
        });
        params.chain(figures).collect()
    };
    let header = header.iter().map(String::as_str).collect_vec();
    Some(format!(
        "Across the sweep\n{}",
        table(&header, points[0].params.0.len(), points.iter().map(row).collect())
    ))
}

/// A row for each task that has one, and for each victim alone.
fn rows(point: &Measured, cells: fn(&TaskSummary) -> Option<Vec<String>>) -> Vec<Vec<String>> {
    let labelled = point.tasks.iter().flat_map(|(name, task)| {
        let alone = task.alone.as_deref().map(|alone| (format!("{name}, alone"), alone));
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
