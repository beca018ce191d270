//! Carrying out a plan, trial by trial.

use itertools::Itertools;
use model::run::Run;
use records::RunFolder;

use super::program_files::NewFiles;
use super::resume;
use crate::{Ending, Executor, Launcher, Plan, Progress, TrialRequest};

/// A plan that is being carried out. Dropping it waits until every worker has gone.
pub struct Sweep<'a> {
    plan: &'a Plan,
    executor: Executor<'a>,
}

impl<'a> Sweep<'a> {
    /// Writes `run.json` if there is none to resume, and starts nothing yet.
    pub fn new(
        plan: &'a Plan,
        folder: &RunFolder,
        launcher: &Launcher,
        show_progress: impl FnMut(Progress) + 'a,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            plan,
            executor: Executor::new(plan.experiment.clone(), folder, launcher, show_progress)?,
        })
    }

    /// Goes on from the complete trials of `before`, which the folder holds. A refusal changes nothing.
    pub fn resume(&mut self, before: Run) -> Result<(), Ending> {
        resume::resume(&mut self.executor, self.plan, before)
    }

    /// The run so far, as `run.json` has it.
    pub fn record(&self) -> &Run {
        self.executor.record()
    }

    /// Runs every trial that is left, and saves how the run ended.
    pub fn run(&mut self) -> Result<(), Ending> {
        if self.plan.uses_gpu() {
            std::thread::spawn(|| drop(testbench::nvml::start()));
        }
        let result = self
            .plan
            .trials_after(self.record())
            .try_for_each(|trial| self.run_or_skip(trial))
            .and_then(|()| self.check_any_ran());
        self.executor.conclude(result)
    }

    fn run_trial(&mut self, request: TrialRequest) -> Result<(), Ending> {
        let point = &self.plan.points[request.point];
        // A victim whose end was set by other tasks' jobs runs alone for as long as it ran beside them.
        let as_before = || {
            let victim =
                request.solo.filter(|&victim| !point.tasks[victim].spec.timing.is_finite())?;
            let beside = self.record().trials.iter().rfind(|trial| !trial.solo)?;
            Some(beside.tasks[victim].outcome?.ended - beside.start)
        };
        let request = TrialRequest { duration: point.duration.or_else(as_before), ..request };
        let files = NewFiles::of(point, &self.record().experiment.program_files);
        let later = self.plan.trials_after(self.record()).skip(1);
        let later = later.map(|own| (&self.plan.points[own.point], own));
        self.executor.start_ahead(point, &request, later)?;
        let trial = self.executor.start(point, &request)?;
        self.executor.finish(trial)?;
        files.note(&mut self.executor.experiment_mut().program_files);
        Ok(())
    }

    /// A way of sharing that this machine lacks skips its points in a sweep over `sharing` or over
    /// variants. SMs that it cannot grant skip their point in any sweep.
    fn run_or_skip(&mut self, request: TrialRequest) -> Result<(), Ending> {
        let point = request.point;
        if self.record().experiment.points[point].skipped.is_some() {
            return Ok(());
        }
        let result = self.run_trial(request);
        let asks_for_sms = self.plan.points[point].tasks.iter().any(|task| task.sms.is_some());
        let mut swept = self.plan.experiment.points[point].params.0.keys();
        if let Err(Ending::Failed(error)) = &result
            && let Some(testbench::Error::NoSuchSharing(reason)) = error.downcast_ref()
            && swept.any(|key| asks_for_sms || key == "sharing" || key == "variant")
        {
            return Ok(self.executor.skip_point(point, reason.clone())?);
        }
        result
    }

    fn check_any_ran(&self) -> Result<(), Ending> {
        let Run { experiment, trials, .. } = self.record();
        let mut reasons = experiment.points.iter().flat_map(|point| &point.skipped).unique();
        // A shard may have had nothing that it could do, and the others plenty.
        match trials.is_empty() && experiment.shard.is_none() {
            true => Err(anyhow::anyhow!("every point was skipped: {}", reasons.join("; ")).into()),
            false => Ok(()),
        }
    }
}
