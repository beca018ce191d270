//! What an experiment expects of its results, and the metrics that it may name.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// One `[[expect]]` table.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    /// As written: `control.response_ns.p99`.
    pub metric: String,
    /// The task it names, or a task's copy; `None` for a metric of the whole point.
    pub task: Option<String>,
    /// The rest of the name: `response_ns.p99`.
    pub path: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// The points at which it must hold.
    pub points: Vec<usize>,
    /// What it tests, in words.
    pub claim: Option<String>,
    /// What is measured, if it is no figure of the summary.
    pub relation: Option<Relation>,
    /// The points at which it must fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<usize>,
    /// For each point, the one by whose figure its own is divided.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub baselines: IndexMap<usize, usize>,
}

impl Expectation {
    /// Whether its figure and its limits are lengths of time.
    pub fn is_duration(&self) -> bool {
        is_duration(&self.path) && self.baselines.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    /// The time from the first to the second.
    Order([Moment; 2]),
    /// The time for which both tasks were at work.
    Overlap([String; 2]),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub task: String,
    pub edge: Edge,
}

/// Over all of a task's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edge {
    Start,
    LastStart,
    FirstEnd,
    End,
}

const STATISTICS: &[&str] = &["count", "min", "p50", "p90", "p99", "p999", "max", "mean"];

/// Each metric of a task, with the parts that it has.
const TASK_METRICS: &[(&str, &[&str])] = &[
    ("jobs", &[]),
    ("unfinished_jobs", &[]),
    ("held_up_jobs", &[]),
    ("deadlines", &[]),
    ("deadline_misses", &[]),
    ("longest_miss_run", &[]),
    ("dropped_records", &[]),
    ("sms", &[]),
    ("sms_asked", &[]),
    ("sms_used", &[]),
    ("release_error_ns", STATISTICS),
    ("start_delay_ns", STATISTICS),
    ("response_ns", STATISTICS),
    ("slowdown", &["p50", "p99", "max", "throughput"]),
    ("jobs_per_s", &[]),
    ("bytes_per_s", &[]),
    ("threshold_ns", &[]),
    ("running_ns", &[]),
    ("waiting_ns", &[]),
    ("running_share", &[]),
    ("slice_ns", STATISTICS),
    ("gap_ns", STATISTICS),
];

const POINT_METRICS: &[(&str, &[&str])] =
    &[("clock_error_ns", &[]), ("switch_ns", STATISTICS), ("nvml_utilization", &[])];

fn paths(metrics: &[(&str, &[&str])]) -> Vec<String> {
    let expand = |&(name, parts): &(&str, &[&str])| match parts {
        [] => vec![name.to_owned()],
        _ => parts.iter().map(|part| format!("{name}.{part}")).collect(),
    };
    metrics.iter().flat_map(expand).collect()
}

/// Every path that may follow a task's name. Those under `alone.` are of a victim's solo run.
pub fn task_paths() -> Vec<String> {
    let beside = paths(TASK_METRICS);
    let alone = beside
        .iter()
        .filter(|path| !path.starts_with("slowdown"))
        .map(|path| format!("alone.{path}"));
    beside.iter().cloned().chain(alone).collect()
}

/// Every path that stands with no task's name.
pub fn point_paths() -> Vec<String> {
    paths(POINT_METRICS)
}

/// Whether the metric at `path` is a length of time.
pub fn is_duration(path: &str) -> bool {
    path.contains("_ns") && !path.ends_with(".count")
}
