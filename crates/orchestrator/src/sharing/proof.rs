//! Showing that a way of sharing took effect, and that it leaves the instruments able to measure.

use anyhow::{Result, ensure};
use model::facts::TaskFacts;
use workloads::kinds::copy::Watcher;

use super::environment::MpsClient;
use super::mode::{Sharing, mps_refusal};
use crate::{PlannedTask, PointPlan};

/// Refuses a gate or a page watcher that would time-slice with any of `neighbours`, the tasks on
/// its GPU. Each is a kernel, so it would take turns with them and change what is measured.
pub(crate) fn check_time_slicing<'a>(
    sharing: Sharing,
    task: &PlannedTask,
    neighbours: impl Iterator<Item = &'a PlannedTask>,
) -> Result<(), String> {
    let mut elsewhere =
        neighbours.filter(|other| sharing.is_time_sliced() && other.process != task.process);
    if task.spec.is_gated()
        && let Some(other) = elsewhere.next()
    {
        return Err(format!(
            "a gated launch holds the GPU while it waits, so it cannot time-slice with `{}`: \
             give both one `process`, or launch directly",
            other.spec.name
        ));
    }
    if task.spec.kind.copies().any(|copy| copy.watch == Some(Watcher::Gpu))
        && let Some(other) = elsewhere.find(|other| other.spec.may_launch_kernels())
    {
        return Err(format!(
            "the GPU's watcher is a kernel, so it would stamp pages late if it time-sliced with `{}`: \
             use another `sharing`, or watch a copy `from` the GPU with `watch = \"cpu\"`",
            other.spec.name
        ));
    }
    Ok(())
}

/// Whether a trial has a program in a partition, and has not reached its end, where confinement is proved.
/// Its figures could stand under a way of sharing that did not hold.
pub(crate) fn is_unproved(trial: &model::run::Trial) -> bool {
    !trial.complete
        && trial.tasks.iter().any(|task| task.facts.env.contains_key(preload::SMS_VARIABLE))
}

/// Refuses a task that cannot be under MPS, where a program beside it has put the point there.
pub(crate) fn check_fits_mps(point: &PointPlan, task: &PlannedTask) -> Result<(), String> {
    let refusal = mps_refusal(&task.spec).filter(|_| point.uses_mps());
    refusal.map_or(Ok(()), |(_, reason)| Err(reason.into()))
}

/// Holds what the driver said of a GPU task against what was asked for. A partition is proved as it is made.
pub(crate) fn check_mps(
    sharing: Sharing,
    client: Option<MpsClient>,
    facts: &TaskFacts,
) -> Result<()> {
    let Some(MpsClient { whole_sms, cap, .. }) = client else {
        ensure!(
            !facts.mps,
            "its process is a client of an MPS daemon, so it would not share by `{sharing}`"
        );
        return Ok(());
    };
    ensure!(
        facts.mps,
        "MPS did not take effect: its process could not reach the daemon, and would have been time-sliced"
    );
    if let Some((asked, granted)) = cap.zip(facts.sms) {
        let capped = granted < whole_sms || asked.next_multiple_of(2) >= whole_sms;
        ensure!(
            granted >= asked && capped,
            "the MPS cap did not take effect: it asked for {asked} SMs, and got {granted}"
        );
    }
    Ok(())
}
