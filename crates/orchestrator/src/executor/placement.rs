//! Giving each process of a point a worker, and starting the MPS daemon that they need.

use std::collections::HashMap;

use model::facts::DeviceId;

use super::supervisor::{Supervisor, out_of_turn};
use crate::protocol::{Order, Reply};
use crate::sharing::Environment;
use crate::sharing::environment::{self, MpsClient, Needs, WholeGpu};
use crate::sharing::mps_daemon::{self, Daemon, DaemonAddress};
use crate::{Ending, PointPlan};

/// Where one task of a point runs.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) worker: usize,
    /// The variables of that worker.
    pub(super) env: Environment,
    pub(super) mps: Option<MpsClient>,
}

#[derive(Default)]
pub(super) struct Placer {
    pub(super) daemon: Option<Daemon>,
    /// Each device, as a process with these variables sees it.
    probed: HashMap<(Environment, DeviceId), WholeGpu>,
}

fn address(gpus: &[Option<&WholeGpu>]) -> DaemonAddress {
    DaemonAddress::serving(gpus.iter().flatten().map(|gpu| gpu.uuid))
}

impl Placer {
    /// A place for each task of the point, whether or not it is in the trial. `reserved` has the worker
    /// of each process whose program was started ahead.
    pub(super) fn place(
        &mut self,
        supervisor: &mut Supervisor,
        point: &PointPlan,
        reserved: &HashMap<usize, usize>,
    ) -> Result<Vec<Place>, Ending> {
        self.provide_daemon(supervisor, point)?;
        let (needs, clients) = self.lay_out(point)?;
        let workers = supervisor.pool.assign(&needs, reserved)?;
        let place = |(process, mps): (usize, _)| Place {
            worker: workers[process],
            env: needs[process].env.clone(),
            mps,
        };
        Ok(point.tasks.iter().map(|task| task.process).zip(clients).map(place).collect())
    }

    /// What each process needs, and each task's place under MPS. A point under MPS must have been probed.
    pub(super) fn lay_out(
        &self,
        point: &PointPlan,
    ) -> testbench::Result<(Vec<Needs>, Vec<Option<MpsClient>>)> {
        if !point.uses_mps() {
            return Ok((environment::needs(point), vec![None; point.tasks.len()]));
        }
        let gpus = self.gpus(point).expect("the point has been probed");
        environment::under_mps(point, &gpus, &address(&gpus))
    }

    /// The GPU of each task that has one, if all have been probed.
    pub(super) fn gpus(&self, point: &PointPlan) -> Option<Vec<Option<&WholeGpu>>> {
        let needs = environment::needs(point);
        let of = |(process, device): (usize, DeviceId)| match device.is_gpu() {
            true => self.probed.get(&(needs[process].env.clone(), device)).map(Some),
            false => Some(None),
        };
        point.tasks.iter().map(|task| (task.process, task.spec.device)).map(of).collect()
    }

    pub(super) fn probe_all(
        &mut self,
        supervisor: &mut Supervisor,
        point: &PointPlan,
    ) -> Result<(), Ending> {
        let needs = environment::needs(point);
        for task in point.tasks.iter().filter(|task| task.spec.device.is_gpu()) {
            self.probe(supervisor, task.spec.device, &needs[task.process])
                .map_err(|ending| ending.context(format!("task `{}`", task.spec.name)))?;
        }
        Ok(())
    }

    /// Makes sure that a daemon serves the point's GPUs if it is under MPS, and that none does otherwise.
    pub(super) fn provide_daemon(
        &mut self,
        supervisor: &mut Supervisor,
        point: &PointPlan,
    ) -> Result<(), Ending> {
        let mut wanted = None;
        if point.uses_mps() {
            mps_daemon::available()?;
            self.probe_all(supervisor, point)?;
            wanted = self.gpus(point).map(|gpus| address(&gpus));
        }
        if self.daemon.as_ref().map(|daemon| &daemon.address) != wanted.as_ref() {
            self.clear(supervisor);
            let (program, logs) = (supervisor.pool.program(), supervisor.log.folder.mps_logs());
            self.daemon = wanted.map(|own| Daemon::start(program, &logs, own)).transpose()?;
        }
        Ok(())
    }

    /// Ends every worker that is not reserved, and only then any daemon that they are clients of.
    pub(super) fn clear(&mut self, supervisor: &mut Supervisor) {
        supervisor.pool.keep_only(&[]);
        self.daemon = None;
    }

    /// A worker identifies the device, since the orchestrator stays clear of CUDA. Returns its UUID.
    pub(super) fn probe(
        &mut self,
        supervisor: &mut Supervisor,
        device: DeviceId,
        needs: &Needs,
    ) -> Result<DeviceId, Ending> {
        let key = (needs.env.clone(), device);
        if let Some(known) = self.probed.get(&key) {
            return Ok(known.uuid);
        }
        let worker = supervisor.pool.assign(std::slice::from_ref(needs), &HashMap::new())?[0];
        match supervisor.ask(worker, Order::Probe(device), "find its GPU")? {
            Reply::Probed(gpu) => Ok(self.probed.entry(key).or_insert(gpu).uuid),
            reply => Err(out_of_turn(&reply)),
        }
    }

    /// The SMs of a GPU that has been probed. A capped MPS client sees only its share.
    pub(super) fn whole_sms(&self, uuid: DeviceId) -> Option<u32> {
        self.probed.values().find(|gpu| gpu.uuid == uuid).map(|gpu| gpu.sms)
    }
}
