//! Reading one point of the sweep into its plan.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;
use model::Nanos;
use model::facts::DeviceId;
use settings::{Inactive, Keys, Origin, Positive, Result, Value};
use workloads::gpu::StreamChoice;
use workloads::{Files, Kind, TaskSpec};

use super::document::Document;
use super::limits;
use crate::keys::{
    COUNT, DEVICE, DURATION, NAME, REPEAT, SEED, SETUP_TIMEOUT, SHARING, STAGGER, TIMEOUT,
};
use crate::keys::{Count, Repeat, TASK_KEYS};
use crate::sharing::placement::Processes;
use crate::sharing::{Sharing, proof};
use crate::{PlannedTask, PointPlan};

/// Also returns the keys that have no effect here, by their full names.
pub(super) fn read(
    document: &Document,
    files: &mut Files,
) -> Result<(PointPlan, IndexMap<String, Inactive>)> {
    let mut top = Keys::new(document.top.clone(), Origin::File(0));
    let duration = top.get(DURATION)?.map(|Positive(duration)| duration);
    let seed = top.get(SEED)?.unwrap_or(0);
    let device = top.get(DEVICE)?.unwrap_or(DeviceId::Ordinal(0));
    let sharing = top.get(SHARING)?.unwrap_or_default();

    let (mut tasks, mut names, mut inactive) = (Vec::new(), HashSet::new(), IndexMap::new());
    let (mut processes, mut places) = (Processes::new(sharing), Vec::new());
    for ((name, (table, at)), position) in document.tasks.iter().zip(0..) {
        let spreads = table.get("cpu").is_some_and(
            |cpu| matches!(&cpu.value, Value::Text(text) if text.eq_ignore_ascii_case("auto")),
        );
        let mut table = table.clone();
        table.retain(|key, _| !(spreads && key == "cpu"));
        let mut keys = Keys::new(table.clone(), at.clone());
        keys.node(NAME);
        let mut spec = TaskSpec::read(&mut keys, name, device, files, TASK_KEYS)?;
        let request = processes.request(&mut keys, &spec)?;
        let count = keys.get(COUNT)?.map(|count: Count| count.0);
        let stagger: Nanos = keys
            .get_unless(STAGGER, count.is_none().then_some("the task has no `count`"))?
            .unwrap_or_default();
        let last_release = spec.timing.release + stagger * count.unwrap_or(0).saturating_sub(1);
        if duration.is_some_and(|duration| last_release >= duration) {
            return Err(keys.error(
                "release",
                "`release` is not before the end of `duration`, so the task would never run",
            ));
        }
        spec.timing.cut_trace(duration, count.unwrap_or(1), &keys)?;
        let cores = spreads.then(|| testbench::host::cores().map_or(1, |cores| cores.len()));
        for copy in 0..count.unwrap_or(1) {
            let own_name = if count.is_some() { format!("{name}-{copy}") } else { name.clone() };
            if !names.insert(own_name.clone()) {
                return Err(keys.error(
                    NAME,
                    format!("two tasks are named {own_name:?} once copies are numbered"),
                ));
            }
            limits::check_tasks(names.len(), at)?;
            let mut spec = TaskSpec { name: own_name, ..spec.clone() };
            spec.timing.release += stagger * copy;
            spec.cpu = cores.map(|cores| tasks.len() % cores).or(spec.cpu);
            tasks.push(PlannedTask {
                spec,
                group: name.clone(),
                seed: [seed, position, copy],
                process: processes.place(&request, &keys)?,
                sms: request.sms,
            });
            places.push(
                table
                    .get("watch")
                    .or(table.get("launch"))
                    .or(table.get("server"))
                    .map_or(at, |key| &key.at)
                    .clone(),
            );
        }
        let unasked = format!("it is not a key of the kind `{}`", spec.kind.name());
        inactive.extend(
            keys.inactive(&unasked).into_iter().map(|key| (format!("{name}.{}", key.key), key)),
        );
    }

    let on_cpu =
        sharing != Sharing::default() && !tasks.iter().any(|task| task.spec.device.is_gpu());
    top.get_unless(SHARING, on_cpu.then_some("no task runs on a GPU"))?;
    let plan = PointPlan {
        duration,
        timeout: top
            .get_unless(TIMEOUT, duration.map(|_| "`duration` ends each trial"))?
            .map(|Positive(timeout)| timeout),
        repeat: top.get(REPEAT)?.map_or(1, |repeat: Repeat| repeat.0 as u32),
        sharing,
        setup_timeout: top.get(SETUP_TIMEOUT)?.map_or(Nanos::secs(60), |Positive(timeout)| timeout),
        processes: processes.into_environments(),
        tasks,
    };
    inactive.extend(top.inactive("").into_iter().map(|key| (key.key.clone(), key)));

    if duration.is_none()
        && !plan.tasks.is_empty()
        && plan.tasks.iter().all(|task| !task.spec.timing.is_finite())
    {
        return Err(places[0].error(
            "nothing would end this experiment: give it a `duration`, or give a task `jobs`",
        ));
    }
    let in_lockstep = plan.tasks.iter().zip(&places).filter(|(task, _)| task.spec.lockstep);
    if let Some((_, at)) = in_lockstep.unique_by(|(task, _)| task.spec.timing.jobs).nth(1) {
        return Err(at.error("tasks in `lockstep` must have the same number of `jobs`").conflict());
    }
    // A shared stream's number means something only within a context.
    let streams =
        plan.tasks.iter().zip(&places).filter_map(|(task, at)| match task.spec.gpu.stream {
            StreamChoice::Shared(number) => Some((number, task.process, at)),
            _ => None,
        });
    let contexts = streams.enumerate().unique_by(|&(place, (number, process, _))| {
        (number, if sharing.is_partitioned() { place } else { process })
    });
    if let Some((_, (number, _, at))) = contexts.duplicates_by(|(_, (number, ..))| *number).next() {
        return Err(at
            .error(format!("tasks can share stream {number} only within one context"))
            .conflict());
    }
    for (task, at) in plan.tasks.iter().zip(places) {
        check_server(&plan, task).map_err(|message| at.error(message).conflict())?;
        proof::check_fits_mps(&plan, task).map_err(|message| at.error(message).conflict())?;
        let neighbours =
            plan.tasks.iter().filter(|other| other.spec.device.may_be(task.spec.device));
        proof::check_time_slicing(sharing, task, neighbours)
            .map_err(|message| at.error(message).conflict())?;
    }
    Ok((plan, inactive))
}

/// A task's `server` must be a program that the trial waits for.
fn check_server(point: &PointPlan, client: &PlannedTask) -> Result<(), String> {
    let Some(name) = client.spec.kind.server() else { return Ok(()) };
    match point.tasks.iter().find(|task| task.serves(client)).map(|task| &task.spec.kind) {
        Some(Kind::Command(command)) if command.ready.is_some() => Ok(()),
        Some(_) => Err(format!("the `server`, `{name}`, must be a `command` with `ready`")),
        None => {
            let nearest = settings::suggest(name, point.tasks.iter().map(|task| &task.group));
            Err(format!("the `server`, `{name}`, is not a task here{nearest}"))
        }
    }
}
