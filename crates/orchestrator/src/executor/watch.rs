//! A trial that has been released: seeing its tasks stop, in time.

use anyhow::anyhow;
use itertools::Itertools;
use model::{HostTime, Nanos};
use testbench::time::now;

use super::supervisor::Supervisor;
use super::trial_setup::{TrialSetup, TrialTask};
use crate::Ending;
use crate::protocol::{Order, Reply};

/// For tasks to stop at the end of a trial, beyond what their jobs in flight need.
const STOP_GRACE: Nanos = Nanos::millis(1200);
/// For tasks to stop when the run is cut short, and again for the last anchors.
pub(super) const ABORT_GRACE: Nanos = Nanos::millis(300);
const SIGNAL_GRACE: Nanos = Nanos::millis(1000);
/// For a worker to end its program: well above the waits for an exit, for SIGTERM and for SIGKILL together.
const PROGRAM_GRACE: Nanos = Nanos::secs(10);

pub(super) struct Watch {
    pub(super) setup: TrialSetup,
    pub(super) start: HostTime,
    pub(super) end: HostTime,
    pub(super) expected_length: Nanos,
    /// With no end, how long its jobs may take.
    pub(super) timeout: Nanos,
    /// How long its tasks could take to end once they are stopped.
    pub(super) stopping_time: Nanos,
    pub(super) ends_with_victims: bool,
}

fn names<'a>(tasks: impl IntoIterator<Item = &'a TrialTask>) -> String {
    tasks.into_iter().map(|task| format!("`{}`", task.planned.spec.name)).join(", ")
}

impl Watch {
    pub(super) fn unfinished(&self, supervisor: &Supervisor) -> Vec<&TrialTask> {
        let tasks =
            self.setup.tasks.iter().zip(&supervisor.log.run().trials[self.setup.number].tasks);
        tasks.filter(|(_, run)| run.outcome.is_none()).map(|(task, _)| task).collect()
    }

    fn note(&self, supervisor: &mut Supervisor, heard: Option<(usize, Reply)>) {
        if let Some((_, Reply::Finished(task, outcome))) = heard {
            supervisor.log.edit().trials[self.setup.number].tasks[task].outcome = Some(outcome);
        }
    }

    /// Returns once every task has finished.
    pub(super) fn await_tasks(&self, supervisor: &mut Supervisor) -> Result<(), Ending> {
        let (start, mut end) = (self.start, self.end);
        loop {
            let measured = (now() - start).as_secs() / self.expected_length.max(Nanos(1)).as_secs();
            supervisor.progress.measured = Some(measured.clamp(0.0, 1.0));
            let heard = supervisor.hear()?;
            self.note(supervisor, heard);
            let unfinished = self.unfinished(supervisor);
            if unfinished.is_empty() {
                return Ok(());
            }
            let is_finite = |task: &&TrialTask| task.planned.spec.timing.is_finite();
            let is_awaited = |task: &&TrialTask| match self.ends_with_victims {
                true => task.planned.spec.victim,
                false => end != HostTime::NEVER || is_finite(task),
            };
            if now() < end && !unfinished.iter().any(is_awaited) {
                end = now();
                supervisor.pool.broadcast(&Order::Stop);
                let trial = &mut supervisor.log.edit().trials[self.setup.number];
                trial.awaited_until = Some(trial.ended());
            }
            if !supervisor.pool.is_up_to_date() {
                continue;
            }
            if end == HostTime::NEVER && now() > start + self.timeout {
                let (late, timeout) =
                    (names(unfinished.into_iter().filter(is_finite)), self.timeout);
                return Err(anyhow!(
                    "the jobs of {late} were not done within {timeout} (`timeout`)"
                )
                .into());
            }
            if now() > end + STOP_GRACE + self.stopping_time {
                let (hung, since) = (names(unfinished), now() - end);
                return Err(
                    anyhow!("{hung} hung: not stopped {since} after the end of the point").into()
                );
            }
        }
    }

    /// A trial is complete only once it is known how its programs ended.
    pub(super) fn end_programs(&self, supervisor: &mut Supervisor) -> Result<(), Ending> {
        let programs = self.setup.tasks.iter().filter(|task| task.planned.spec.kind.is_program());
        let mut waiting = programs.map(|task| task.place.worker).unique().collect_vec();
        waiting.iter().for_each(|&worker| supervisor.pool.send(worker, Order::EndPrograms));
        let deadline = now() + PROGRAM_GRACE;
        while !waiting.is_empty() {
            if let Some((worker, Reply::ProgramsEnded)) = supervisor.hear()? {
                waiting.retain(|&other| other != worker);
            } else if supervisor.pool.is_up_to_date() && now() > deadline {
                let who = supervisor.pool.name(waiting);
                return Err(
                    anyhow!("{who} hung: its program did not end in {PROGRAM_GRACE}").into()
                );
            }
        }
        Ok(())
    }

    /// Stops the tasks early, and keeps whatever they can still say.
    pub(super) fn abort(&self, supervisor: &mut Supervisor, is_signal: bool) {
        supervisor.pool.broadcast(&Order::Stop);
        // Finding a hang has used up most of the time allowed. A signal leaves time for programs to end.
        let deadline = now() + if is_signal { SIGNAL_GRACE } else { ABORT_GRACE };
        while now() < deadline
            && self.unfinished(supervisor).iter().any(|task| supervisor.pool.has(task.place.worker))
        {
            // The first fault is the one to report.
            let heard = supervisor.pool.hear().ok().flatten();
            self.note(supervisor, heard);
        }
    }
}
