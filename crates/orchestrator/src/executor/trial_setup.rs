//! The tasks of one trial, and what is known of each as it is set up.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use model::Nanos;
use model::facts::{DeviceId, SmGrant, TaskFacts};
use model::run::TaskRun;
use records::RunFolder;
use workloads::{Lockstep, TrialInputs};

use super::placement::Place;
use crate::protocol::{Assignment, Order};
use crate::sharing::contexts::{self, ContextRequest};
use crate::sharing::{Sharing, proof};
use crate::{PlannedTask, PointPlan};

/// Which trial of a point to run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrialRequest {
    /// The point's number in `run.json`.
    pub point: usize,
    pub repeat: u32,
    /// The victim that runs alone, if this is its baseline.
    pub solo: Option<usize>,
    /// For a point that has no `duration` of its own.
    pub duration: Option<Nanos>,
    /// It ends sooner than its duration if its victims are done.
    pub ends_with_victims: bool,
    /// If its tasks keep step with others that the caller runs itself.
    pub lockstep: Option<Lockstep>,
}

pub(super) struct TrialTask {
    pub(super) planned: PlannedTask,
    pub(super) place: Place,
    context: ContextRequest,
    inputs: TrialInputs,
    pub(super) facts: TaskFacts,
}

impl TrialTask {
    /// Takes what its worker found.
    pub(super) fn set_facts(&mut self, mut facts: TaskFacts) {
        if self.planned.spec.kind.is_program() {
            facts.env = self.place.env.clone().into_iter().chain(facts.env).collect();
        }
        self.facts = match self.place.mps.and_then(|client| client.cap) {
            Some(asked) => {
                TaskFacts { sms_asked: Some(asked), sms_are: Some(SmGrant::Cap), ..facts }
            }
            None => facts,
        };
    }

    pub(super) fn record(&self) -> TaskRun {
        let PlannedTask { spec, group, process, .. } = &self.planned;
        TaskRun {
            name: spec.name.clone(),
            group: group.clone(),
            kind: spec.kind.name().into(),
            records: spec.kind.recording(),
            victim: spec.victim,
            server: spec.kind.server().map(Into::into),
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

pub(super) struct TrialSetup {
    /// Its place among the run's trials.
    pub(super) number: usize,
    sharing: Sharing,
    pub(super) tasks: Vec<TrialTask>,
    partitions: contexts::Partitions,
    /// How many workers, idle or not, hold a context on each GPU.
    pub(super) contexts: HashMap<DeviceId, u32>,
}

impl TrialSetup {
    /// `places` has one for each task of the point.
    pub(super) fn new(
        number: usize,
        point: &PointPlan,
        request: &TrialRequest,
        places: &[Place],
        folder: &RunFolder,
    ) -> Result<Self> {
        // A daemon numbers its GPUs afresh, so its clients name theirs by UUID.
        let device = |(task, place): (&PlannedTask, &Place)| {
            (place.mps.map_or(task.spec.device, |client| client.gpu), task.sms)
        };
        let (partitions, contexts) =
            contexts::requests(point.sharing, point.tasks.iter().zip(places).map(device));
        let all = point.tasks.iter().zip(places).zip(contexts).enumerate();
        let own = all.filter(|&(place, _)| point.takes_part(place, request.solo));
        let own = own.map(|(_, task)| task).collect_vec();
        let lockstep = request.lockstep.clone().unwrap_or(Lockstep {
            tasks: own.iter().filter(|((task, _), _)| task.spec.lockstep).count() as u64,
            count_file: folder.output_stem(number, 0)?.with_file_name("lockstep"),
        });
        let horizon = request.duration.unwrap_or_else(|| point.horizon());
        let task = |(index, ((planned, place), context)): (
            _,
            ((&PlannedTask, &Place), ContextRequest),
        )| {
            let inputs = TrialInputs {
                seed: planned.seed_of(request.repeat),
                horizon: Some(horizon),
                whole_sms: place.mps.map(|client| client.whole_sms),
                lockstep: Some(lockstep.clone()),
                output: Some(folder.output_stem(number, index)?),
                setup_timeout: Some(workloads::SetupTimeout::from_now(point.setup_timeout)),
            };
            let mut own = planned.clone();
            // A server that stays up for a victim alone is not itself alone.
            own.spec.victim &= request.solo.is_none_or(|victim| point.tasks[victim] == *planned);
            anyhow::Ok(TrialTask {
                planned: own,
                place: place.clone(),
                context,
                inputs,
                facts: TaskFacts::default(),
            })
        };
        let tasks = own.into_iter().enumerate().map(task).try_collect()?;
        Ok(Self { number, sharing: point.sharing, tasks, partitions, contexts: HashMap::new() })
    }

    /// What `worker` is to set up, which may be nothing.
    pub(super) fn preparation(&self, worker: usize) -> Order {
        let assignment = |(index, task): (usize, &TrialTask)| {
            // The clients of one MPS daemon share its context.
            let shares_context = |other: &&TrialTask| {
                !std::ptr::eq(*other, task)
                    && (task.place.mps.is_some() || other.place.worker == worker)
                    && other.context.device.may_be(task.context.device)
            };
            let others = self.tasks.iter().filter(shares_context);
            Assignment {
                index,
                spec: task.planned.spec.clone(),
                inputs: task.inputs.clone(),
                context: task.context,
                shares_with: others.map(|other| other.planned.spec.name.clone()).collect(),
                sm_range: task.place.mps.and_then(|client| client.sm_range()),
            }
        };
        let own = self.tasks.iter().enumerate().filter(|(_, task)| task.place.worker == worker);
        Order::Prepare {
            trial: self.number,
            tasks: own.map(assignment).collect(),
            partitions: self.partitions.clone(),
        }
    }

    /// Holds what the workers found against what was asked for.
    pub(super) fn check_sharing(&self) -> Result<()> {
        let check = |TrialTask { planned, place, facts, .. }: &TrialTask| {
            proof::check_mps(self.sharing, place.mps, facts)?;
            // The plan has checked this too, but only now is it known which GPU each task is on.
            let neighbours = self.tasks.iter().filter(|other| other.facts.gpu == facts.gpu);
            proof::check_time_slicing(self.sharing, planned, neighbours.map(|other| &other.planned))
                .map_err(|cause| anyhow!(cause))
        };
        let mut on_gpus = self.tasks.iter().filter(|task| task.facts.gpu.is_some());
        on_gpus.try_for_each(|task| {
            check(task).with_context(|| format!("task `{}`", task.planned.spec.name))
        })
    }

    /// Each GPU in use, and the worker that reads its clock.
    pub(super) fn clock_readers(&self) -> Vec<(DeviceId, usize)> {
        let readers =
            self.tasks.iter().filter_map(|task| Some((task.facts.gpu?, task.place.worker)));
        readers.unique_by(|&(gpu, _)| gpu).collect()
    }

    /// How many processes the run itself has on a GPU. Programs and MPS servers cannot be counted.
    pub(super) fn own_processes(&self, gpu: DeviceId) -> Option<u32> {
        let is_counted =
            |task: &TrialTask| task.place.mps.is_none() && !task.planned.spec.kind.is_program();
        self.contexts.get(&gpu).copied().filter(|_| self.tasks.iter().all(is_counted))
    }
}
