//! What happened, in sentences.

use analysis::{JobSummary, Measured, Slowdown, Statistic, Summary, TaskSummary, Verdict};
use itertools::Itertools;
use model::Nanos;
use model::expect::Expectation;
use model::facts::GpuFacts;
use model::facts::SmGrant;
use model::run::{Run, Status};

use crate::format::{number, percent, statistic};

/// How many times the median's slowdown the tail's must be, to be told in its place.
const FAR: f64 = 2.0;

fn device(task: &TaskSummary) -> &'static str {
    if task.on_gpu { "GPU" } else { "CPU" }
}

pub(crate) fn title(run: &Run) -> String {
    [Some(&run.experiment.name), run.experiment.description.as_ref()]
        .into_iter()
        .flatten()
        .join(": ")
}

pub(crate) fn others<'a>(point: &'a Measured, task: &TaskSummary) -> Vec<&'a String> {
    point
        .tasks
        .values()
        .map(|other| &other.group)
        .filter(|&group| *group != task.group)
        .unique()
        .collect()
}

pub(crate) fn of_point(point: &Measured) -> Vec<String> {
    let mut findings = Vec::new();
    let switch =
        point.switch_ns.as_ref().filter(|switch| switch.get(Statistic::Min) >= Some(Nanos::ZERO));
    for (name, task) in &point.tasks {
        findings.extend(sms(name, task));
        findings.extend(slowdown(name, task, &others(point, task)));
        findings.extend(
            task.jobs.as_ref().and_then(|jobs| deadlines(name, jobs, task.alone.as_deref())),
        );
    }
    // Copies of a monitor tell the same story, and the table has each one's figures.
    for (name, task) in point
        .tasks
        .iter()
        .filter(|(_, task)| task.kind == "monitor")
        .unique_by(|(_, task)| &task.group)
    {
        findings.extend(turns(name, task));
    }
    if switch.is_some() {
        findings.push(format!(
            "A switch from one monitor to the next took {} (median).",
            statistic(switch, Statistic::P50)
        ));
    }
    findings.extend(
        point
            .clock_error_ns
            .map(|error| format!("GPU times are on the host's clock to within {error}.")),
    );
    findings
}

fn sms(name: &str, task: &TaskSummary) -> Option<String> {
    let (sms, grant) = (task.sms?, task.sms_are?);
    let asked = task
        .sms_asked
        .filter(|&asked| asked != sms)
        .map(|asked| format!(", having asked for {asked}"))
        .unwrap_or_default();
    Some(match grant {
        SmGrant::Own => format!("{name} had {sms} SMs of its own{asked}."),
        SmGrant::Rest => format!("{name} had the {sms} SMs that no task asked for."),
        SmGrant::Cap => {
            format!("{name} was capped at {sms} SMs{asked}; others could use them too.")
        }
    })
}

/// The ratio that tells a victim's slowdown: the median's, unless the tail's is far above it.
pub(crate) fn telling_ratio(slowdown: &Slowdown) -> Option<(Statistic, f64)> {
    let median = slowdown.p50?;
    let tail = slowdown.p99.filter(|&tail| tail > FAR * median.max(1.0));
    Some(tail.map_or((Statistic::P50, median), |tail| (Statistic::P99, tail)))
}

pub(crate) fn slowdown(name: &str, task: &TaskSummary, others: &[&String]) -> Option<String> {
    let (slowdown, alone) = (task.slowdown.as_ref()?, task.alone.as_ref()?);
    let beside = match others {
        [] => String::new(),
        [first @ .., last] if !first.is_empty() => {
            format!(" beside {} and {last}", first.iter().join(", "))
        }
        [.., only] => format!(" beside {only}"),
    };
    let Some((which, ratio)) = telling_ratio(slowdown) else {
        return Some(format!(
            "{name} got{beside} {} of the throughput that it has alone.",
            percent(1.0 / slowdown.throughput?)
        ));
    };
    let at_least = if slowdown.lower_bound.contains(&which) { "at least " } else { "" };
    let both = |which| {
        let responses = [task, alone].map(|task| task.jobs.as_ref()?.response_ns.as_ref());
        responses.map(|of| statistic(of, which)).join(" against ")
    };
    let tail = if which == Statistic::P99 {
        format!(" at p99: {}, with", both(which))
    } else {
        ":".into()
    };
    Some(format!(
        "{name} took {at_least}{} times as long{beside} as alone{tail} a median of {}.",
        number(ratio),
        both(Statistic::P50)
    ))
}

pub(crate) fn deadlines(
    name: &str,
    jobs: &JobSummary,
    alone: Option<&TaskSummary>,
) -> Option<String> {
    let count = |misses| if misses == 0 { "none".into() } else { format!("{misses}") };
    let (misses, deadline) = (jobs.deadline_misses?, jobs.deadline_ns?);
    let in_a_row =
        jobs.longest_miss_run.filter(|&run| run > 1).map(|run| format!(", up to {run} in a row"));
    let alone = alone.and_then(|alone| alone.jobs.as_ref()?.deadline_misses);
    let alone = alone.map(|misses| format!("; alone it missed {}", count(misses)));
    let (in_a_row, alone) = (in_a_row.unwrap_or_default(), alone.unwrap_or_default());
    Some(format!(
        "{name} missed {} of its {} deadlines of {deadline}{in_a_row}{alone}.",
        count(misses),
        jobs.deadlines?
    ))
}

pub(crate) fn turns(name: &str, task: &TaskSummary) -> Option<String> {
    let turns = task.turns.as_ref()?;
    let (device, gap) = (device(task), statistic(Some(&turns.gap_ns), Statistic::P50));
    Some(match &turns.slice_ns {
        _ if turns.running_ns == Nanos::ZERO => format!("{name} has no record of running."),
        _ if turns.gap_ns.count == 0 => format!(
            "{name} saw no gap longer than {} once it had the {device}.",
            turns.threshold_ns
        ),
        None => format!("{name} lost the {device} for {}.", turns.waiting_ns),
        slices => format!(
            "{name} held the {device} for {} at a time, then waited {gap} (medians).",
            statistic(slices.as_ref(), Statistic::P50)
        ),
    })
}

pub(crate) fn of_warnings(summary: &Summary) -> impl Iterator<Item = String> {
    summary.warnings.iter().map(|warning| format!("Warning: {}.", warning.message))
}

/// Whether each expectation passed, and the words for it.
pub(crate) fn of_verdicts(run: &Run, summary: &Summary) -> impl Iterator<Item = (bool, String)> {
    let verdicts = summary.expectations.iter().zip(&run.experiment.expectations);
    verdicts.map(|(verdict, expected)| (verdict.passed, of_verdict(verdict, expected, run)))
}

/// An expectation's figure or limit.
pub(crate) fn figure(value: f64, expected: &Expectation) -> String {
    match value {
        _ if expected.is_duration() => Nanos(value as i64).to_string(),
        _ if !expected.baselines.is_empty() => format!("{} times its baseline", number(value)),
        _ if value.fract() == 0.0 => value.to_string(),
        _ => number(value),
    }
}

fn of_verdict(verdict: &Verdict, expected: &Expectation, run: &Run) -> String {
    let (show, path) = (|value| figure(value, expected), &expected.path);
    let limits = [("at least", verdict.min), ("at most", verdict.max)];
    let wanted = limits
        .iter()
        .filter_map(|(words, limit)| Some(format!("{words} {}", show((*limit)?))))
        .join(" and ");
    let found = match verdict.value {
        None => "was not measured in full".into(),
        Some(value) if verdict.lower_bound => {
            format!("is {} or more, being only a lower bound", show(value))
        }
        Some(value) => format!("is {}", show(value)),
    };
    let subject =
        verdict.task.as_ref().map_or(verdict.metric.clone(), |task| format!("{task}.{path}"));
    let params = verdict
        .point
        .map(|point| &run.experiment.points[point].params)
        .filter(|params| !params.0.is_empty());
    let place = params.map(|params| format!(" where {params}")).unwrap_or_default();
    let control = match (
        verdict.control_failed,
        verdict.controls.first().and_then(|control| control.value),
    ) {
        (Some(true), Some(value)) => format!(" Its control fails, with {}.", show(value)),
        (Some(_), _) => " Its control did not fail, so the check shows nothing.".into(),
        (None, _) => String::new(),
    };
    let skipped = expected
        .points
        .iter()
        .filter(|&&point| run.experiment.points[point].skipped.is_some())
        .count();
    let skipped = if skipped > 0 {
        format!(" Of its {} points, {skipped} could not be measured.", expected.points.len())
    } else {
        String::new()
    };
    let claim = verdict
        .claim
        .as_ref()
        .map(|claim| format!("{}: ", claim.trim_end_matches('.')))
        .unwrap_or_default();
    format!(
        "{}: {claim}{subject} {found}{place}; expected {wanted}.{control}{skipped}",
        if verdict.passed { "Passed" } else { "FAILED" }
    )
}

pub(crate) fn of_gpu(gpu: &GpuFacts) -> String {
    let driver =
        gpu.nvml.driver.as_ref().map(|driver| format!(", driver {driver}")).unwrap_or_default();
    let lock = gpu.nvml.clock_lock.map(|lock| format!(", locked to {lock}")).unwrap_or_default();
    format!("{}{driver}, CUDA {}{lock}", gpu.name, gpu.cuda_version)
}

pub(crate) fn of_status(status: Status, error: Option<&str>) -> Option<String> {
    match status {
        Status::Complete => None,
        Status::Running => Some("The run is still going, or was killed.".into()),
        Status::Interrupted => Some("The run was interrupted.".into()),
        Status::Failed => Some(format!("The run failed: {}", error.unwrap_or_default())),
    }
}
