//! Taking up a run that stopped before its end.

use itertools::Itertools;
use model::facts::GpuFacts;
use model::header::Status;
use model::run::{Part, Run, Trial};

use super::cast::Cast;
use super::program_files::find_change;
use super::seating::plain_needs;
use super::setup::calibration_key;
use super::{Ending, Runner};
use crate::PlanError;
use crate::plan::TrialPlan;

impl Runner<'_> {
    fn refusal(&self, cause: String) -> Ending {
        PlanError(format!("cannot resume {}: {cause}", self.folder)).into()
    }

    /// Goes on from the complete trials of `before`, which the folder holds. A refusal changes nothing.
    pub fn resume(&mut self, mut before: Run) -> Result<(), Ending> {
        let cause = before.differs_from(&self.run).or_else(|| match before.experiment.shard {
            _ if before.is_merged() => Some("it was merged from shards".into()),
            shard if shard == self.run.experiment.shard => None,
            Some(shard) => Some(format!("it was run with --shard {shard}")),
            None => Some("it was run with no --shard".into()),
        });
        let cause = cause.or_else(|| find_change(self.plan, &before.experiment.program_files));
        cause.map_or(Ok(()), |cause| Err(self.refusal(cause)))?;

        let done = before.trials.iter().take_while(|trial| trial.complete).count();
        before.trials.truncate(done);
        // Devices are listed in the order of their first use, so the rest keep their numbers.
        let used = before.trials.iter().flat_map(|trial| trial.clocks.keys()).unique().count();
        before.devices.truncate(used);
        self.check_devices(&before)?;

        for (trial, task) in before.tasks() {
            let planned = self.plan.points[trial.point].task(&task.name);
            let key = planned.map(|planned| calibration_key(&task.facts, &planned.spec.kind));
            self.calibrations.extend(key.zip(task.facts.iterations));
        }
        if done > 0 {
            let part = Part::of(&self.run, done);
            let parts =
                before.all_parts().into_iter().filter(|part| part.first_trial < done).collect();
            (before.header.status, before.header.error) = (Status::Running, None);
            self.run = Run { parts, ..before };
            if self.pending().next().is_some() {
                self.run.parts.push(part);
            }
        }
        self.folder.save(&self.run)?;
        Ok((done..self.folder.trials())
            .rev()
            .try_for_each(|trial| self.folder.discard_trial(trial))?)
    }

    fn check_devices(&mut self, before: &Run) -> Result<(), Ending> {
        let (then, now) = (&before.header.provenance.machine, &self.run.header.provenance.machine);
        // A GPU's UUID says more than a host's name, which a container changes.
        let has_moved = before.devices.is_empty() && then.host != now.host;
        if before.tasks().any(|(_, task)| task.facts.gpu.is_none())
            && (has_moved || then.cores.len() != now.cores.len())
        {
            return Err(self.refusal(format!(
                "it ran on {} cores of {}, and this is {} of {}",
                then.cores.len(),
                then.host,
                now.cores.len(),
                now.host
            )));
        }
        for (&Trial { point: index, .. }, task) in
            before.tasks().unique_by(|(_, task)| task.facts.gpu)
        {
            let point = &self.plan.points[index];
            let Some((then, planned)) = task.facts.gpu.zip(point.task(&task.name)) else {
                continue;
            };
            let cast =
                Cast::new(TrialPlan { point: index, repeat: 0, solo: None }, point, &self.run);
            let (now, _) = self.probe(&cast, planned, &plain_needs(point))?;
            if now != then {
                return Err(self.refusal(format!(
                    "`{}` ran on {then}, and would now run on {now}",
                    task.name
                )));
            }
        }
        for gpu in before.devices.iter().unique_by(|gpu| &gpu.pci_id) {
            let now = GpuFacts { nvml: self.take_on(gpu)?, ..gpu.clone() };
            if gpu.setting() != now.setting() {
                return Err(self.refusal(format!(
                    "it ran on {}, and this is {}",
                    gpu.setting(),
                    now.setting()
                )));
            }
        }
        Ok(())
    }
}
