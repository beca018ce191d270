//! One trial: set up, tie the clocks, release everything at one instant, and see it all stop.

use std::collections::HashMap;

use anyhow::anyhow;
use indexmap::IndexMap;
use itertools::Itertools;
use model::clock::{Anchor, ClockMap};
use model::facts::{DeviceId, TaskFacts};
use model::run::{TaskRun, Trial};
use model::{HostTime, Nanos};
use testbench::time::now;

use super::pool::Needs;
use super::{Ending, Progress, Runner};
use crate::plan::{PlannedTask, PointPlan, TrialPlan};
use crate::protocol::{Order, Reply};

/// Between the two anchors that give the provisional drift. Gated launches steer by it, so they
/// get a longer one.
const DRIFT_BASELINE: Nanos = Nanos::millis(10);
const GATED_DRIFT_BASELINE: Nanos = Nanos::millis(400);
/// From publishing the start to the start, and as much again for every ten tasks.
const START_LEAD: Nanos = Nanos::millis(12);
/// For tasks to stop at the end of a trial, beyond what their jobs in flight need.
const STOP_GRACE: Nanos = Nanos::millis(1200);
/// For tasks to stop when the run is cut short, and again for the last anchors.
const ABORT_GRACE: Nanos = Nanos::millis(300);

/// A task in a trial.
struct Member {
    task: PlannedTask,
    worker: usize,
    facts: TaskFacts,
}

struct Cast {
    plan: TrialPlan,
    number: usize,
    members: Vec<Member>,
    duration: Option<Nanos>,
    timeout: Nanos,
    stopping_time: Nanos,
}

impl Cast {
    /// The plan has checked this too, but only now is it known which GPU each task is on.
    fn check_gates(&self) -> anyhow::Result<()> {
        self.members.iter().try_for_each(|Member { task, facts, .. }| {
            let neighbours = self.members.iter().filter(|other| other.facts.gpu == facts.gpu);
            task.check_gate(neighbours.map(|other| &other.task))
                .map_err(|cause| anyhow!("task `{}`: {cause}", task.spec.name))
        })
    }

    /// Each GPU in use, and the worker that reads its clock.
    fn clock_readers(&self) -> Vec<(DeviceId, usize)> {
        let readers =
            self.members.iter().filter_map(|member| Some((member.facts.gpu?, member.worker)));
        readers.unique_by(|&(gpu, _)| gpu).collect()
    }
}

fn needs(point: &PointPlan) -> Vec<Needs> {
    let devices = |process| {
        point.tasks.iter().filter(move |task| task.process == process).map(|task| task.spec.device)
    };
    let processes = point.processes.iter().enumerate();
    processes
        .map(|(process, env)| Needs {
            env: env.clone(),
            devices: devices(process).sorted().dedup().collect(),
        })
        .collect()
}

impl Runner<'_> {
    pub(super) fn run_trial(&mut self, plan: TrialPlan) -> Result<(), Ending> {
        let mut cast = self.cast(plan)?;
        self.prepare(&mut cast)?;
        cast.check_gates()?;
        self.calibrate(&mut cast)?;
        let clocks = self.provisional_clocks(&cast)?;

        let start = now() + START_LEAD + START_LEAD * cast.members.len() as u64 / 10;
        let end = cast.duration.map_or(HostTime::NEVER, |duration| start + duration);
        self.pool.broadcast(&Order::Start { start, end, clocks: clocks.clone() });
        let tasks = cast.members.iter().map(task_run).collect();
        let TrialPlan { point, repeat, solo } = plan;
        self.run.trials.push(Trial {
            point,
            repeat,
            solo: solo.is_some(),
            start,
            complete: false,
            clocks,
            tasks,
        });
        self.changed = true;

        if let Err(ending) = self.watch(&cast, start, end) {
            self.abort(&cast, &ending);
            return Err(ending);
        }
        self.close_clocks(&cast, cast.timeout)?;
        self.run.trials[cast.number].complete = true;
        self.changed = true;
        Ok(())
    }

    fn cast(&mut self, plan: TrialPlan) -> Result<Cast, Ending> {
        let point = &self.plan.points[plan.point];
        let seats = self.pool.seat(&needs(point))?;
        let tasks = plan.solo.map_or(&point.tasks[..], |victim| &point.tasks[victim..=victim]);
        // A victim whose end was set by other tasks' jobs runs alone for as long as it ran beside them.
        let as_before = || {
            let beside = self.run.trials.iter().rfind(|trial| !trial.solo)?;
            Some(beside.tasks[plan.solo?].outcome?.ended - beside.start)
        };
        let duration =
            point.duration.or_else(|| as_before().filter(|_| tasks[0].spec.timing.jobs.is_none()));
        let member = |task: &PlannedTask| {
            let mut task = task.clone();
            (task.spec.seed[3], task.spec.horizon) =
                (plan.repeat.into(), Some(duration.unwrap_or(point.horizon())));
            Member { worker: seats[task.process], task, facts: TaskFacts::default() }
        };
        let (number, members) = (self.run.trials.len(), tasks.iter().map(member).collect());
        Ok(Cast {
            plan,
            number,
            members,
            duration,
            timeout: point.setup_timeout,
            stopping_time: Nanos::ZERO,
        })
    }

    /// Every worker takes part, so that idle ones free what they held before the start.
    fn prepare(&mut self, cast: &mut Cast) -> Result<(), Ending> {
        let workers = self.pool.numbers();
        for &worker in &workers {
            let own = cast.members.iter().enumerate().filter(|(_, member)| member.worker == worker);
            let tasks = own.map(|(index, member)| (index, member.task.spec.clone())).collect();
            self.pool.send(worker, Order::Prepare { trial: cast.number, tasks });
        }
        for reply in self.gather(cast, workers, "become ready")? {
            let Reply::Ready { tasks, gpus, stopping_time } = reply else {
                return Err(out_of_turn(&reply));
            };
            cast.stopping_time += stopping_time;
            tasks.into_iter().for_each(|(index, facts)| cast.members[index].facts = facts);
            for mut gpu in gpus {
                if self.run.devices.iter().all(|known| known.id != gpu.id) {
                    gpu.nvml = testbench::nvml::facts(&gpu);
                    self.run.devices.push(gpu);
                }
            }
        }
        Ok(())
    }

    /// One task at a time, so that each is timed alone.
    fn calibrate(&mut self, cast: &mut Cast) -> Result<(), Ending> {
        for index in 0..cast.members.len() {
            let Member { task, worker, facts } = &cast.members[index];
            if task.spec.kind.work().is_none() {
                continue;
            }
            // Tasks that do the same work on the same SMs share a calibration.
            let key = format!("{:?}", (facts.gpu, facts.sms, &task.spec.kind));
            self.pool.send(
                *worker,
                Order::Calibrate { task: index, known: self.calibrations.get(&key).copied() },
            );
            match self.gather(cast, vec![*worker], "calibrate its work")?.remove(0) {
                Reply::Calibrated(iterations) => {
                    self.calibrations.insert(key, iterations);
                    cast.members[index].facts.iterations = Some(iterations);
                }
                reply => return Err(out_of_turn(&reply)),
            }
        }
        Ok(())
    }

    /// One reply from each worker.
    fn gather(
        &mut self,
        cast: &Cast,
        mut waiting: Vec<usize>,
        what: &str,
    ) -> Result<Vec<Reply>, Ending> {
        let (deadline, mut replies) = (now() + cast.timeout, Vec::new());
        while !waiting.is_empty() {
            self.tick(cast, None)?;
            if let Some((worker, reply)) = self.pool.hear()? {
                waiting.retain(|&other| other != worker);
                replies.push(reply);
            } else if now() > deadline {
                let who = self.pool.name(waiting);
                return Err(anyhow!(
                    "{who} did not {what} within {} (`setup_timeout`)",
                    cast.timeout
                )
                .into());
            }
        }
        Ok(replies)
    }

    /// What must go on however long anything takes. `done` is the share of the measurement, once it runs.
    fn tick(&mut self, cast: &Cast, done: Option<f64>) -> Result<(), Ending> {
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

    fn anchor(&mut self, gpu: DeviceId, worker: usize, patience: Nanos) -> Result<Anchor, Ending> {
        self.pool.send(worker, Order::Anchor(gpu));
        let deadline = now() + patience;
        while now() < deadline {
            if let Some((_, Reply::Anchored(anchor))) = self.pool.hear()? {
                return Ok(anchor);
            }
        }
        Err(anyhow!("{} did not read the GPU's clock within {patience}", self.pool.name([worker]))
            .into())
    }

    fn provisional_clocks(&mut self, cast: &Cast) -> Result<IndexMap<DeviceId, ClockMap>, Ending> {
        let readers = cast.clock_readers();
        let mut firsts = HashMap::new();
        for &(gpu, worker) in &readers {
            let earlier = self.anchors.get(&gpu).copied();
            firsts.insert(gpu, earlier.map_or_else(|| self.anchor(gpu, worker, STOP_GRACE), Ok)?);
        }
        let gated = cast.members.iter().any(|member| member.task.spec.is_gated());
        let baseline = if gated { GATED_DRIFT_BASELINE } else { DRIFT_BASELINE };
        while let Some(left) = firsts
            .values()
            .map(|first| first.host + baseline - now())
            .max()
            .filter(|left| left.0 > 0)
        {
            self.tick(cast, None)?;
            std::thread::sleep(left.min(DRIFT_BASELINE).to_duration());
        }

        let mut clocks = IndexMap::new();
        for (gpu, worker) in readers {
            let last = self.anchor(gpu, worker, STOP_GRACE)?;
            self.anchors.insert(gpu, last);
            clocks.insert(gpu, ClockMap { first: firsts[&gpu], last });
        }
        Ok(clocks)
    }

    /// Replaces each provisional mapping with one that brackets the trial.
    fn close_clocks(&mut self, cast: &Cast, patience: Nanos) -> Result<(), Ending> {
        for (gpu, worker) in cast.clock_readers() {
            let last = self.anchor(gpu, worker, patience)?;
            self.run.trials[cast.number].clocks[&gpu] =
                ClockMap { first: self.anchors[&gpu], last };
        }
        Ok(())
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
        let expected =
            cast.duration.unwrap_or_else(|| self.plan.points[cast.plan.point].expected_length());
        loop {
            self.tick(cast, Some((now() - start).as_secs() / expected.max(Nanos(1)).as_secs()))?;
            self.note_outcome(cast)?;
            let unfinished = self.unfinished(cast);
            if unfinished.is_empty() {
                return Ok(());
            }
            if end == HostTime::NEVER
                && unfinished.iter().all(|member| member.task.spec.timing.jobs.is_none())
            {
                end = now();
                self.pool.broadcast(&Order::Stop);
            }
            let horizon = self.plan.points[cast.plan.point].horizon();
            if self.pool.is_up_to_date() && end == HostTime::NEVER && now() > start + horizon {
                let late =
                    unfinished.iter().filter(|member| member.task.spec.timing.jobs.is_some());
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
        let deadline = now() + ABORT_GRACE;
        while now() < deadline
            && self.unfinished(cast).iter().any(|member| self.pool.has(member.worker))
        {
            // The first fault is the one to report.
            let _ = self.note_outcome(cast);
        }
        if matches!(ending, Ending::Signal(_)) && self.unfinished(cast).is_empty() {
            let _ = self.close_clocks(cast, ABORT_GRACE);
        }
    }
}

fn out_of_turn(reply: &Reply) -> Ending {
    anyhow!("a worker answered out of turn: {reply:?}").into()
}

fn task_run(Member { task, facts, .. }: &Member) -> TaskRun {
    let PlannedTask { spec, group, process } = task;
    TaskRun {
        name: spec.name.clone(),
        group: group.clone(),
        kind: spec.kind.name().into(),
        victim: spec.victim,
        process: *process,
        endless: spec.kind.is_endless(),
        gated: spec.is_gated(),
        release_ns: spec.timing.release,
        deadline_ns: spec.timing.deadline,
        facts: facts.clone(),
        outcome: None,
    }
}
