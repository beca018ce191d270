//! Before and after a trial: tying each GPU's clock to the host's, and looking for other tenants.

use std::collections::HashMap;

use anyhow::anyhow;
use indexmap::IndexMap;
use model::Nanos;
use model::clock::{Anchor, ClockMap};
use model::facts::DeviceId;
use model::run::Tenancy;
use testbench::time::now;

use super::pool::Pool;
use super::supervisor::{Supervisor, out_of_turn};
use super::trial_setup::TrialSetup;
use crate::Ending;
use crate::protocol::{Order, Reply};

/// Between the two anchors that give the provisional drift, if gated launches steer by it.
const GATED_DRIFT_BASELINE: Nanos = Nanos::millis(400);
const ANCHOR_TIMEOUT: Nanos = Nanos::millis(1200);

type ByGpu<T> = IndexMap<DeviceId, T>;

/// Each GPU's anchor from the trial before, which gives the drift a long baseline.
#[derive(Default)]
pub(super) struct Anchors(HashMap<DeviceId, Anchor>);

fn anchor(pool: &mut Pool, gpu: DeviceId, worker: usize, timeout: Nanos) -> Result<Anchor, Ending> {
    pool.send(worker, Order::Anchor(gpu));
    let deadline = now() + timeout;
    while now() < deadline || !pool.is_up_to_date() {
        if let Some((_, Reply::Anchored(anchor))) = pool.hear()? {
            return Ok(anchor);
        }
    }
    Err(anyhow!("{} did not read the GPU's clock within {timeout}", pool.name([worker])).into())
}

fn inspect(
    supervisor: &mut Supervisor,
    trial: &TrialSetup,
    gpu: DeviceId,
    worker: usize,
) -> Result<Tenancy, Ending> {
    supervisor.pool.send(worker, Order::Inspect(gpu));
    let device = supervisor.log.run().devices.iter().find(|device| device.id == gpu);
    let listed = device.and_then(testbench::nvml::process_count);
    let other_processes =
        listed.zip(trial.own_processes(gpu)).map(|(listed, own)| listed.saturating_sub(own));
    match supervisor.gather(vec![worker], "get a turn on the GPU")?.remove(0).1 {
        Reply::Inspected(longest_gap_ns) => Ok(Tenancy { longest_gap_ns, other_processes }),
        reply => Err(out_of_turn(&reply)),
    }
}

impl Anchors {
    /// The provisional mappings. The look for other tenants fills the time between their two anchors.
    pub(super) fn open(
        &mut self,
        supervisor: &mut Supervisor,
        trial: &TrialSetup,
    ) -> Result<(ByGpu<ClockMap>, ByGpu<Tenancy>), Ending> {
        let gated = trial.tasks.iter().any(|task| task.planned.spec.is_gated());
        let (mut clocks, mut tenancy) = (ByGpu::new(), ByGpu::new());
        for (gpu, worker) in trial.clock_readers() {
            let first = match self.0.get(&gpu) {
                Some(&known) => known,
                None => anchor(&mut supervisor.pool, gpu, worker, ANCHOR_TIMEOUT)?,
            };
            while gated && now() < first.host + GATED_DRIFT_BASELINE {
                supervisor.hear()?;
            }
            tenancy.insert(gpu, inspect(supervisor, trial, gpu, worker)?);
            let last = anchor(&mut supervisor.pool, gpu, worker, ANCHOR_TIMEOUT)?;
            self.0.insert(gpu, last);
            clocks.insert(gpu, ClockMap { first, last });
        }
        Ok((clocks, tenancy))
    }

    /// Replaces each provisional mapping with one that brackets the trial.
    pub(super) fn close(
        &self,
        supervisor: &mut Supervisor,
        trial: &TrialSetup,
        timeout: Nanos,
    ) -> Result<(), Ending> {
        for (gpu, worker) in trial.clock_readers() {
            let last = anchor(&mut supervisor.pool, gpu, worker, timeout)?;
            supervisor.log.edit().trials[trial.number].clocks[&gpu] =
                ClockMap { first: self.0[&gpu], last };
        }
        Ok(())
    }
}
