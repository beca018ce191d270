//! Giving each task of a trial a worker, whose variables put it under MPS or keep it out.

use anyhow::anyhow;
use itertools::Itertools;
use model::facts::DeviceId;
use processes::mps::{CAP_VARIABLE, NO_DAEMON, PIPE_VARIABLE};

use super::cast::Cast;
use super::pool::Needs;
use super::setup::out_of_turn;
use super::{Ending, Runner};
use crate::mps::{self, Daemon};
use crate::plan::{Environment, PlannedTask, PointPlan, Sharing};
use crate::protocol::{Order, Reply};

/// Each process of the point, kept away from any daemon that the machine has of its own.
pub(super) fn plain_needs(point: &PointPlan) -> Vec<Needs> {
    let needs = |(process, env): (usize, &Environment)| {
        let devices =
            point.tasks.iter().filter(|task| task.process == process).map(|task| task.spec.device);
        let mut needs = Needs { env: env.clone(), devices: devices.sorted().dedup().collect() };
        needs.env.entry(PIPE_VARIABLE.into()).or_insert(NO_DAEMON.into());
        needs
    };
    point.processes.iter().enumerate().map(needs).collect()
}

/// MPS takes a percentage, and rounds it down to whole pairs of SMs.
fn percentage(sms: u32, total: u32) -> String {
    format!(
        "{:.2}",
        (100.0 * (f64::from(sms.next_multiple_of(2)) + 0.5) / f64::from(total)).min(100.0)
    )
}

impl Runner<'_> {
    pub(super) fn seat(&mut self, cast: &mut Cast) -> Result<(), Ending> {
        let mut needs = plain_needs(cast.point);
        if cast.point.sharing == Sharing::Mps {
            self.put_under_mps(cast, &mut needs)?;
        } else if self.daemon.is_some() {
            self.clear();
        }
        let seats = self.pool.seat(&needs)?;
        cast.members.iter_mut().for_each(|member| member.worker = seats[member.task.process]);
        Ok(())
    }

    /// Starts the daemon of a point under MPS. Gives the variables that make a process its client,
    /// and the UUID of `device`, which must be one of its GPUs.
    pub(super) fn invite(
        &mut self,
        cast: &mut Cast,
        device: DeviceId,
    ) -> Result<(Environment, DeviceId), Ending> {
        let mut needs = plain_needs(cast.point);
        let mut guest = PlannedTask { process: 0, ..cast.point.tasks[0].clone() };
        guest.spec.device = device;
        let (gpu, _) = self.probe(cast, &guest, &needs)?;
        self.put_under_mps(cast, &mut needs)?;
        let daemon = self.daemon.as_ref().expect("it was just started");
        if !daemon.visible.contains(&gpu.to_string()) {
            return Err(anyhow!(
                "no task of the experiment runs on GPU {device}, so MPS does not serve it"
            )
            .into());
        }
        Ok((daemon.client_variables().collect(), gpu))
    }

    /// Ends every worker, and only then any daemon that they are clients of.
    pub(super) fn clear(&mut self) {
        self.pool.keep_only(&[]);
        self.daemon = None;
    }

    /// A daemon numbers its GPUs afresh, so under MPS everything goes by UUID.
    fn put_under_mps(&mut self, cast: &mut Cast, needs: &mut [Needs]) -> Result<(), Ending> {
        mps::available()?;
        let point = cast.point;
        let on_gpus = || point.tasks.iter().filter(|task| task.spec.device.is_gpu());
        let gpus: Vec<_> = on_gpus().map(|task| self.probe(cast, task, needs)).try_collect()?;
        let visible = gpus.iter().map(|(gpu, _)| gpu).sorted().dedup().join(",");
        if self.daemon.as_ref().is_none_or(|daemon| daemon.visible != visible) {
            self.clear();
            self.daemon =
                Some(Daemon::start(self.pool.program(), &self.folder.mps_logs(), &visible)?);
        }
        let daemon = self.daemon.as_ref().expect("it was just started");

        for (task, (gpu, total)) in on_gpus().zip(gpus) {
            let env = &mut needs[task.process].env;
            env.extend(daemon.client_variables());
            let asked = task.sms.map(|sms| sms.of(total));
            if let Some(asked) = asked.filter(|&asked| asked > total) {
                return Err(testbench::Error::NoSuchSharing(format!(
                    "task `{}`: it asks for {asked} SMs, and its GPU has {total}",
                    task.spec.name
                ))
                .into());
            }
            env.extend(asked.map(|asked| (CAP_VARIABLE.into(), percentage(asked, total))));
            if let Some(member) =
                cast.members.iter_mut().find(|member| member.task.spec.name == task.spec.name)
            {
                (member.task.spec.device, member.inputs.whole_sms) = (gpu, Some(total));
                member.cap = asked;
            }
        }
        Ok(())
    }

    /// The UUID and the SMs of a task's GPU. A worker finds out, since the orchestrator stays clear of CUDA.
    pub(super) fn probe(
        &mut self,
        cast: &Cast,
        task: &PlannedTask,
        needs: &[Needs],
    ) -> Result<(DeviceId, u32), Ending> {
        let needs = &needs[task.process];
        let key = (needs.env.clone(), task.spec.device);
        if let Some(&known) = self.probed.get(&key) {
            return Ok(known);
        }
        let worker = self.pool.seat(std::slice::from_ref(needs))?[0];
        self.pool.send(worker, Order::Probe(task.spec.device));
        let reply =
            self.gather(cast, vec![worker], "find its GPU").map_err(|ending| match ending {
                Ending::Failed(error) => error.context(format!("task `{}`", task.spec.name)).into(),
                signal => signal,
            });
        match reply?.remove(0) {
            Reply::Probed { gpu, sms } => Ok(*self.probed.entry(key).or_insert((gpu, sms))),
            reply => Err(out_of_turn(&reply)),
        }
    }
}
