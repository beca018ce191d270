//! From a run folder's records to its summary and verdicts. Nothing here touches a GPU.

mod baselines;
mod bounds;
pub mod compare;
mod distribution;
mod expectations;
pub mod fingerprint;
mod group;
mod jobs;
pub mod median;
pub mod metrics;
mod noise;
mod point;
mod presence;
mod progress;
mod relations;
mod slowdown;
mod summary;
mod task;
mod telemetry;
pub mod trace;
mod turns;
mod variance;
mod warnings;

use anyhow::Result;
use itertools::Itertools;
use model::header::FORMAT;
use model::run::Run;
use records::RunFolder;

pub use baselines::{Baseline, baselines};
pub use bounds::{Bound, Estimate};
pub use distribution::{Distribution, Samples, Statistic, too_few};
pub use noise::{Judgement, differ};
pub use summary::{
    Failure, JobSummary, LatencyPriority, Measured, PointSummary, Ratio, Reading, Server, Slowdown,
    Summary, TaskSummary, TurnSummary, Verdict, Warning,
};
pub use telemetry::{Spread, Telemetry};
pub use warnings::{disturbance, foreign_settings, truncated_tables};

/// Summarises only the point `index`.
pub fn summarise_point(run: &Run, folder: &RunFolder, index: usize) -> Result<PointSummary> {
    let trials = run.trials.iter().enumerate().filter(|(_, trial)| trial.point == index);
    point::summarise(folder, run, &run.experiment.points[index], &trials.collect_vec())
}

/// Summarises whatever the folder holds, even if its run was killed.
pub fn summarise(run: &Run, folder: &RunFolder) -> Result<Summary> {
    let mut trials = run.trials.iter().enumerate().into_group_map_by(|(_, trial)| trial.point);
    let points = run.experiment.points.iter().enumerate();
    let points: Vec<_> = points
        .map(|(index, point)| {
            point::summarise(folder, run, point, &trials.remove(&index).unwrap_or_default())
        })
        .try_collect()?;
    Ok(Summary {
        format: FORMAT,
        status: run.header.status,
        error: run.header.error.clone(),
        warnings: warnings::find(run, folder, &points),
        expectations: run
            .experiment
            .expectations
            .iter()
            // They are about the whole sweep, so they are judged once the shards are merged.
            .filter(|_| !run.experiment.points.iter().any(|point| point.elsewhere))
            .map(|expected| expectations::judge(expected, run, folder, &points))
            .try_collect()?,
        points,
    })
}
