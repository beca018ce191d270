//! The variables that put a point's processes under MPS, or keep them out.

use std::ops::Range;

use itertools::Itertools;
use model::facts::DeviceId;
use preload::SmRange;
use processes::mps::{CAP_VARIABLE, NO_DAEMON, OWNED_VARIABLE, PIPE_VARIABLE, PRIORITY_VARIABLE};
use serde::{Deserialize, Serialize};
use testbench::{Error, Result, partition};
use workloads::gpu::Priority;

use super::contexts;
use super::mps_daemon::{DaemonAddress, VISIBLE_VARIABLE};
use super::placement::Environment;
use crate::{PlannedTask, PointPlan};

/// What a process must be started with. A worker serves any process that needs the same.
#[derive(Clone, PartialEq)]
pub(crate) struct Needs {
    pub(crate) env: Environment,
    pub(crate) devices: Vec<DeviceId>,
}

/// A GPU as a process outside MPS sees it. A daemon numbers its GPUs afresh, and a cap hides SMs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WholeGpu {
    pub(crate) uuid: DeviceId,
    pub(crate) sms: u32,
    /// The SMs in each group that a partition can have, or why there are no partitions.
    pub(crate) group_sizes: Result<Vec<u32>, String>,
}

/// A task's place under MPS.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MpsClient {
    pub(crate) gpu: DeviceId,
    pub(crate) whole_sms: u32,
    /// The SMs that its cap is meant to come to.
    pub(crate) cap: Option<u32>,
    partition: Option<SmRange>,
}

impl MpsClient {
    /// Its partition, as the preloaded library takes it.
    pub(crate) fn sm_range(self) -> Option<String> {
        self.partition.map(|range| range.to_string())
    }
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

/// The variable that puts a task's process behind the programs whose `priority` is high.
fn lower_priority(point: &PointPlan, task: &PlannedTask) -> Option<(String, String)> {
    let mut urgent = point.tasks.iter().filter(|own| own.spec.gpu.priority == Priority::High);
    let is_lowered = point.uses_mps()
        && task.spec.device.is_gpu()
        && urgent.clone().any(|own| own.spec.is_gpu_program())
        && urgent.all(|own| own.process != task.process);
    is_lowered.then(|| (PRIORITY_VARIABLE.into(), "1".into()))
}

/// The variables that a program gets, as far as a plan can tell. What only a run knows is in angle brackets.
pub fn planned_variables(point: &PointPlan, task: &PlannedTask) -> Environment {
    let mut env = outside_mps(point.processes[task.process].clone());
    let mut set = |name: &str, value: &str| drop(env.insert(name.into(), value.into()));
    if task.spec.device.is_gpu() {
        set(VISIBLE_VARIABLE, &format!("<UUID of GPU {}>", task.spec.device));
        if point.uses_mps() {
            set(PIPE_VARIABLE, "<private folder>");
            set(OWNED_VARIABLE, "<private folder>");
        }
        if point.may_start_ahead(task) {
            set(
                preload::PRELOAD_VARIABLE,
                &format!("<{}, if it starts ahead>", preload::file_name()),
            );
            set(preload::REPORT_VARIABLE, "<private file, if it starts ahead>");
        }
        if point.sharing.is_partitioned() {
            set(preload::PRELOAD_VARIABLE, &format!("<{}>", preload::file_name()));
            set(preload::SMS_VARIABLE, "<FIRST..END>");
            set(preload::REPORT_VARIABLE, "<private file>");
        } else if let Some(cap) = task.sms {
            set(CAP_VARIABLE, &format!("<share for {cap} SMs>"));
        }
    }
    lower_priority(point, task).into_iter().chain(env).collect()
}

/// The SMs of each task's partition, in the order of the tasks.
fn sm_ranges(point: &PointPlan, gpus: &[Option<&WholeGpu>]) -> Result<Vec<Option<SmRange>>> {
    let mut ranges = vec![None; gpus.len()];
    for gpu in gpus.iter().flatten().unique_by(|gpu| gpu.uuid) {
        let here = gpus.iter().positions(|own| own.is_some_and(|own| own.uuid == gpu.uuid));
        let size = |task: usize| point.tasks[task].sms.map(|sms| sms.size(gpu.sms));
        let groups = gpu.group_sizes.clone().map_err(Error::NoSuchSharing)?;
        let own = partition::sm_ranges(&groups, &here.clone().map(size).collect_vec());
        for (task, Range { start, end }) in here.zip(own.map_err(contexts::unfit_as_no_sharing)?) {
            ranges[task] = Some(SmRange { first: start, end });
        }
    }
    Ok(ranges)
}

/// What each process of a point under MPS needs, and each task's place. `gpus` has each task's GPU.
pub(crate) fn under_mps(
    point: &PointPlan,
    gpus: &[Option<&WholeGpu>],
    daemon: &DaemonAddress,
) -> Result<(Vec<Needs>, Vec<Option<MpsClient>>)> {
    let is_partitioned = point.sharing.is_partitioned();
    let ranges = if is_partitioned { sm_ranges(point, gpus)? } else { vec![None; gpus.len()] };
    let (mut needs, mut clients) = (needs(point), vec![None; gpus.len()]);
    for (index, (task, gpu)) in point.tasks.iter().zip(gpus).enumerate() {
        let Some(&WholeGpu { uuid, sms: whole_sms, .. }) = *gpu else { continue };
        let cap = task.sms.filter(|_| !is_partitioned).map(|sms| sms.of(whole_sms));
        if let Some(asked) = cap.filter(|&asked| asked > whole_sms) {
            return Err(Error::NoSuchSharing(format!(
                "task `{}`: it asks for {asked} SMs, and its GPU has {whole_sms}",
                task.spec.name
            )));
        }
        let env = &mut needs[task.process].env;
        *env = lower_priority(point, task).into_iter().chain(std::mem::take(env)).collect();
        env.extend(daemon.client_variables());
        env.extend(cap.map(|asked| (CAP_VARIABLE.into(), percentage(asked, whole_sms))));
        clients[index] = Some(MpsClient { gpu: uuid, whole_sms, cap, partition: ranges[index] });
    }
    Ok((needs, clients))
}
