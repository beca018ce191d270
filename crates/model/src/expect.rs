//! What an experiment expects of its results.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// One `[[expect]]` table.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    /// The metric as the file names it: `control.response_ns.p99`.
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
    /// What is measured, if that is not a metric of the summary.
    pub relation: Option<Relation>,
    /// The points at which it must fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<usize>,
    /// For each point, the baseline point by whose value its own is divided.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub baselines: IndexMap<usize, usize>,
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

/// Which start or end is meant, among those of all of a task's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edge {
    Start,
    LastStart,
    FirstEnd,
    End,
}
