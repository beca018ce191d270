//! Taking up a run that stopped before its end.

use itertools::Itertools;
use model::facts::GpuFacts;
use model::header::Header;
use model::run::{Part, Run};

use super::program_files::find_change;
use crate::{Ending, Executor, Plan, PlanError};

pub(super) fn resume(executor: &mut Executor, plan: &Plan, mut before: Run) -> Result<(), Ending> {
    let done = before.trials.iter().take_while(|trial| trial.complete).count();
    let mut cause = changed_experiment(plan, &before, executor.record());
    before.trials.truncate(done);
    // Devices are listed in the order of their first use, so the rest keep their numbers.
    let used = before.trials.iter().flat_map(|trial| trial.clocks.keys()).unique().count();
    before.devices.truncate(used);
    if cause.is_none() {
        cause = changed_devices(executor, plan, &before)?;
    }
    if let Some(cause) = cause {
        return Err(PlanError(format!("cannot resume {}: {cause}", executor.folder())).into());
    }

    let mut run = executor.record().clone();
    if done > 0 {
        let part = Part::of(&run, done);
        let parts = before.all_parts().into_iter().filter(|part| part.first_trial < done).collect();
        run = Run { header: Header::new(before.header.provenance), parts, ..before };
        if plan.trials_after(&run).next().is_some() {
            run.parts.push(part);
        }
    }
    Ok(executor.continue_from(run, &plan.points)?)
}

fn changed_experiment(plan: &Plan, before: &Run, now: &Run) -> Option<String> {
    let cause = before.differs_from(now).or_else(|| match before.experiment.shard {
        _ if before.is_merged() => Some("it was merged from shards".into()),
        shard if shard == now.experiment.shard => None,
        Some(shard) => Some(format!("it was run with --shard {shard}")),
        None => Some("it was run with no --shard".into()),
    });
    cause.or_else(|| find_change(plan, &before.experiment.program_files))
}

fn changed_devices(
    executor: &mut Executor,
    plan: &Plan,
    before: &Run,
) -> Result<Option<String>, Ending> {
    let [then, now] = [before, executor.record()].map(|run| &run.header.provenance.machine);
    // A GPU's UUID says more than a host's name, which a container changes.
    let has_moved = before.devices.is_empty() && then.host != now.host;
    let (cores_then, cores_now) = (then.cores.len(), now.cores.len());
    if before.tasks().any(|(_, task)| task.facts.gpu.is_none())
        && (has_moved || cores_then != cores_now)
    {
        let (then, now) = (&then.host, &now.host);
        return Ok(Some(format!(
            "it ran on {cores_then} cores of {then}, and this is {cores_now} of {now}"
        )));
    }
    for (trial, task) in before.tasks().unique_by(|(_, task)| task.facts.gpu) {
        let (point, name) = (&plan.points[trial.point], &task.name);
        let Some((then, planned)) = task.facts.gpu.zip(point.task(name)) else { continue };
        let now = executor.identify(point, planned, planned.spec.device);
        let now = now.map_err(|ending| ending.context(format!("task `{name}`")))?;
        if now != then {
            return Ok(Some(format!("`{name}` ran on {then}, and would now run on {now}")));
        }
    }
    for gpu in before.devices.iter().unique_by(|gpu| &gpu.pci_id) {
        let (then, now) =
            (gpu.setting(), GpuFacts { nvml: executor.adopt(gpu)?, ..gpu.clone() }.setting());
        if then != now {
            return Ok(Some(format!("it ran on {then}, and this is {now}")));
        }
    }
    Ok(None)
}
