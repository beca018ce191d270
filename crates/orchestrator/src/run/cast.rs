//! The tasks of one trial, and what is known of each as it is set up.

use std::collections::HashMap;

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use model::Nanos;
use model::facts::{DeviceId, SmGrant, TaskFacts};
use model::run::{Run, TaskRun};

use crate::plan::{PlannedTask, PointPlan, Sharing, TrialPlan};
use crate::protocol::{Assignment, Order};

pub(super) struct Member {
    pub(super) task: PlannedTask,
    /// Its place among the point's tasks.
    place: usize,
    pub(super) worker: usize,
    pub(super) inputs: workloads::TrialInputs,
    /// The SMs that its MPS cap is meant to come to.
    pub(super) cap: Option<u32>,
    pub(super) facts: TaskFacts,
}

impl Member {
    pub(super) fn learn(&mut self, facts: TaskFacts) {
        self.facts = match self.cap {
            Some(asked) => {
                TaskFacts { sms_asked: Some(asked), sms_are: Some(SmGrant::Cap), ..facts }
            }
            None => facts,
        };
    }

    pub(super) fn record(&self) -> TaskRun {
        let PlannedTask { spec, group, process, .. } = &self.task;
        TaskRun {
            name: spec.name.clone(),
            group: group.clone(),
            kind: spec.kind.name().into(),
            records: spec.kind.recording(),
            victim: spec.victim,
            process: *process,
            endless: spec.kind.is_endless(),
            open_ended: spec.is_open_ended(),
            gated: spec.is_gated(),
            release_ns: spec.timing.release,
            deadline_ns: spec.timing.deadline,
            planned_jobs: spec.timing.jobs.filter(|_| spec.timing.until.is_none()),
            facts: self.facts.clone(),
            outcome: None,
        }
    }
}

pub(super) struct Cast<'a> {
    pub(super) plan: TrialPlan,
    pub(super) point: &'a PointPlan,
    /// Its place among the run's trials.
    pub(super) number: usize,
    pub(super) members: Vec<Member>,
    pub(super) duration: Option<Nanos>,
    /// It ends sooner than its `duration` if its victims are done.
    pub(super) ends_with_victims: bool,
    pub(super) stopping_time: Nanos,
    /// How many workers, idle or not, hold a context on each GPU.
    pub(super) contexts: HashMap<DeviceId, u32>,
}

impl<'a> Cast<'a> {
    pub(super) fn new(plan: TrialPlan, point: &'a PointPlan, run: &Run) -> Self {
        // A victim whose end was set by other tasks' jobs runs alone for as long as it ran beside them.
        let as_before = || {
            let victim =
                plan.solo.filter(|&victim| !point.tasks[victim].spec.timing.is_finite())?;
            let beside = run.trials.iter().rfind(|trial| !trial.solo)?;
            Some(beside.tasks[victim].outcome?.ended - beside.start)
        };
        let duration = point.duration.or_else(as_before);
        let in_lockstep = point.tasks.iter().filter(|task| task.spec.lockstep).count() as u64;
        let member = |(place, task): (usize, &PlannedTask)| {
            let ([seed, position, copy], task) = (task.seed, task.clone());
            let tasks = if plan.solo.is_some() { 1 } else { in_lockstep };
            let inputs = workloads::TrialInputs {
                seed: [seed, position, copy, plan.repeat.into()],
                lockstep: Some(workloads::Lockstep { tasks, count_file: Default::default() }),
                ..workloads::TrialInputs::standalone(Some(duration.unwrap_or(point.horizon())))
            };
            Member { task, inputs, place, worker: 0, cap: None, facts: TaskFacts::default() }
        };
        let tasks = point
            .tasks
            .iter()
            .enumerate()
            .filter(|&(place, _)| plan.solo.is_none_or(|victim| victim == place));
        let (number, members) = (run.trials.len(), tasks.map(member).collect());
        Self {
            plan,
            point,
            number,
            members,
            duration,
            ends_with_victims: false,
            stopping_time: Nanos::ZERO,
            contexts: HashMap::new(),
        }
    }

    pub(super) fn preparation(&self, worker: usize) -> Order {
        let sharing = self.point.sharing;
        let green = self
            .point
            .tasks
            .iter()
            .positions(|task| sharing == Sharing::Green && task.spec.device.is_gpu())
            .collect_vec();
        let assignment = |(index, member): (usize, &Member)| {
            let shares = |other: &&Member| {
                let one_context = sharing == Sharing::Mps || other.worker == worker;
                other.place != member.place
                    && one_context
                    && other.task.spec.device.may_be(member.task.spec.device)
            };
            Assignment {
                index,
                spec: member.task.spec.clone(),
                inputs: member.inputs.clone(),
                partition: green.iter().position(|&place| place == member.place),
                shares_with: self
                    .members
                    .iter()
                    .filter(shares)
                    .map(|other| other.task.spec.name.clone())
                    .collect(),
            }
        };
        Order::Prepare {
            trial: self.number,
            tasks: self
                .members
                .iter()
                .enumerate()
                .filter(|(_, member)| member.worker == worker)
                .map(assignment)
                .collect(),
            partitions: green
                .iter()
                .map(|&place| &self.point.tasks[place])
                .map(|task| (task.spec.device, task.sms))
                .collect(),
        }
    }

    /// Holds what the workers found against what was asked for.
    pub(super) fn check_claims(&self) -> Result<()> {
        let mut on_gpus = self.members.iter().filter(|member| member.facts.gpu.is_some());
        on_gpus.try_for_each(|member| {
            self.check_claims_of(member)
                .map_err(|error| error.context(format!("task `{}`", member.task.spec.name)))
        })
    }

    fn check_claims_of(&self, Member { task, inputs, facts, cap, .. }: &Member) -> Result<()> {
        if self.point.sharing != Sharing::Mps {
            ensure!(
                !facts.mps,
                "its process is a client of an MPS daemon, so it would not share by `{}`",
                self.point.sharing
            );
            // The plan has checked this too, but only now is it known which GPU each task is on.
            let neighbours = self.members.iter().filter(|other| other.facts.gpu == facts.gpu);
            return task
                .check_time_slicing(neighbours.map(|other| &other.task))
                .map_err(|cause| anyhow!(cause));
        }
        ensure!(
            facts.mps,
            "MPS did not take effect: its process could not reach the daemon, and would have been time-sliced"
        );
        if let Some(((asked, total), granted)) = cap.zip(inputs.whole_sms).zip(facts.sms) {
            let capped = granted < total || asked.next_multiple_of(2) >= total;
            ensure!(
                granted >= asked && capped,
                "the MPS cap did not take effect: it asked for {asked} SMs, and got {granted}"
            );
        }
        Ok(())
    }

    /// Each GPU in use, and the worker that reads its clock.
    pub(super) fn clock_readers(&self) -> Vec<(DeviceId, usize)> {
        let readers =
            self.members.iter().filter_map(|member| Some((member.facts.gpu?, member.worker)));
        readers.unique_by(|&(gpu, _)| gpu).collect()
    }

    /// How many processes the run itself has on a GPU. Programs and MPS servers cannot be counted.
    pub(super) fn own_processes(&self, gpu: DeviceId) -> Option<u32> {
        let countable = self.point.sharing != Sharing::Mps
            && !self.members.iter().any(|member| member.task.spec.kind.is_program());
        self.contexts.get(&gpu).copied().filter(|_| countable)
    }
}
