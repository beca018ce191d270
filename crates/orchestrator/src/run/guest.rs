//! Running a plan's tasks for as long as this process measures something of its own beside them.

use model::facts::DeviceId;

use super::cast::Cast;
use super::trial::Underway;
use super::{Ending, Runner};
use crate::plan::{Environment, TrialPlan};

const FIRST_POINT: TrialPlan = TrialPlan { point: 0, repeat: 0, solo: None };

/// Runs the first point of a plan again and again, each time as a trial. Dropping it saves the run.
pub struct Host<'a> {
    runner: Runner<'a>,
    trial: Option<Underway<'a>>,
    /// How a trial went wrong, if one did.
    failure: Option<Ending>,
}

impl<'a> Host<'a> {
    pub fn new(runner: Runner<'a>) -> Self {
        Self { runner, trial: None, failure: None }
    }

    /// For a point under MPS: the variables that make this process a client too, and `device`'s UUID.
    pub fn invite(&mut self, device: DeviceId) -> Result<(Environment, DeviceId), Ending> {
        let mut cast = Cast::new(FIRST_POINT, &self.runner.plan.points[0], &self.runner.run);
        self.runner.invite(&mut cast, device)
    }

    /// Sets the tasks up and releases them. Returns their start, which is still to come.
    pub fn start(&mut self) -> Result<model::HostTime, Ending> {
        let repeat = self.runner.run.trials.len() as u32;
        let released = self.runner.release(TrialPlan { repeat, ..FIRST_POINT });
        Ok(self
            .trial
            .insert(released.inspect_err(|ending| self.failure = Some(copy(ending)))?)
            .start)
    }

    pub fn stop(&mut self) -> Result<(), Ending> {
        let cut = self.trial.take().map_or(Ok(()), |trial| self.runner.cut(trial));
        cut.inspect_err(|ending| self.failure = Some(copy(ending)))
    }
}

fn copy(ending: &Ending) -> Ending {
    match ending {
        Ending::Signal(signal) => Ending::Signal(*signal),
        Ending::Failed(error) => anyhow::anyhow!("{error:#}").into(),
    }
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        let _ = self.stop();
        self.runner.run.experiment.points[0].trials = Some(self.runner.run.trials.len());
        let _ = self.runner.conclude(self.failure.take().map_or(Ok(()), Err));
        // A daemon cannot quit while this process is its client. Its keeper quits it once that has ended.
        std::mem::forget(self.runner.daemon.take());
    }
}
