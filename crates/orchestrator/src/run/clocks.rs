//! Before and after a trial: tying each GPU's clock to the host's, and looking for other tenants.

use anyhow::anyhow;
use indexmap::IndexMap;
use model::Nanos;
use model::clock::{Anchor, ClockMap};
use model::facts::DeviceId;
use model::run::Tenancy;
use testbench::time::now;

use super::cast::Cast;
use super::setup::out_of_turn;
use super::{Ending, Runner};
use crate::protocol::{Order, Reply};

/// Between the two anchors that give the provisional drift, if gated launches steer by it.
const GATED_DRIFT_BASELINE: Nanos = Nanos::millis(400);
const PATIENCE: Nanos = Nanos::millis(1200);

type ByGpu<T> = IndexMap<DeviceId, T>;

impl Runner<'_> {
    fn anchor(&mut self, gpu: DeviceId, worker: usize, patience: Nanos) -> Result<Anchor, Ending> {
        self.pool.send(worker, Order::Anchor(gpu));
        let deadline = now() + patience;
        while now() < deadline || !self.pool.is_up_to_date() {
            if let Some((_, Reply::Anchored(anchor))) = self.pool.hear()? {
                return Ok(anchor);
            }
        }
        Err(anyhow!("{} did not read the GPU's clock within {patience}", self.pool.name([worker]))
            .into())
    }

    fn inspect(&mut self, cast: &Cast, gpu: DeviceId, worker: usize) -> Result<Tenancy, Ending> {
        self.pool.send(worker, Order::Inspect(gpu));
        let listed = self
            .run
            .devices
            .iter()
            .find(|device| device.id == gpu)
            .and_then(testbench::nvml::process_count);
        let other_processes =
            listed.zip(cast.own_processes(gpu)).map(|(listed, own)| listed.saturating_sub(own));
        match self.gather(cast, vec![worker], "get a turn on the GPU")?.remove(0) {
            Reply::Inspected(longest_gap_ns) => Ok(Tenancy { longest_gap_ns, other_processes }),
            reply => Err(out_of_turn(&reply)),
        }
    }

    /// The provisional mappings. The look for other tenants fills the time between their two anchors.
    pub(super) fn open_clocks(
        &mut self,
        cast: &Cast,
    ) -> Result<(ByGpu<ClockMap>, ByGpu<Tenancy>), Ending> {
        let gated = cast.members.iter().any(|member| member.task.spec.is_gated());
        let (mut clocks, mut tenancy) = (ByGpu::new(), ByGpu::new());
        for (gpu, worker) in cast.clock_readers() {
            let first = self
                .anchors
                .get(&gpu)
                .copied()
                .map_or_else(|| self.anchor(gpu, worker, PATIENCE), Ok)?;
            while gated && now() < first.host + GATED_DRIFT_BASELINE {
                self.tick(cast, None)?;
                self.pool.hear()?;
            }
            tenancy.insert(gpu, self.inspect(cast, gpu, worker)?);
            let last = self.anchor(gpu, worker, PATIENCE)?;
            self.anchors.insert(gpu, last);
            clocks.insert(gpu, ClockMap { first, last });
        }
        Ok((clocks, tenancy))
    }

    /// Replaces each provisional mapping with one that brackets the trial.
    pub(super) fn close_clocks(&mut self, cast: &Cast, patience: Nanos) -> Result<(), Ending> {
        for (gpu, worker) in cast.clock_readers() {
            let last = self.anchor(gpu, worker, patience)?;
            self.run.trials[cast.number].clocks[&gpu] =
                ClockMap { first: self.anchors[&gpu], last };
        }
        Ok(())
    }
}
