//! One trial: set up, release everything at one instant, and see it all stop.

use anyhow::anyhow;
use itertools::Itertools;
use model::run::Trial;
use model::{HostTime, Nanos};
use testbench::time::now;

use super::cast::{Cast, Member};
use super::telemetry::Sampler;
use super::{Ending, Progress, Runner};
use crate::plan::TrialPlan;
use crate::protocol::{Order, Reply};

/// From publishing the start to the start, and as much again for every ten tasks.
const START_LEAD: Nanos = Nanos::millis(12);
/// For tasks to stop at the end of a trial, beyond what their jobs in flight need.
const STOP_GRACE: Nanos = Nanos::millis(1200);
/// For tasks to stop when the run is cut short, and again for the last anchors.
const ABORT_GRACE: Nanos = Nanos::millis(300);
const SIGNAL_GRACE: Nanos = Nanos::millis(1000);
/// For a worker to end its program: well above the waits for an exit, for SIGTERM and for SIGKILL together.
const PROGRAM_GRACE: Nanos = Nanos::secs(10);

/// A trial that has been released.
pub(super) struct Underway<'a> {
    cast: Cast<'a>,
    sampler: Sampler,
    pub(super) start: HostTime,
    end: HostTime,
}

impl<'a> Runner<'a> {
    pub(super) fn run_trial(&mut self, plan: TrialPlan) -> Result<(), Ending> {
        let trial = self.release(plan)?;
        self.see_out(trial)
    }

    pub(super) fn release(&mut self, plan: TrialPlan) -> Result<Underway<'a>, Ending> {
        self.release_cast(Cast::new(plan, &self.plan.points[plan.point], &self.run))
    }

    pub(super) fn release_cast<'p>(&mut self, mut cast: Cast<'p>) -> Result<Underway<'p>, Ending> {
        self.seat(&mut cast)?;
        self.prepare(&mut cast)?;
        cast.check_claims()?;
        self.calibrate(&mut cast)?;
        let (clocks, tenancy) = self.open_clocks(&cast)?;
        let sampler = Sampler::start(self.folder, cast.number, &self.run.devices, &clocks)?;

        let start = now() + START_LEAD + START_LEAD * cast.members.len() as u64 / 10;
        let end = cast.duration.map_or(HostTime::NEVER, |duration| start + duration);
        self.pool.broadcast(&Order::Start { start, end, clocks: clocks.clone() });
        let tasks = cast.members.iter().map(Member::record).collect();
        let TrialPlan { point, repeat, solo } = cast.plan;
        self.run.trials.push(Trial {
            point,
            repeat,
            solo: solo.is_some(),
            start,
            awaited_until: None,
            complete: false,
            clocks,
            tenancy,
            tasks,
            tables: Vec::new(),
        });
        self.changed = true;
        Ok(Underway { cast, sampler, start, end })
    }

    /// Ends a trial now.
    pub(super) fn cut(&mut self, trial: Underway) -> Result<(), Ending> {
        self.pool.broadcast(&Order::Stop);
        self.see_out(Underway { end: now(), ..trial })
    }

    pub(super) fn see_out(
        &mut self,
        Underway { cast, sampler, start, end }: Underway,
    ) -> Result<(), Ending> {
        let watched = self.watch(&cast, start, end).inspect_err(|ending| self.abort(&cast, ending));
        let sampled = sampler.finish();
        watched?;
        sampled?;
        self.close_clocks(&cast, cast.point.setup_timeout)?;
        self.end_programs(&cast)?;
        self.run.trials[cast.number].complete = true;
        self.changed = true;
        Ok(())
    }

    /// A trial is complete only once it is known how its programs ended.
    fn end_programs(&mut self, cast: &Cast) -> Result<(), Ending> {
        let programs = cast.members.iter().filter(|member| member.task.spec.kind.is_program());
        let mut waiting = programs.map(|member| member.worker).unique().collect_vec();
        waiting.iter().for_each(|&worker| self.pool.send(worker, Order::EndPrograms));
        let deadline = now() + PROGRAM_GRACE;
        while !waiting.is_empty() {
            self.tick(cast, Some(1.0))?;
            if let Some((worker, Reply::ProgramsEnded)) = self.pool.hear()? {
                waiting.retain(|&other| other != worker);
            } else if self.pool.is_up_to_date() && now() > deadline {
                let who = self.pool.name(waiting);
                return Err(
                    anyhow!("{who} hung: its program did not end in {PROGRAM_GRACE}").into()
                );
            }
        }
        Ok(())
    }

    /// What must go on however long anything takes. `done` is the share of the measurement, once it runs.
    pub(super) fn tick(&mut self, cast: &Cast, done: Option<f64>) -> Result<(), Ending> {
        self.pool.check_signals()?;
        let TrialPlan { point, solo, .. } = cast.plan;
        let trials_done = cast.number as f64 + done.unwrap_or(0.0).clamp(0.0, 1.0);
        (self.progress)(Progress {
            point,
            solo: solo.is_some(),
            trials_done,
            setting_up: done.is_none(),
        });
        Ok(self.save_if_due()?)
    }

    fn unfinished<'c>(&self, cast: &'c Cast) -> Vec<&'c Member> {
        let members = cast.members.iter().zip(&self.run.trials[cast.number].tasks);
        members.filter(|(_, run)| run.outcome.is_none()).map(|(member, _)| member).collect()
    }

    fn note_outcome(&mut self, cast: &Cast) -> Result<(), Ending> {
        if let Some((_, Reply::Finished(task, outcome))) = self.pool.hear()? {
            self.run.trials[cast.number].tasks[task].outcome = Some(outcome);
        }
        Ok(())
    }

    /// Returns once every task has finished.
    fn watch(&mut self, cast: &Cast, start: HostTime, mut end: HostTime) -> Result<(), Ending> {
        let expected = cast.duration.unwrap_or_else(|| cast.point.expected_length());
        let horizon = cast.point.horizon();
        loop {
            self.tick(cast, Some((now() - start).as_secs() / expected.max(Nanos(1)).as_secs()))?;
            self.note_outcome(cast)?;
            let unfinished = self.unfinished(cast);
            if unfinished.is_empty() {
                return Ok(());
            }
            let is_awaited = |Member { task, .. }: &&Member| match cast.ends_with_victims {
                true => task.spec.victim,
                false => end != HostTime::NEVER || task.spec.timing.is_finite(),
            };
            if now() < end && !unfinished.iter().any(is_awaited) {
                end = now();
                self.pool.broadcast(&Order::Stop);
                let trial = &mut self.run.trials[cast.number];
                trial.awaited_until = Some(trial.ended());
            }
            if self.pool.is_up_to_date() && end == HostTime::NEVER && now() > start + horizon {
                let late = unfinished.iter().filter(|member| member.task.spec.timing.is_finite());
                let names = late.map(|member| format!("`{}`", member.task.spec.name)).join(", ");
                return Err(anyhow!(
                    "the jobs of {names} were not done within {horizon} (`timeout`)"
                )
                .into());
            }
            if self.pool.is_up_to_date() && now() > end + STOP_GRACE + cast.stopping_time {
                let names = unfinished
                    .iter()
                    .map(|member| format!("`{}`", member.task.spec.name))
                    .join(", ");
                return Err(anyhow!(
                    "{names} hung: not stopped {} after the end of the point",
                    now() - end
                )
                .into());
            }
        }
    }

    /// Stops the tasks early, and keeps whatever they can still say.
    fn abort(&mut self, cast: &Cast, ending: &Ending) {
        self.pool.broadcast(&Order::Stop);
        // Finding a hang has used up most of the time allowed. A signal leaves time for programs to end.
        let signalled = matches!(ending, Ending::Signal(_));
        let deadline = now() + if signalled { SIGNAL_GRACE } else { ABORT_GRACE };
        while now() < deadline
            && self.unfinished(cast).iter().any(|member| self.pool.has(member.worker))
        {
            // The first fault is the one to report.
            let _ = self.note_outcome(cast);
        }
        if signalled && self.unfinished(cast).is_empty() {
            let _ = self.close_clocks(cast, ABORT_GRACE);
        }
    }
}
