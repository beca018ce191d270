//! `jostle check`: a plan as text.

use anyhow::Result;
use itertools::Itertools;
use model::Nanos;
use orchestrator::sharing::{Sharing, planned_variables};
use orchestrator::{Plan, PlannedTask, PointPlan};
use report::{printable, table};
use workloads::gpu::Priority;
use workloads::{Arrivals, TaskSpec};

use crate::exit::print;

const NOT_APPLICABLE: &str = "-";

pub(super) fn show(plan: &Plan) -> Result<()> {
    let experiment = &plan.experiment;
    let description =
        experiment.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
    let mut text = printable(&format!("{}{description}", experiment.name)) + "\n";
    for ((point, tasks), number) in experiment.points.iter().zip(&plan.points).zip(1..) {
        let params = if point.params.0.is_empty() {
            String::new()
        } else {
            format!(" ({})", printable(&point.params.to_string()))
        };
        text += &format!("\nPoint {number}{params}: ");
        text += &point
            .skipped
            .as_ref()
            .map_or_else(|| describe(tasks), |reason| format!("skipped, since {reason}\n"));
        if !point.inactive.is_empty() {
            text += &format!("  No effect here: {}\n", printable(&point.inactive.join(", ")));
        }
    }
    let (trials, solos) = plan
        .trials()
        .fold((0, 0), |(all, solos), trial| (all + 1, solos + usize::from(trial.solo.is_some())));
    let baselines =
        if solos > 0 { format!(", {solos} of them a victim alone") } else { String::new() };
    let about = if plan.trials().all(|trial| plan.points[trial.point].duration.is_some()) {
        ""
    } else {
        "at least "
    };
    text += &format!(
        "\nTrials: {trials}{baselines}. Expectations: {}.\n",
        experiment.expectations.len()
    );
    text +=
        &format!("Expected length: {about}{}, and the time to set up.\n", plan.expected_length());
    Ok(print(&text)?)
}

fn describe(point: &PointPlan) -> String {
    let length = point
        .duration
        .map_or("until the jobs are done".into(), |duration| format!("for {duration}"));
    let repeats =
        if point.repeat > 1 { format!(", {} times", point.repeat) } else { String::new() };
    let on_gpu = point.tasks.iter().any(|task| task.spec.device.is_gpu());
    let sharing = if on_gpu { format!(", sharing by {}", point.sharing) } else { String::new() };
    let row = |task: &PlannedTask| {
        vec![
            printable(&task.spec.name),
            task.spec.device.to_string(),
            task.process.to_string(),
            priority(&task.spec, point.sharing),
            sms(task, point.sharing),
            printable(&task.spec.kind.describe()),
            schedule(&task.spec),
        ]
    };
    let columns = ["task", "device", "process", "priority", "SMs", "does", "when"];
    let tasks = table(&columns, columns.len(), point.tasks.iter().map(row).collect());
    let programs = point.tasks.iter().filter(|task| task.spec.kind.is_program());
    let variables: String = programs.map(|task| variables(point, task)).collect();
    format!("{length}{repeats}{sharing}\n{tasks}{variables}")
}

fn variables(point: &PointPlan, task: &PlannedTask) -> String {
    let mut all =
        planned_variables(point, task).into_iter().map(|(name, value)| format!("{name}={value}"));
    format!("  {} gets {}\n", printable(&task.spec.name), printable(&all.join(" ")))
}

fn priority(spec: &TaskSpec, sharing: Sharing) -> String {
    match spec.gpu.priority {
        _ if !spec.device.is_gpu() || (spec.kind.is_program() && sharing.is_time_sliced()) => {
            NOT_APPLICABLE.into()
        }
        Priority::Low => "low".into(),
        Priority::High => "high".into(),
        Priority::None => "none".into(),
        Priority::Number(number) => number.to_string(),
    }
}

fn sms(task: &PlannedTask, sharing: Sharing) -> String {
    match (task.sms, sharing.is_partitioned()) {
        _ if !task.spec.device.is_gpu() => NOT_APPLICABLE.into(),
        (Some(own), true) => format!("{own}, its own"),
        (Some(cap), _) => format!("capped at {cap}"),
        (None, true) => "the rest".into(),
        (None, _) => "all".into(),
    }
}

fn schedule(spec: &TaskSpec) -> String {
    let timing = &spec.timing;
    let arrivals = match &timing.arrivals {
        _ if spec.kind.is_endless() => "to the end".into(),
        Arrivals::BackToBack => "back to back".into(),
        Arrivals::Periodic(period) => format!("every {}", period.rounded()),
        Arrivals::Poisson(mean) => format!("Poisson, {} apart on average", mean.rounded()),
        Arrivals::Traced(trace) => format!("as traced, {} apart on average", trace.mean_gap()),
    };
    let parts = [
        (timing.release > Nanos::ZERO).then(|| format!("from {}", timing.release)),
        Some(arrivals),
        (timing.jitter > Nanos::ZERO).then(|| format!("jitter {}", timing.jitter)),
        timing.jobs.map(|jobs| format!("{jobs} in all")),
        timing.until.map(|until| format!("until {until}")),
        timing.deadline.map(|deadline| format!("deadline {deadline}")),
        spec.is_gated().then(|| "gated".into()),
        spec.cpu.map(|core| format!("on cpu {core}")),
        spec.fifo.map(|priority| format!("SCHED_FIFO {priority}")),
        spec.victim.then(|| "victim".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
