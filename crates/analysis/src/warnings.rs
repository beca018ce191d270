//! What a reader should know before trusting a run's figures.

use model::Nanos;
use model::run::Run;

use crate::{PointSummary, Statistic, TaskSummary, Warning};

pub(crate) fn find(run: &Run, points: &[PointSummary]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut warn = |code, point: &PointSummary, message: String| {
        let place = if point.params.0.is_empty() {
            String::new()
        } else {
            format!("where {}, ", point.params)
        };
        warnings.push(Warning { code, message: place + &message });
    };
    for trial in run.trials.iter().filter(|trial| !trial.complete) {
        let message =
            "the measurement was cut short, so its figures cover only the part that was recorded";
        points.get(trial.point).inspect(|point| warn("cut_short", point, message.into()));
    }
    for point in points {
        let shortest_switch =
            point.pooled.switch_ns.as_ref().and_then(|switches| switches.get(Statistic::Min));
        if shortest_switch.is_some_and(|switch| switch < Nanos::ZERO) {
            let message = "monitors' intervals overlap: they did not take turns, or a turn was below the threshold";
            warn("monitors_overlap", point, message.into());
        }
        for (name, task) in &point.pooled.tasks {
            let alone = task.alone.as_deref().map(|alone| (format!("`{name}` alone"), alone));
            for (who, task) in [(format!("`{name}`"), task)].into_iter().chain(alone) {
                of_task(&who, task).for_each(|(code, message)| warn(code, point, message));
            }
        }
    }
    warnings
}

fn of_task(who: &str, task: &TaskSummary) -> impl Iterator<Item = (&'static str, String)> {
    let dropped = (task.dropped_records > 0).then(|| {
        let count = task.dropped_records;
        ("dropped_records", format!("{count} records of {who} were dropped or cannot be read, so its counts and rates are low"))
    });
    let starved = task.jobs.as_ref().filter(|jobs| jobs.starved).map(|jobs| {
        let (unfinished, all) = (jobs.unfinished_jobs.unwrap_or(0), jobs.jobs);
        ("unfinished_jobs", format!("{who} left {unfinished} of {all} jobs unfinished, so its response times are lower bounds"))
    });
    let no_jobs = task.jobs.as_ref().map(|jobs| jobs.jobs == 0);
    let idle =
        no_jobs.or(task.turns.as_ref().map(|turns| turns.running_ns == Nanos::ZERO)) == Some(true);
    let idle =
        (idle && task.whole).then(|| ("never_ran", format!("{who} did not run before the end")));
    dropped.into_iter().chain(starved).chain(idle)
}
