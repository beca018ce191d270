//! Giving each process of a point a worker, and starting the MPS daemon that they need.

use std::collections::HashMap;

use itertools::Itertools;
use model::facts::DeviceId;

use super::supervisor::{Supervisor, out_of_turn};
use crate::protocol::{Order, Reply};
use crate::sharing::Environment;
use crate::sharing::environment::{self, MpsClient, Needs, WholeGpu};
use crate::sharing::mps_daemon::{self, Daemon};
use crate::{Ending, PlannedTask, PointPlan};

/// Where one task of a point runs.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) worker: usize,
    pub(super) mps: Option<MpsClient>,
}

#[derive(Default)]
pub(super) struct Placer {
    pub(super) daemon: Option<Daemon>,
    /// Each device, as a process with these variables sees it.
    probed: HashMap<(Environment, DeviceId), WholeGpu>,
}

impl Placer {
    /// A place for each task of the point, whether or not it is in the trial.
    pub(super) fn place(
        &mut self,
        supervisor: &mut Supervisor,
        point: &PointPlan,
    ) -> Result<Vec<Place>, Ending> {
        let (mut needs, mut clients) = (environment::needs(point), vec![None; point.tasks.len()]);
        if point.sharing.uses_mps() {
            let (gpus, daemon) = self.start_daemon(supervisor, point)?;
            for ((task, gpu), client) in point.tasks.iter().zip(gpus).zip(&mut clients) {
                let Some(gpu) = gpu else { continue };
                let env = &mut needs[task.process].env;
                env.extend(daemon.client_variables());
                *client = Some(environment::join_mps(task, gpu, env)?);
            }
        } else if self.daemon.is_some() {
            self.clear(supervisor);
        }
        let workers = supervisor.pool.assign(&needs)?;
        let places = point.tasks.iter().zip(clients);
        Ok(places.map(|(task, mps)| Place { worker: workers[task.process], mps }).collect())
    }

    /// Makes sure that a daemon serves the point's GPUs. Returns the GPU of each task that has one.
    pub(super) fn start_daemon(
        &mut self,
        supervisor: &mut Supervisor,
        point: &PointPlan,
    ) -> Result<(Vec<Option<WholeGpu>>, &mut Daemon), Ending> {
        mps_daemon::available()?;
        let needs = environment::needs(point);
        let probe = |task: &PlannedTask| {
            let (device, name) = (task.spec.device, &task.spec.name);
            let gpu = device.is_gpu().then(|| self.probe(supervisor, device, &needs[task.process]));
            gpu.transpose().map_err(|ending| ending.context(format!("task `{name}`")))
        };
        let gpus: Vec<_> = point.tasks.iter().map(probe).try_collect()?;
        let visible = gpus.iter().flatten().map(|gpu| gpu.uuid).sorted().dedup().join(",");
        if self.daemon.as_ref().is_none_or(|daemon| daemon.visible != visible) {
            self.clear(supervisor);
            let logs = supervisor.log.folder.mps_logs();
            self.daemon = Some(Daemon::start(supervisor.pool.program(), &logs, &visible)?);
        }
        Ok((gpus, self.daemon.as_mut().expect("it was just started")))
    }

    /// Ends every worker, and only then any daemon that they are clients of.
    pub(super) fn clear(&mut self, supervisor: &mut Supervisor) {
        supervisor.pool.keep_only(&[]);
        self.daemon = None;
    }

    /// A worker identifies the device, since the orchestrator stays clear of CUDA.
    pub(super) fn probe(
        &mut self,
        supervisor: &mut Supervisor,
        device: DeviceId,
        needs: &Needs,
    ) -> Result<WholeGpu, Ending> {
        let key = (needs.env.clone(), device);
        if let Some(&known) = self.probed.get(&key) {
            return Ok(known);
        }
        let worker = supervisor.pool.assign(std::slice::from_ref(needs))?[0];
        match supervisor.ask(worker, Order::Probe(device), "find its GPU")? {
            Reply::Probed(gpu) => Ok(*self.probed.entry(key).or_insert(gpu)),
            reply => Err(out_of_turn(&reply)),
        }
    }

    /// The SMs of a GPU that has been probed. A capped MPS client sees only its share.
    pub(super) fn whole_sms(&self, uuid: DeviceId) -> Option<u32> {
        self.probed.values().find(|gpu| gpu.uuid == uuid).map(|gpu| gpu.sms)
    }
}
