//! The contents of `summary.json`. `docs/run-folder.md` defines each metric.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;
use model::Nanos;
use model::facts::{DeviceId, SmGrant};
use model::header::Status;
use model::rows::failure;
use model::run::{Params, Recording};
use model::worst::Misses;
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::presence::Presence;
use crate::variance::{MetricId, Variance};
use crate::{Distribution, Estimate, Telemetry};

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub format: u32,
    pub status: Status,
    pub error: Option<String>,
    pub warnings: Vec<Warning>,
    pub expectations: Vec<Verdict>,
    pub points: Vec<PointSummary>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub code: &'static str,
    pub message: String,
}

/// How an expectation fared, at the point and task where it fared worst.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub metric: String,
    pub claim: Option<String>,
    #[serialize_always]
    pub value: Option<f64>,
    /// The metric is within the limits, and each control point is outside them.
    pub passed: bool,
    pub holds: bool,
    pub control_failed: Option<bool>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// The true value may be higher.
    pub lower_bound: bool,
    /// The true value may be lower.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub upper_bound: bool,
    #[serde(skip)]
    pub estimate: Option<Estimate>,
    pub point: Option<usize>,
    pub task: Option<String>,
    /// Every point at which it does not hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_points: Vec<usize>,
    /// Every value that was judged.
    #[serde(skip)]
    pub readings: Vec<Reading>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<Reading>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct Reading {
    pub point: usize,
    pub task: Option<String>,
    pub value: Option<f64>,
    pub lower_bound: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub upper_bound: bool,
    #[serde(skip)]
    pub estimate: Option<Estimate>,
}

impl Reading {
    pub(crate) fn new(point: usize, task: Option<&String>, estimate: Option<Estimate>) -> Self {
        let bound = estimate.unwrap_or_default().bound;
        Self {
            point,
            task: task.cloned(),
            value: estimate.map(|estimate| estimate.value),
            lower_bound: bound.may_be_higher(),
            upper_bound: bound.may_be_lower(),
            estimate,
        }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct PointSummary {
    pub params: Params,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inactive: Vec<String>,
    pub skipped: Option<String>,
    /// Where it was measured, if the run was merged from shards.
    pub host: Option<String>,
    /// The point belongs to another shard.
    #[serde(skip)]
    pub elsewhere: bool,
    /// Every trial that was planned for it ran to its end.
    #[serde(skip)]
    pub complete: bool,
    /// All the repeats together.
    #[serde(flatten)]
    pub pooled: Measured,
    /// What NVML reported for each GPU, over all the point's trials.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub telemetry: IndexMap<DeviceId, Telemetry>,
    /// Each repeat by itself, if there is more than one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<Measured>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Measured {
    pub clock_error_ns: Option<Nanos>,
    pub switch_ns: Option<Distribution>,
    /// The first GPU's utilization in percent, as last sampled in a trial: the least over the repeats.
    pub nvml_utilization: Option<u32>,
    pub tasks: IndexMap<String, TaskSummary>,
    /// The copies of each task that has a `count`, pooled, with their throughput summed.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub groups: IndexMap<String, TaskSummary>,
    #[serde(skip)]
    pub(crate) variances: Vec<(MetricId, Variance)>,
}

impl Measured {
    /// The task with this name in the file. If it has copies, they are pooled.
    pub fn task_or_group(&self, name: &str) -> Option<&TaskSummary> {
        self.groups.get(name).or_else(|| self.tasks.get(name).filter(|task| task.group == name))
    }

    /// Each task of the file once, with its copies pooled.
    pub fn by_group(&self) -> impl Iterator<Item = &TaskSummary> + Clone {
        let names = self.tasks.values().map(|task| &task.group).dedup();
        names.filter_map(|name| self.task_or_group(name))
    }

    /// The names of the tasks that `task` contends with: all but its copies and its server.
    pub fn contenders_of<'a>(&'a self, task: &TaskSummary) -> impl Iterator<Item = &'a String> {
        let server = task.server.as_ref().map(|server| &server.group);
        let names = self.tasks.values().map(|other| &other.group).unique();
        names.filter(move |&name| *name != task.group && Some(name) != server)
    }

    /// Whether `task` ran with no other task.
    pub fn has_only(&self, task: &TaskSummary) -> bool {
        self.contenders_of(task).next().is_none()
    }

    pub(crate) fn has_all_records(&self) -> bool {
        let solos = self.tasks.values().filter_map(|task| task.alone.as_deref());
        self.tasks.values().chain(solos).all(|task| task.has_all_records)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct TaskSummary {
    /// The name in the file, which its copies share.
    #[serde(skip)]
    pub group: String,
    pub kind: String,
    /// How many copies are pooled, if this is a group.
    pub copies: Option<usize>,
    #[serde(skip)]
    pub server: Option<Server>,
    #[serde(skip)]
    pub records: Recording,
    #[serde(skip)]
    pub on_gpu: bool,
    #[serde(skip)]
    pub open_ended: bool,
    #[serde(skip)]
    pub victim: bool,
    pub dropped_records: u64,
    /// Its records are all there: none was dropped, and its process was not lost.
    #[serde(skip)]
    pub has_all_records: bool,
    pub sms: Option<u32>,
    pub sms_asked: Option<u32>,
    /// The SM ids that its blocks recorded.
    pub sms_used: Option<usize>,
    pub sms_are: Option<SmGrant>,
    pub numa_node: Option<u32>,
    pub iterations: Option<u64>,
    #[serde(skip)]
    pub(crate) blocks: Option<[u32; 3]>,
    #[serde(flatten)]
    pub jobs: Option<JobSummary>,
    #[serde(flatten)]
    pub turns: Option<TurnSummary>,
    pub slowdown: Option<Slowdown>,
    /// A victim's solo run.
    pub alone: Option<Box<TaskSummary>>,
    /// The throughput that one job, or the shortest visible turn, would have given.
    #[serde(skip)]
    pub(crate) least_throughput: Option<f64>,
    #[serde(skip)]
    pub(crate) variances: Vec<(MetricId, Variance)>,
    /// Its part in each trial, where that is known.
    #[serde(skip)]
    pub(crate) presences: Vec<Option<Presence>>,
}

/// The task that answers another's requests, and where it ran.
#[derive(Clone, Debug)]
pub struct Server {
    pub group: String,
    pub on_gpu: bool,
    pub part_of_gpu: Option<(u32, SmGrant)>,
}

/// What a slowdown is the ratio of: a statistic of the response times, or the throughput.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ratio {
    P50,
    P99,
    Max,
    Throughput,
}

/// A victim's metrics beside the other tasks, as ratios to its baseline. Above 1 is worse.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Slowdown {
    pub(crate) p50: Option<f64>,
    pub(crate) p99: Option<f64>,
    pub(crate) max: Option<f64>,
    pub(crate) throughput: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) too_few: Vec<Ratio>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) lower_bound: Vec<Ratio>,
    /// The ratios that cannot be told from 1.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub within_noise: Vec<Ratio>,
    /// Every ratio, whatever its bound. The fields above leave out one that may be too high.
    #[serde(skip)]
    pub(crate) estimates: Vec<(Ratio, Estimate)>,
}

/// How much a task's latency matters: a victim's most, and then that of one which the clock releases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LatencyPriority {
    pub victim: bool,
    pub scheduled: bool,
}

impl LatencyPriority {
    pub fn matters(self) -> bool {
        self.victim || self.scheduled
    }
}

impl TaskSummary {
    pub fn is_starved(&self) -> bool {
        self.jobs.as_ref().is_some_and(|jobs| jobs.starved)
    }

    pub fn has_failed_jobs(&self) -> bool {
        self.jobs.as_ref().is_some_and(|jobs| !jobs.failures.is_empty())
    }

    /// The SMs that did its work, unless it had the whole GPU. For requests they are the server's.
    pub fn part_of_gpu(&self) -> Option<(u32, SmGrant)> {
        self.server.as_ref().map_or(self.sms.zip(self.sms_are), |server| server.part_of_gpu)
    }

    /// Whether its jobs follow each other as fast as they can, so that its throughput says how it fared.
    pub fn is_back_to_back(&self) -> bool {
        self.records == Recording::Progress
            || (!self.open_ended && self.jobs.as_ref().is_some_and(|jobs| !jobs.scheduled))
    }

    pub fn interest(&self) -> LatencyPriority {
        let scheduled = !self.open_ended && self.jobs.as_ref().is_some_and(|jobs| jobs.scheduled);
        LatencyPriority { victim: self.victim, scheduled }
    }
}

/// Why a job failed, by the code in its row. It is written as in a sentence, and as in `summary.json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Failure(pub u32);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            failure::REFUSED => f.write_str("no connection"),
            failure::TIMED_OUT => f.write_str("timeout"),
            failure::BROKEN => f.write_str("broken reply"),
            status => write!(f, "status {status}"),
        }
    }
}

impl Serialize for Failure {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct JobSummary {
    /// How many jobs were released, whether they finished or not.
    pub jobs: u64,
    pub unfinished_jobs: Option<u64>,
    /// Jobs that ended without doing their work, if the task has jobs that can.
    pub failed_jobs: Option<u64>,
    /// Their share of the jobs that were released.
    pub failure_ratio: Option<f64>,
    /// How many failed for each reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub failures: BTreeMap<Failure, u64>,
    pub held_up_jobs: u64,
    /// Its jobs were released by the clock, and not back to back.
    #[serde(skip)]
    pub scheduled: bool,
    pub deadline_ns: Option<Nanos>,
    /// Jobs that finished, failed, or were past their deadline.
    pub deadlines: Option<u64>,
    pub deadline_misses: Option<u64>,
    pub miss_ratio: Option<f64>,
    pub longest_miss_run: Option<u64>,
    pub release_error_ns: Option<Distribution>,
    pub start_delay_ns: Option<Distribution>,
    pub first_byte_ns: Option<Distribution>,
    pub response_ns: Option<Distribution>,
    pub jobs_per_s: Option<f64>,
    pub bytes_per_s: Option<f64>,
    /// More was left unfinished than the end of a trial explains.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub starved: bool,
    /// It fell ever further behind its releases.
    #[serde(skip)]
    pub overloaded: bool,
    /// For lines of progress: the share of the task's time over which `jobs_per_s` is taken.
    #[serde(skip)]
    pub(crate) counted_share: Option<f64>,
}

impl JobSummary {
    /// `None` if no deadline had come.
    pub fn misses(&self, alone: Option<&TaskSummary>) -> Option<Misses> {
        Some(Misses {
            deadline_ns: self.deadline_ns?,
            deadlines: self.deadlines?,
            missed: self.deadline_misses?,
            missed_alone: alone.and_then(|alone| alone.jobs.as_ref()?.deadline_misses),
        })
    }

    /// The start delay, if the clock releases the jobs. For a job that is queued ahead it means nothing.
    pub fn scheduled_start_delay(&self) -> Option<&Distribution> {
        self.start_delay_ns.as_ref().filter(|_| self.scheduled)
    }
}

/// How a task that logs its gaps took turns with others.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct TurnSummary {
    pub threshold_ns: Nanos,
    pub running_ns: Nanos,
    pub waiting_ns: Nanos,
    /// The share of its time in the point for which it ran.
    pub running_share: Option<f64>,
    pub slice_ns: Option<Distribution>,
    pub gap_ns: Distribution,
}
