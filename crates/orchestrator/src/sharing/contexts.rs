//! The context that each task gets within its process. Contexts outlast their tasks.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use itertools::Itertools;
use model::facts::{DeviceId, GpuFacts, SmGrant, TaskFacts};
use serde::{Deserialize, Serialize};
use testbench::partition::{self, Partition, Size};
use testbench::{ClockLink, Context, Device, Error, Result};

use super::mode::Sharing;
use super::sms::Sms;

/// Each green context of a point: its device, and the SMs that its task asks for.
pub(crate) type Partitions = Vec<(DeviceId, Option<Sms>)>;

/// The context that a task needs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ContextRequest {
    pub(crate) device: DeviceId,
    /// Its place among the point's partitions.
    pub(crate) partition: Option<usize>,
}

/// The partitions of all these tasks, so that a victim alone gets the same SMs, and each task's request.
pub(crate) fn requests(
    sharing: Sharing,
    tasks: impl Iterator<Item = (DeviceId, Option<Sms>)>,
) -> (Partitions, Vec<ContextRequest>) {
    let mut partitions = Partitions::new();
    let request = |(device, sms): (DeviceId, _)| {
        let partition = (sharing.is_partitioned() && device.is_gpu()).then_some(partitions.len());
        partitions.extend(partition.map(|_| (device, sms)));
        ContextRequest { device, partition }
    };
    let requests = tasks.map(request).collect();
    (partitions, requests)
}

/// Partitions that do not fit are a reason to skip their point.
pub(super) fn unfit_as_no_sharing(error: Error) -> Error {
    match error {
        Error::Unfit(reason) => Error::NoSuchSharing(reason),
        other => other,
    }
}

struct Gpu {
    context: Context,
    link: ClockLink,
    /// The present split: what was asked for, and what that gave.
    requests: Vec<Option<Size>>,
    partitions: Vec<Partition>,
}

/// By UUID.
#[derive(Default)]
pub(crate) struct Contexts(HashMap<DeviceId, Gpu>);

/// Where a task runs.
#[derive(Default)]
pub(crate) struct TaskContext {
    /// `None` on the CPU.
    pub(crate) context: Option<Context>,
    /// In a green context: the SMs that it asked for, and those that it has.
    green: Option<(Option<u32>, Vec<u32>)>,
}

impl TaskContext {
    /// In a green context, how many SMs it has.
    pub(crate) fn sms(&self) -> Option<usize> {
        self.green.as_ref().map(|(_, sm_ids)| sm_ids.len())
    }

    pub(crate) fn describe(self, facts: TaskFacts) -> TaskFacts {
        let Some((sms_asked, sm_ids)) = self.green else { return facts };
        let sms_are = Some(if sms_asked.is_some() { SmGrant::Own } else { SmGrant::Rest });
        TaskFacts { sms_asked, sms_are, sm_ids: (!facts.mps).then_some(sm_ids), ..facts }
    }
}

impl Contexts {
    pub(crate) fn open(
        &mut self,
        ContextRequest { device, partition }: ContextRequest,
        partitions: &Partitions,
    ) -> Result<TaskContext> {
        if !device.is_gpu() {
            return Ok(TaskContext::default());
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
            return Ok(TaskContext { context: Some(gpu.context.clone()), green: None });
        };

        let here = partitions.iter().positions(|&(named, _)| device.is(named)).collect_vec();
        let total = device.sms()?;
        let requests =
            here.iter().map(|&place| partitions[place].1.map(|sms| sms.size(total))).collect_vec();
        if gpu.requests != requests {
            (gpu.requests, gpu.partitions) = Default::default();
            gpu.partitions =
                partition::split(&gpu.context, &requests).map_err(unfit_as_no_sharing)?;
            gpu.requests = requests;
        }
        let own = here
            .iter()
            .position(|&place| place == partition)
            .expect("its own request is on its device");
        let Partition { context, sm_ids } = &gpu.partitions[own];
        Ok(TaskContext {
            context: Some(context.clone()),
            green: Some((gpu.requests[own].map(Size::count), sm_ids.clone())),
        })
    }

    pub(crate) fn link(&self, gpu: DeviceId) -> &ClockLink {
        &self.0[&gpu].link
    }

    pub(crate) fn facts(&self) -> Result<Vec<GpuFacts>> {
        self.0.values().map(|gpu| gpu.context.facts().cloned()).collect()
    }
}
