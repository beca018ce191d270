//! What a reader should know before trusting a run's metrics.

use std::collections::HashMap;

use itertools::Itertools;
use model::Nanos;
use model::facts::GpuFacts;
use model::run::{Recording, Run, Tenancy, Trial};

use records::RunFolder;

use crate::{PointSummary, Statistic, TaskSummary, Telemetry, Warning};

/// A lone kernel that waits longer than this has lost the GPU to someone.
const TENANT_GAP: Nanos = Nanos::micros(20);

/// A warning's code and message.
type Finding = (&'static str, String);
/// A finding, with the task that it is about if there is one.
type TaskFinding<'a> = (Option<&'a str>, Finding);

pub(crate) fn find(run: &Run, folder: &RunFolder, points: &[PointSummary]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut warn = |code, point: &PointSummary, message: String| {
        let place = if point.params.0.is_empty() {
            String::new()
        } else {
            format!("where {}, ", point.params)
        };
        warnings.push(Warning { code, message: place + &message });
    };
    // Once for a point and a task, however many of its trials show it.
    let of_trials =
        run.trials.iter().flat_map(|trial| of_trial(trial).map(|found| (trial.point, found)));
    let found = of_trials.chain(absent_contenders(run, points)).chain(unequal_work(run));
    for (point, (_, (code, message))) in
        found.unique_by(|&(point, (task, (code, _)))| (point, task, code))
    {
        points.get(point).inspect(|point| warn(code, point, message));
    }
    for point in points {
        point
            .telemetry
            .values()
            .flat_map(of_telemetry)
            .for_each(|(code, message)| warn(code, point, message));
        let shortest_switch =
            point.pooled.switch_ns.as_ref().and_then(|switches| switches.get(Statistic::Min));
        if shortest_switch.is_some_and(|switch| switch < Nanos::ZERO) {
            let message = "monitors' intervals overlap: they did not take turns, or the threshold is too high to see their turns";
            warn("monitors_overlap", point, message.into());
        }
        for (name, task) in &point.pooled.tasks {
            let alone = task.alone.as_deref().map(|alone| (format!("`{name}` alone"), alone));
            for (who, task) in [(format!("`{name}`"), task)].into_iter().chain(alone) {
                of_task(&who, task).for_each(|(code, message)| warn(code, point, message));
            }
        }
    }
    let changed = run.devices.iter().filter_map(foreign_settings);
    let changed = changed.map(|message| Warning { code: "settings_changed", message });
    let ended = run.trials.iter().positions(|trial| trial.complete);
    let cut = truncated_tables(folder, ended).map(|message| Warning { code: "cut_file", message });
    changed.chain(several_machines(run)).chain(warnings).chain(cut).collect()
}

fn several_machines(run: &Run) -> Option<Warning> {
    let hosts = run.parts.iter().map(|part| &part.machine.host).unique().count();
    let gpus = run.trials.iter().filter_map(|trial| trial.clocks.keys().next()).unique().count();
    let (count, what) = if gpus > 1 { (gpus, "GPUs") } else { (hosts, "hosts") };
    (run.is_merged() && count > 1).then(|| Warning {
        code: "several_machines",
        message: format!("the shards ran on {count} {what}. Each point and its solo runs are from one, so points may differ partly as those do"),
    })
}

/// The warning for when any table of these trials ends early.
pub fn truncated_tables(folder: &RunFolder, trials: impl Iterator<Item = usize>) -> Option<String> {
    let cut = trials.flat_map(|trial| folder.truncated_tables(trial)).collect_vec();
    let more = if cut.len() > 3 { format!(" and {} more", cut.len() - 3) } else { String::new() };
    (!cut.is_empty()).then(|| {
        format!("rows are missing from the end of {}{more}", cut.iter().take(3).join(", "))
    })
}

/// The warning for when another run had changed a GPU's settings.
pub fn foreign_settings(gpu: &GpuFacts) -> Option<String> {
    gpu.nvml.changed_by_another_run.then(|| {
        format!(
            "another run had changed the clocks or persistence mode of {}; if it was killed, run `jostle clocks --restore`",
            gpu.id
        )
    })
}

/// The warning for when there were signs of another tenant.
pub fn disturbance(tenancy: &Tenancy) -> Option<String> {
    match (tenancy.longest_gap_ns, tenancy.other_processes) {
        (gap, _) if gap > TENANT_GAP => Some(format!(
            "another tenant was using the GPU: before the start, a lone kernel lost it for {gap}"
        )),
        (_, Some(others @ 1..)) => Some(format!(
            "another tenant was present: NVML listed {others} more compute processes than the run had"
        )),
        _ => None,
    }
}

fn of_trial(trial: &Trial) -> impl Iterator<Item = TaskFinding<'_>> {
    let cut_short = (!trial.complete).then(|| {
        "the measurement was cut short, so its figures cover only the part that was recorded".into()
    });
    // A program with `ready` or `progress` is at work before the start, and takes turns as a tenant would.
    let is_own_work = |gpu: &model::facts::DeviceId| {
        trial.tasks.iter().filter(|task| task.facts.gpu == Some(*gpu)).any(|task| {
            task.records == model::run::Recording::Progress
                || (task.endless && task.kind == "command")
        })
    };
    let mut unused = trial.tenancy.iter().filter(|(gpu, _)| !is_own_work(gpu));
    let disturbed = unused.find_map(|(_, tenancy)| disturbance(tenancy));
    let found = [("cut_short", cut_short), ("disturbed", disturbed)];
    found.into_iter().filter_map(|(code, message)| Some((None, (code, message?))))
}

/// Each contender that was absent for more than 1% of a victim's window.
fn absent_contenders<'a>(run: &Run, points: &'a [PointSummary]) -> Vec<(usize, TaskFinding<'a>)> {
    let (mut found, mut seen) = (Vec::new(), vec![0; points.len()]);
    for trial in run.trials.iter().filter(|trial| !trial.solo) {
        let repeat = seen[trial.point];
        seen[trial.point] += 1;
        let tasks = points[trial.point].pooled.tasks.iter();
        let present = tasks.filter_map(|(name, task)| Some((name, task, task.presences[repeat]?)));
        let victims = present.clone().filter(|(_, task, _)| task.victim && trial.complete);
        for ((name, victim, own), (contender, other, presence)) in
            victims.cartesian_product(present)
        {
            let (from, to) = own.window;
            let covered =
                presence.share_of((from, trial.awaited_until.map_or(to, |end| end.min(to))));
            if covered < 0.99 && other.group != victim.group {
                let percent = (covered * 100.0).floor();
                let message = format!(
                    "`{contender}` ran for only {percent}% of the window of `{name}`, whose slowdown is understated"
                );
                found.push((trial.point, (Some(contender.as_str()), ("uncovered", message))));
            }
        }
    }
    found
}

/// The points at which `work`, or blocks counted in SMs, made a task's job another size than at its first.
fn unequal_work(run: &Run) -> impl Iterator<Item = (usize, TaskFinding<'_>)> {
    let tasks = run.tasks().map(|(trial, task)| (trial.point, task));
    let mut firsts = HashMap::new();
    // Other tasks' jobs are set by their data, whatever the geometry.
    tasks.filter(|(_, task)| task.records == Recording::Iterations).filter_map(
        move |(point, task)| {
            let (first, own) = (*firsts.entry(&task.name).or_insert(&task.facts), &task.facts);
            let (sms, first_sms) = own.sms.zip(first.sms).filter(|(own, first)| own != first)?;
            ((own.blocks, own.iterations) != (first.blocks, first.iterations)).then(|| {
                let message = format!(
                    "a job of `{}` is not the same work on these {sms} SMs as on {first_sms}: \
                     give `iterations` and a number of `blocks` to compare the points",
                    task.name
                );
                (point, (Some(task.name.as_str()), ("unequal_work", message)))
            })
        },
    )
}

fn of_telemetry(telemetry: &Telemetry) -> impl Iterator<Item = Finding> {
    let clocks = [("SM", telemetry.sm_clock_mhz), ("memory", telemetry.memory_clock_mhz)];
    let moved = clocks.into_iter().filter_map(|(name, clock)| {
        let clock = clock.filter(|clock| clock.min < 0.99 * clock.max)?;
        Some((
            "clock_moved",
            format!("the {name} clock moved between {} and {} MHz", clock.min, clock.max),
        ))
    });
    let throttled = telemetry.throttled.iter().map(|(reason, samples)| {
        (
            "throttled",
            format!(
                "the GPU was throttled in {samples} of {} samples: {reason}",
                telemetry.samples
            ),
        )
    });
    moved.chain(throttled)
}

fn of_task(who: &str, task: &TaskSummary) -> impl Iterator<Item = Finding> {
    let dropped = (task.dropped_records > 0).then(|| {
        let count = task.dropped_records;
        ("dropped_records", format!("{count} records of {who} were dropped or cannot be read, so its counts and rates are low"))
    });
    let starved = task.jobs.as_ref().filter(|jobs| jobs.starved).map(|jobs| {
        if task.records == Recording::Progress {
            let message = match jobs.jobs_per_s {
                Some(_) => format!("{who} stopped printing progress, so its throughput is taken to the end of the trial"),
                None => format!("{who} printed fewer than two lines of progress, so it has no throughput"),
            };
            return ("no_progress", message);
        }
        let (unfinished, all) = (jobs.unfinished_jobs.unwrap_or(0), jobs.jobs);
        ("unfinished_jobs", format!("{who} left {unfinished} of {all} jobs unfinished, so its response times are lower bounds"))
    });
    let failed = task.jobs.as_ref().and_then(|jobs| {
        let (failed, all) = (jobs.failed_jobs.filter(|&failed| failed > 0)?, jobs.jobs);
        Some((
            "failed_jobs",
            format!(
                "{failed} of the {all} jobs of {who} failed, and count as jobs that never finished"
            ),
        ))
    });
    let counted = task.jobs.as_ref().and_then(|jobs| jobs.counted_share);
    let brief = counted.filter(|&share| share < 0.5).map(|share| {
        let percent = (share * 100.0).floor();
        ("brief_progress", format!("the lines of progress of {who} span only {percent}% of its time, and its throughput leaves out the rest"))
    });
    let no_jobs = task.jobs.as_ref().map(|jobs| jobs.jobs == 0 && !jobs.starved);
    let idle =
        no_jobs.or(task.turns.as_ref().map(|turns| turns.running_ns == Nanos::ZERO)) == Some(true);
    let idle = (idle && task.has_all_records)
        .then(|| ("never_ran", format!("{who} did not run before the end")));
    dropped.into_iter().chain(starved).chain(failed).chain(brief).chain(idle)
}
