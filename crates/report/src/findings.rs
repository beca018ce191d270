//! What happened, in sentences.

use analysis::{
    Baseline, Bound, Estimate, JobSummary, Measured, Ratio, Statistic, Summary, TaskSummary,
};
use itertools::Itertools;
use model::Nanos;
use model::facts::{GpuFacts, SmGrant};
use model::header::Status;
use model::run::{Recording, Run};
use model::worst::Misses;

use crate::format::{bound_words, number, percent, statistic};

/// How many times the median's slowdown the tail's must be, to be reported in its place.
const TAIL_FACTOR: f64 = 2.0;

pub(crate) const WITH_SERVER_ALONE: &str = "with its server alone";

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
    point.contenders_of(task).collect()
}

/// A task's name in the file, and how many copies are pooled if several are.
pub(crate) fn group_label(task: &TaskSummary) -> String {
    match task.copies {
        Some(copies @ 2..) => format!("{} ({copies} copies)", task.group),
        _ => task.group.clone(),
    }
}

pub(crate) fn of_point(point: &Measured) -> Vec<String> {
    let mut findings = Vec::new();
    let switch =
        point.switch_ns.as_ref().filter(|switch| switch.get(Statistic::Min) >= Some(Nanos::ZERO));
    for (name, task) in &point.tasks {
        findings.extend(sms(name, task));
        findings.extend(failures(name, task));
        findings.extend(starvation(name, task));
        findings.extend(slowdown(name, task, &others(point, task)));
        findings.extend(
            task.jobs.as_ref().and_then(|jobs| deadlines(name, jobs, task.alone.as_deref())),
        );
    }
    // Copies of a monitor have like findings, and the table has a row for each.
    for (name, task) in point
        .tasks
        .iter()
        .filter(|(_, task)| task.records == Recording::Turns)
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

/// What a victim's solo run had to itself, which is the baseline of its slowdown.
pub(crate) fn baseline_of(task: &TaskSummary) -> String {
    let Some(server) = &task.server else {
        return describe_baseline(task.on_gpu, task.part_of_gpu());
    };
    match server.part_of_gpu {
        Some((sms, SmGrant::Cap)) => {
            format!("{WITH_SERVER_ALONE} under the server's cap of {sms} SMs")
        }
        Some((sms, _)) => format!("{WITH_SERVER_ALONE} on the server's {sms} SMs"),
        None if server.on_gpu => format!("{WITH_SERVER_ALONE} on the whole GPU"),
        None => WITH_SERVER_ALONE.into(),
    }
}

/// Such as `alone on the whole GPU, where variant = "train alone"`.
pub(crate) fn name_baseline(Baseline { point, task, is_solo_run }: Baseline) -> String {
    let alone = baseline_of(task);
    match is_solo_run {
        true if task.copies > Some(1) => format!("for each copy {alone}"),
        true => alone,
        false => format!("{alone}, where {}", point.params),
    }
}

pub(crate) fn describe_baseline(on_gpu: bool, sms: Option<(u32, SmGrant)>) -> String {
    match sms {
        Some((sms, SmGrant::Cap)) => format!("alone under its cap of {sms} SMs"),
        Some((sms, _)) => format!("alone on its {sms} SMs"),
        None if on_gpu => "alone on the whole GPU".into(),
        None => "alone".into(),
    }
}

/// How many jobs failed, and why.
pub(crate) fn failures(name: &str, task: &TaskSummary) -> Option<String> {
    let jobs = task.jobs.as_ref().filter(|_| task.has_failed_jobs())?;
    let commonest_first =
        jobs.failures.iter().sorted_by_key(|&(_, count)| std::cmp::Reverse(count));
    let reasons =
        commonest_first.map(|(failure, count)| format!("{count} with {failure}")).join(", ");
    Some(format!("{} of the {} jobs of {name} failed: {reasons}.", jobs.failed_jobs?, jobs.jobs))
}

pub(crate) fn starvation(name: &str, task: &TaskSummary) -> Option<String> {
    let jobs = task.jobs.as_ref().filter(|jobs| jobs.starved)?;
    if task.records == Recording::Progress {
        return Some(match jobs.jobs_per_s {
            Some(_) => format!("{name} stopped printing progress before the end."),
            None => format!(
                "{name} printed fewer than two lines of progress, so its throughput is not known."
            ),
        });
    }
    let left =
        format!("{name} left {} of its {} jobs unfinished", jobs.unfinished_jobs?, jobs.jobs);
    let longest = jobs.response_ns.as_ref()?.get(Statistic::Max)?;
    // The longest wait may be that of a job that failed.
    Some(match task.has_failed_jobs() {
        true => format!("{left}."),
        false => format!("{left}, and its slowest took at least {longest}."),
    })
}

/// The ratio that stands for a victim's slowdown: the median's, unless the tail's is far above it, or the
/// task runs back to back and lost far more of its throughput. A task with no jobs has only its throughput's.
pub(crate) fn reported_ratio(task: &TaskSummary) -> Option<(Ratio, Estimate)> {
    const THROUGHPUT_FACTOR: f64 = 1.02;
    let slowdown = task.slowdown.as_ref()?;
    let of = |ratio| Some((ratio, slowdown.get(ratio)?));
    let Some((_, median)) = of(Ratio::P50) else { return of(Ratio::Throughput) };
    let above = |ratio, factor: f64| {
        let is_above = |(_, own): &(Ratio, Estimate)| own.value > factor * median.value.max(1.0);
        of(ratio).filter(is_above).filter(|_| !slowdown.within_noise.contains(&ratio))
    };
    // A median can step from one job's time to the next with a single job more, so a near tie goes to it.
    let is_far_above = |(_, own): &(Ratio, Estimate)| own.value - 1.0 > 1.5 * (median.value - 1.0);
    let throughput = above(Ratio::Throughput, THROUGHPUT_FACTOR)
        .filter(is_far_above)
        .filter(|_| !task.interest().scheduled);
    above(Ratio::P99, TAIL_FACTOR).or(throughput).or(of(Ratio::P50))
}

pub(crate) fn slowdown(name: &str, task: &TaskSummary, others: &[&String]) -> Option<String> {
    let (slowdown, alone) = (task.slowdown.as_ref()?, task.alone.as_ref()?);
    let (which, ratio) = reported_ratio(task)?;
    let beside = match others {
        [] => String::new(),
        [only] => format!(" beside {only}"),
        [first @ .., last] => format!(" beside {} and {last}", first.iter().join(", ")),
    };
    let baseline = baseline_of(task);
    let both = |which| {
        let responses = [task, alone].map(|task| task.jobs.as_ref()?.response_ns.as_ref());
        responses.map(|of| statistic(of, which)).join(" against ")
    };
    let times = format!("{}{} times as long", bound_words(ratio.bound), number(ratio.value));
    let median = both(Statistic::P50);
    let words = match which {
        _ if ratio.bound == Bound::Unknown && alone.is_starved() => {
            format!("{name} could not keep up even {baseline}, so its slowdown is not known.")
        }
        _ if ratio.bound == Bound::Unknown => return None,
        Ratio::Throughput => format!(
            "{name} got{beside} {}{} of the throughput that it has {baseline}.",
            if ratio.bound == Bound::Lower { "at most " } else { "" },
            percent(1.0 / ratio.value)
        ),
        Ratio::P99 => format!(
            "{name} took {times}{beside} as {baseline} at p99: {}, with a median of {median}.",
            both(Statistic::P99)
        ),
        _ => format!("{name} took {times}{beside} as {baseline}: a median of {median}."),
    };
    let noise =
        slowdown.within_noise.contains(&which).then_some(" That cannot be told from noise.");
    Some(words + noise.unwrap_or_default())
}

pub(crate) fn deadlines(
    name: &str,
    jobs: &JobSummary,
    alone: Option<&TaskSummary>,
) -> Option<String> {
    Some(misses(name, jobs.misses(alone)?, jobs.longest_miss_run))
}

pub(crate) fn misses(name: &str, counts: Misses, longest_run: Option<u64>) -> String {
    let count = |misses| if misses == 0 { "none".into() } else { format!("{misses}") };
    let in_a_row = longest_run.filter(|&run| run > 1).map(|run| format!(", up to {run} in a row"));
    let alone = counts.missed_alone.map(|misses| format!("; alone it missed {}", count(misses)));
    let (in_a_row, alone) = (in_a_row.unwrap_or_default(), alone.unwrap_or_default());
    let Misses { deadline_ns, deadlines, missed, .. } = counts;
    format!(
        "{name} missed {} of its {deadlines} deadlines of {deadline_ns}{in_a_row}{alone}.",
        count(missed)
    )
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

pub(crate) fn warnings(summary: &Summary) -> impl Iterator<Item = String> {
    summary.warnings.iter().map(|warning| format!("Warning: {}.", warning.message))
}

pub(crate) fn describe_gpu(gpu: &GpuFacts) -> String {
    let driver =
        gpu.nvml.driver.as_ref().map(|driver| format!(", driver {driver}")).unwrap_or_default();
    let lock = gpu.nvml.clock_lock.map(|lock| format!(", locked to {lock}")).unwrap_or_default();
    format!("{}{driver}, CUDA {}{lock}", gpu.name, gpu.cuda_version)
}

pub(crate) fn status_note(status: Status, error: Option<&str>) -> Option<String> {
    match status {
        Status::Complete => None,
        Status::Running => Some("The run is still going, or was killed.".into()),
        Status::Interrupted => Some("The run was interrupted.".into()),
        Status::Failed => Some(format!("The run failed: {}", error.unwrap_or_default())),
    }
}
