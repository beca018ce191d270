//! The variables that put a point's processes under MPS, or keep them out.

use itertools::Itertools;
use model::facts::DeviceId;
use processes::mps::{CAP_VARIABLE, NO_DAEMON, PIPE_VARIABLE};
use serde::{Deserialize, Serialize};

use super::placement::Environment;
use crate::{PlannedTask, PointPlan};

/// What a process must be started with. A worker serves any process that needs the same.
#[derive(Clone, PartialEq)]
pub(crate) struct Needs {
    pub(crate) env: Environment,
    pub(crate) devices: Vec<DeviceId>,
}

/// A GPU as a process outside MPS sees it. A daemon numbers its GPUs afresh, and a cap hides SMs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct WholeGpu {
    pub(crate) uuid: DeviceId,
    pub(crate) sms: u32,
}

/// A task's place under MPS.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MpsClient {
    pub(crate) gpu: WholeGpu,
    /// The SMs that its cap is meant to come to.
    pub(crate) cap: Option<u32>,
}

/// Keeps a process away from any daemon that the machine has of its own.
pub(crate) fn outside_mps(mut env: Environment) -> Environment {
    env.entry(PIPE_VARIABLE.into()).or_insert(NO_DAEMON.into());
    env
}

/// What each process of the point needs, outside MPS.
pub(crate) fn needs(point: &PointPlan) -> Vec<Needs> {
    let needs = |(process, env): (usize, &Environment)| {
        let own = point.tasks.iter().filter(|task| task.process == process);
        let devices = own.map(|task| task.spec.device).sorted().dedup().collect();
        Needs { env: outside_mps(env.clone()), devices }
    };
    point.processes.iter().enumerate().map(needs).collect()
}

/// MPS takes a percentage, and rounds it down to whole pairs of SMs.
fn percentage(sms: u32, total: u32) -> String {
    let share = (f64::from(sms.next_multiple_of(2)) + 0.5) / f64::from(total);
    format!("{:.2}", (100.0 * share).min(100.0))
}

/// Adds a task's cap to the variables of its process.
pub(crate) fn join_mps(
    task: &PlannedTask,
    gpu: WholeGpu,
    env: &mut Environment,
) -> testbench::Result<MpsClient> {
    let cap = task.sms.map(|sms| sms.of(gpu.sms));
    if let Some(asked) = cap.filter(|&asked| asked > gpu.sms) {
        let (name, total) = (&task.spec.name, gpu.sms);
        let reason = format!("task `{name}`: it asks for {asked} SMs, and its GPU has {total}");
        return Err(testbench::Error::NoSuchSharing(reason));
    }
    env.extend(cap.map(|asked| (CAP_VARIABLE.into(), percentage(asked, gpu.sms))));
    Ok(MpsClient { gpu, cap })
}
