//! Before the start: every task built, warm and calibrated.

use anyhow::anyhow;
use model::facts::{GpuFacts, NvmlFacts, TaskFacts};
use testbench::time::now;
use workloads::Kind;

use super::cast::{Cast, Member};
use super::{Ending, Runner};
use crate::protocol::{Order, Reply};

pub(super) fn out_of_turn(reply: &Reply) -> Ending {
    anyhow!("a worker answered out of turn: {reply:?}").into()
}

/// Tasks that do the same work on the same SMs share a calibration.
pub(super) fn calibration_key(facts: &TaskFacts, kind: &Kind) -> String {
    format!("{:?}", (facts.gpu, facts.sms, kind))
}

impl Runner<'_> {
    /// Every worker takes part, so that idle ones free what they held before the start.
    pub(super) fn prepare(&mut self, cast: &mut Cast) -> Result<(), Ending> {
        let workers = self.pool.numbers();
        workers.iter().for_each(|&worker| self.pool.send(worker, cast.preparation(worker)));
        for reply in self.gather(cast, workers, "become ready")? {
            let (tasks, gpus, stopping_time) = match reply {
                Reply::Ready { tasks, gpus, stopping_time } => (tasks, gpus, stopping_time),
                Reply::NoSuchSharing(reason) => {
                    return Err(testbench::Error::NoSuchSharing(reason).into());
                }
                _ => return Err(out_of_turn(&reply)),
            };
            cast.stopping_time += stopping_time;
            tasks.into_iter().for_each(|(index, facts)| cast.members[index].learn(facts));
            for mut gpu in gpus {
                *cast.contexts.entry(gpu.id).or_default() += 1;
                if self.run.devices.iter().all(|known| known.id != gpu.id) {
                    // A capped MPS client sees only its share.
                    gpu.sms = self
                        .probed
                        .values()
                        .find(|(id, _)| *id == gpu.id)
                        .map_or(gpu.sms, |&(_, sms)| sms);
                    gpu.nvml = self.take_on(&gpu)?;
                    self.run.devices.push(gpu);
                }
            }
        }
        Ok(())
    }

    /// For a GPU that is new to the run.
    pub(super) fn take_on(&mut self, gpu: &GpuFacts) -> anyhow::Result<NvmlFacts> {
        // MIG instances share a chip, whose settings are changed once.
        if let Some(sibling) = self.run.devices.iter().find(|known| known.pci_id == gpu.pci_id) {
            return Ok(sibling.nvml.clone());
        }
        let (facts, guard) = ::clocks::take_on(self.pool.program(), gpu, self.control)?;
        self.guards.extend(guard);
        Ok(facts)
    }

    /// One task at a time, so that each is timed alone.
    pub(super) fn calibrate(&mut self, cast: &mut Cast) -> Result<(), Ending> {
        for index in 0..cast.members.len() {
            let Member { task, worker, facts, .. } = &cast.members[index];
            if task.spec.kind.work().is_none() {
                continue;
            }
            let key = calibration_key(facts, &task.spec.kind);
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
    pub(super) fn gather(
        &mut self,
        cast: &Cast,
        mut waiting: Vec<usize>,
        what: &str,
    ) -> Result<Vec<Reply>, Ending> {
        let (deadline, mut replies) = (now() + cast.point.setup_timeout, Vec::new());
        while !waiting.is_empty() {
            self.tick(cast, None)?;
            if let Some((worker, reply)) = self.pool.hear()? {
                waiting.retain(|&other| other != worker);
                replies.push(reply);
            } else if now() > deadline {
                let who = self.pool.name(waiting);
                return Err(anyhow!(
                    "{who} did not {what} within {} (`setup_timeout`)",
                    cast.point.setup_timeout
                )
                .into());
            }
        }
        Ok(replies)
    }
}
