//! One point: its repeats, pooled and one by one.

use anyhow::Result;
use itertools::Itertools;
use model::rows::{IntervalRow, JobRow, TelemetryRow};
use model::run::{Point, Run, TaskRun, Trial};
use model::{GpuTime, Nanos};
use records::RunFolder;

use crate::distribution::Samples;
use crate::group::GroupTally;
use crate::metrics::SWITCH;
use crate::task::TaskTally;
use crate::trace::TaskRecords;
use crate::variance::{SECTIONS, Variance};
use crate::{Measured, PointSummary, Server, Statistic, TaskSummary, telemetry, turns};

/// The longest that NVML averages over. In a shorter trial its sample could be of the set-up.
const UTILIZATION_PERIOD: Nanos = Nanos::secs(1);

/// `trials` are the point's own, with their numbers in the run.
pub(crate) fn summarise(
    folder: &RunFolder,
    run: &Run,
    point: &Point,
    trials: &[(usize, &Trial)],
) -> Result<PointSummary> {
    let (solos, shared): (Vec<_>, Vec<_>) =
        trials.iter().copied().partition(|(_, trial)| trial.solo);
    let (mut pooled, mut repeats, mut all_switches) =
        (Measured::default(), Vec::new(), Samples::default());
    let mut switch_medians = Vec::new();
    for &(number, trial) in &shared {
        let of_repeat = trials.iter().filter(|(_, other)| other.repeat == trial.repeat);
        let clock_error_ns =
            of_repeat.filter_map(|&(number, trial)| clock_error(folder, number, trial).transpose());
        let clock_error_ns = clock_error_ns.collect::<Result<Vec<_>>>()?.into_iter().max();
        let mut switches = Samples::default();
        for section in switch_sections(folder, number, trial)? {
            switch_medians
                .extend(section.distribution().get(Statistic::P50).map(|own| own.0 as f64));
            switches.merge(&section);
        }
        pooled.clock_error_ns = pooled.clock_error_ns.max(clock_error_ns);
        all_switches.merge(&switches);
        let gpu = run.devices.iter().position(|gpu| trial.clocks.contains_key(&gpu.id));
        let nvml_utilization = folder
            .rows::<TelemetryRow>(number, gpu.unwrap_or(0))?
            .last()
            .filter(|_| trial.ended() - trial.start >= UTILIZATION_PERIOD)
            .and_then(|row| row.utilization);
        pooled.nvml_utilization = pooled.nvml_utilization.into_iter().chain(nvml_utilization).min();
        repeats.push(Measured {
            clock_error_ns,
            switch_ns: switches.if_any(),
            nvml_utilization,
            ..Measured::default()
        });
    }
    pooled.switch_ns = all_switches.if_any();
    let metric = SWITCH.at(Statistic::P50);
    let of_repeats =
        repeats.iter().filter_map(|own| Some(metric.of_point(own)?.value)).collect_vec();
    let median = metric.of_point(&pooled);
    let variance = median.and_then(|own| Variance::of(own.value, &switch_medians, &of_repeats));
    pooled.variances.extend(variance.map(|variance| (metric.id(), variance)));

    // Task by task, so that memory does not grow with their number. A task's copies are neighbours.
    let tasks = shared.first().map_or(&[][..], |(_, trial)| &trial.tasks);
    let mut group = GroupTally::default();
    for (index, task) in tasks.iter().enumerate() {
        let add = |all: &mut TaskTally, (number, trial), index| {
            let tally = TaskTally::read(&TaskRecords::new(folder, number, trial, index)?)?;
            let summary = tally.summary(task);
            all.merge(&tally, &summary);
            anyhow::Ok(summary)
        };
        let (mut beside, mut alone) = (TaskTally::default(), None);
        for (&(number, trial), repeat) in shared.iter().zip(&mut repeats) {
            let own = add(&mut beside, (number, trial), index)?;
            let mut of_repeat = solos.iter().filter(|(_, solo)| solo.repeat == trial.repeat);
            let solo = of_repeat.find_map(|&solo| Some((solo, place_of_victim(solo.1, task)?)));
            let baseline =
                solo.map(|(solo, place)| add(alone.get_or_insert_default(), solo, place));
            let baseline = baseline.transpose()?;
            if shared.len() > 1 {
                repeat.tasks.insert(task.name.clone(), own.with_baseline(baseline));
            }
        }
        let alone = alone.map(|alone| alone.summary(task));
        let server = server_of(task, tasks);
        let summary =
            TaskSummary { server: server.clone(), ..beside.summary(task).with_baseline(alone) };
        if task.name != task.group {
            group.add(&beside, &summary);
            if tasks.get(index + 1).is_none_or(|next| next.group != task.group) {
                let copies = TaskSummary { server, ..std::mem::take(&mut group).summary(task) };
                pooled.groups.insert(task.group.clone(), copies);
            }
        }
        pooled.tasks.insert(task.name.clone(), summary);
    }

    let part = trials
        .first()
        .and_then(|&(first, _)| run.parts.iter().rfind(|part| part.first_trial <= first));
    let unreached = shared.is_empty().then(|| "the run ended before it".into());
    let trials_done = trials.iter().filter(|(_, trial)| trial.complete).count();
    Ok(PointSummary {
        params: point.params.clone(),
        inactive: point.inactive.clone(),
        skipped: point.skipped.clone().or(unreached),
        host: part.filter(|_| run.is_merged()).map(|part| part.machine.host.clone()),
        elsewhere: point.elsewhere,
        complete: point.skipped.is_some()
            || trials_done >= point.trials.unwrap_or(trials.len()).max(1),
        pooled,
        telemetry: telemetry::summarise(folder, run, trials)?,
        repeats: if shared.len() > 1 { repeats } else { Vec::new() },
    })
}

/// Where `task` is in a solo trial, if that is its own. The trial may also hold the victim's server.
fn place_of_victim(solo: &Trial, task: &TaskRun) -> Option<usize> {
    solo.tasks.iter().position(|own| own.victim && own.group == task.group)
}

fn server_of(task: &TaskRun, tasks: &[TaskRun]) -> Option<Server> {
    let name = task.server.as_ref()?;
    let TaskRun { group, facts, .. } =
        tasks.iter().find(|other| other.name == *name || other.group == *name)?;
    let part_of_gpu = facts.sms.zip(facts.sms_are);
    Some(Server { group: group.clone(), on_gpu: facts.gpu.is_some(), part_of_gpu })
}

/// The bound on every GPU stamp of a trial. In one that was cut short, it grows up to the last record.
fn clock_error(folder: &RunFolder, number: usize, trial: &Trial) -> Result<Option<Nanos>> {
    let mut until = trial.ended();
    for (index, task) in trial.tasks.iter().enumerate() {
        if let (None, Some(clock)) = (task.outcome, trial.clock(task)) {
            folder.read(number, index, |row: JobRow| until = until.max(row.done))?;
            folder.read(number, index, |row: IntervalRow| {
                until = until.max(clock.to_host(row.end))
            })?;
        }
    }
    Ok(trial.clocks.values().map(|clock| clock.error_until(until)).max())
}

/// The context switches in each section of the trial.
fn switch_sections(folder: &RunFolder, number: usize, trial: &Trial) -> Result<Vec<Samples>> {
    let (mut monitors, mut threshold, mut start, mut end) =
        (Vec::new(), Nanos::ZERO, GpuTime(0), GpuTime(u64::MAX));
    for index in turns::switching_monitors(trial).unwrap_or_default() {
        let records @ TaskRecords { task, clock, .. } =
            TaskRecords::new(folder, number, trial, index)?;
        // A missing interval would pass for part of a switch, so stop at the first.
        let rows = || {
            anyhow::Ok(
                records
                    .rows::<IntervalRow>()?
                    .zip(0..)
                    .map_while(|(row, place)| (row.index == place).then_some(row)),
            )
        };
        let last = rows()?.last().map_or(GpuTime(0), |row| row.end);
        start = clock.to_gpu(trial.start);
        end = end.min(task.outcome.map_or(last, |outcome| last.min(clock.to_gpu(outcome.ended))));
        threshold = threshold.max(task.facts.threshold_ns.unwrap_or_default());
        monitors.push(rows()?);
    }
    let (mut samples, each) =
        (vec![Samples::default(); SECTIONS], (end - start).unsigned() / SECTIONS as u64 + 1);
    turns::switches(monitors, threshold, end, |at, switch| {
        samples[((at - start).unsigned() / each) as usize].add(switch);
    });
    Ok(samples)
}
