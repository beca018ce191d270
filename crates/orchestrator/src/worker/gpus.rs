//! A worker's contexts, which outlast its tasks.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use itertools::Itertools;
use model::facts::{DeviceId, GpuFacts, SmGrant, TaskFacts};
use testbench::partition::{self, Partition, Size};
use testbench::{ClockLink, Context, Device, Error, Result};

use crate::plan::Sms;

struct Gpu {
    context: Context,
    link: ClockLink,
    /// The present split: what was asked for, and what that gave.
    requests: Vec<Option<Size>>,
    partitions: Vec<Partition>,
}

/// By UUID.
#[derive(Default)]
pub(super) struct Gpus(HashMap<DeviceId, Gpu>);

/// Where a task runs.
#[derive(Default)]
pub(super) struct Seat {
    /// `None` on the CPU.
    pub(super) context: Option<Context>,
    /// In a green context: the SMs that it asked for, and those that it has.
    green: Option<(Option<u32>, Vec<u32>)>,
}

impl Seat {
    pub(super) fn describe(self, facts: TaskFacts) -> TaskFacts {
        let Some((sms_asked, sm_ids)) = self.green else { return facts };
        let sms_are = Some(if sms_asked.is_some() { SmGrant::Own } else { SmGrant::Rest });
        TaskFacts { sms_asked, sms_are, sm_ids: Some(sm_ids), ..facts }
    }
}

impl Gpus {
    /// The context for a task: its device's, or the `partition`th of `partitions`.
    pub(super) fn seat(
        &mut self,
        device: DeviceId,
        partition: Option<usize>,
        partitions: &[(DeviceId, Option<Sms>)],
    ) -> Result<Seat> {
        if !device.is_gpu() {
            return Ok(Seat::default());
        }
        let device = Device::find(device)?;
        let gpu = match self.0.entry(device.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let context = Context::new(device)?;
                place.insert(Gpu {
                    link: ClockLink::new(&context)?,
                    context,
                    requests: Vec::new(),
                    partitions: Vec::new(),
                })
            }
        };
        let Some(partition) = partition else {
            return Ok(Seat { context: Some(gpu.context.clone()), green: None });
        };

        let here = partitions.iter().positions(|&(named, _)| device.is(named)).collect_vec();
        let total = device.sms()?;
        let requests =
            here.iter().map(|&place| partitions[place].1.map(|sms| sms.size(total))).collect_vec();
        if gpu.requests != requests {
            (gpu.requests, gpu.partitions) = Default::default();
            gpu.partitions =
                partition::split(&gpu.context, &requests).map_err(|error| match error {
                    // This is the error that reaches the orchestrator as a reason to skip the point.
                    Error::Unfit(reason) => Error::NoSuchSharing(reason),
                    other => other,
                })?;
            gpu.requests = requests;
        }
        let own = here
            .iter()
            .position(|&place| place == partition)
            .expect("its own request is on its device");
        let Partition { context, sm_ids } = &gpu.partitions[own];
        Ok(Seat {
            context: Some(context.clone()),
            green: Some((gpu.requests[own].map(Size::count), sm_ids.clone())),
        })
    }

    pub(super) fn link(&self, gpu: DeviceId) -> &ClockLink {
        &self.0[&gpu].link
    }

    pub(super) fn facts(&self) -> Result<Vec<GpuFacts>> {
        self.0.values().map(|gpu| gpu.context.facts().cloned()).collect()
    }
}
