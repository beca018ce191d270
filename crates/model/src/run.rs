//! The contents of `run.json`.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::clock::ClockMap;
use crate::expect::Expectation;
use crate::facts::{DeviceId, GpuFacts, Machine, TaskFacts};
use crate::header::{Header, Provenance, ResultFile};
use crate::{HostTime, Nanos};

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub header: Header,
    pub experiment: Experiment,
    pub devices: Vec<GpuFacts>,
    /// The trials, in the order in which they ran.
    pub trials: Vec<Trial>,
    /// If it was resumed or merged, each stretch of trials that one command ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
}

impl ResultFile for Run {
    const FILE: &str = "run.json";
    const WHAT: &str = "the run of an experiment";

    fn header(&self) -> &Header {
        &self.header
    }

    fn after_load(&mut self) -> Result<(), &'static str> {
        // The first release did not store what a task records, and had only these kinds.
        for task in self.trials.iter_mut().flat_map(|trial| &mut trial.tasks) {
            task.records = match task.kind.as_str() {
                _ if task.records != Recording::default() => continue,
                "spin" | "compute" => Recording::Iterations,
                "copy" => Recording::Copies,
                "monitor" => Recording::Turns,
                _ => continue,
            };
        }
        self.has_valid_references()
            .then_some(())
            .ok_or("it refers to a point or a task that it lacks")
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub first_trial: usize,
    pub started: String,
    pub machine: Machine,
    pub shard: Option<Shard>,
}

impl Part {
    pub fn of(run: &Run, first_trial: usize) -> Self {
        let Provenance { started, machine, .. } = run.header.provenance.clone();
        Self { first_trial, started, machine, shard: run.experiment.shard }
    }
}

impl Run {
    pub fn all_parts(&self) -> Vec<Part> {
        if self.parts.is_empty() { vec![Part::of(self, 0)] } else { self.parts.clone() }
    }

    /// Each task of each trial.
    pub fn tasks(&self) -> impl Iterator<Item = (&Trial, &TaskRun)> {
        self.trials.iter().flat_map(|trial| trial.tasks.iter().map(move |task| (trial, task)))
    }

    /// Whether every point and task that it refers to is there.
    fn has_valid_references(&self) -> bool {
        let of_expectations = self.experiment.expectations.iter().flat_map(|expected| {
            let baselines =
                expected.baselines.iter().flat_map(|(point, baseline)| [point, baseline]);
            expected.points.iter().chain(&expected.controls).chain(baselines)
        });
        let mut points = self.trials.iter().map(|trial| &trial.point).chain(of_expectations);
        let mut tasks_at = HashMap::new();
        points.all(|&point| point < self.experiment.points.len())
            && self.trials.iter().all(|trial| match trial.tasks.len() {
                0 => false,
                count => trial.solo || *tasks_at.entry(trial.point).or_insert(count) == count,
            })
    }

    pub fn is_merged(&self) -> bool {
        self.parts.iter().any(|part| part.shard != self.experiment.shard)
    }

    /// Each trial's start since the first one's. Parts may have had different clocks, so they are laid
    /// end to end, a second apart.
    pub fn starts(&self) -> Vec<Nanos> {
        let (mut origin, mut reached) = (HostTime(0), Nanos::ZERO);
        let start = |(number, trial): (usize, &Trial)| {
            if number == 0 || self.parts.iter().any(|part| part.first_trial == number) {
                origin = trial.start - reached;
            }
            reached = trial.ended() - origin + Nanos::secs(1);
            trial.start - origin
        };
        self.trials.iter().enumerate().map(start).collect()
    }

    /// Why its trials and those of `other` are not of one experiment, if they are not.
    pub fn differs_from(&self, other: &Self) -> Option<String> {
        let (own, theirs) = (&self.experiment, &other.experiment);
        Some(match () {
            () if self.header.provenance.jostle != other.header.provenance.jostle => {
                format!(
                    "it was run by Jostle {}, not {}",
                    self.header.provenance.jostle, other.header.provenance.jostle
                )
            }
            () if own.source != theirs.source => "its experiment file is another".into(),
            () if own.overrides != theirs.overrides => {
                format!("its --set options are {:?}, not {:?}", own.overrides, theirs.overrides)
            }
            () if own.points.len() != theirs.points.len() => {
                "it has another number of points".into()
            }
            () => {
                format!("its {} has other contents", own.changed_file(theirs)?)
            }
        })
    }
}

/// One of `count` shares of a sweep's points, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| text.trim().parse().ok();
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self { index: number(index)?, count: number(count)? }));
        shard
            .filter(|shard| shard.index < shard.count)
            .ok_or("expected I/N, where I counts from 0 and is less than N")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// The experiment as run.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Experiment {
    pub name: String,
    pub description: Option<String>,
    /// The text of its file.
    pub source: String,
    /// Each `--set KEY=VALUE`.
    pub overrides: Vec<String>,
    /// The kernels, their headers and the traces that it names, in the order of their first use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<InputFile>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub program_files: ProgramFiles,
    pub shard: Option<Shard>,
    pub points: Vec<Point>,
    pub expectations: Vec<Expectation>,
}

impl Experiment {
    /// The first of its files whose contents differ in `other`.
    fn changed_file<'a>(&'a self, other: &Self) -> Option<&'a String> {
        let sums = |of: &Self, name: &str| {
            Vec::from_iter(of.inputs.iter().filter(|file| file.name == name).map(|file| file.crc))
        };
        let mut inputs = self.inputs.iter().map(|file| &file.name);
        inputs.find(|name| sums(self, name) != sums(other, name)).or_else(|| {
            self.program_files.iter().find_map(|(name, &own)| {
                (own? != (*other.program_files.get(name)?)?).then_some(name)
            })
        })
    }
}

/// The CRC-32 of each file that the `argv` of a complete trial named, or `None` if that trial wrote it.
pub type ProgramFiles = IndexMap<String, Option<u32>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputFile {
    /// The file's name without its folder, which may differ from host to host.
    pub name: String,
    /// The CRC-32 of its contents.
    pub crc: u32,
}

/// The swept keys, with their values at one point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Params(pub IndexMap<String, Value>);

impl fmt::Display for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(key, value)| format!("{key} = {value}")).collect();
        f.write_str(&pairs.join(", "))
    }
}

/// One combination of the sweep's values.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Point {
    pub params: Params,
    /// Every key that the file and the options give at this point, with its value. A key is `KEY`,
    /// `TASK.KEY` or `TASK.env.VARIABLE`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub settings: IndexMap<String, Value>,
    /// Keys that have no effect at this point.
    pub inactive: Vec<String>,
    /// How many trials were planned, solo runs included.
    pub trials: Option<usize>,
    /// Why it was not measured.
    pub skipped: Option<String>,
    /// It was skipped because it is another shard's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub elsewhere: bool,
}

/// One release of a set of tasks: a repeat of a point, or a victim's solo run for that repeat.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub point: usize,
    pub repeat: u32,
    pub solo: bool,
    pub start: HostTime,
    /// When the tasks that it waited for were done, if that ended it. The rest are stopped a moment later.
    pub awaited_until: Option<HostTime>,
    /// It ran to its end, and every task was heard from.
    pub complete: bool,
    pub clocks: IndexMap<DeviceId, ClockMap>,
    #[serde(default)]
    pub tenancy: IndexMap<DeviceId, Tenancy>,
    pub tasks: Vec<TaskRun>,
    /// The names of the files of rows that it wrote, by which a reader knows that none is missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<String>,
}

/// Signs of anyone else on a GPU, just before a trial.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tenancy {
    /// The longest that a lone kernel was kept from running. It shows tenants that a container hides.
    pub longest_gap_ns: Nanos,
    /// Compute processes that NVML lists beyond the run's own, where those can be counted.
    pub other_processes: Option<u32>,
}

impl Trial {
    /// When the last of its tasks is known to have ended, and no sooner than its start.
    pub fn ended(&self) -> HostTime {
        self.tasks
            .iter()
            .filter_map(|task| Some(task.outcome?.ended))
            .fold(self.start, HostTime::max)
    }

    /// The mapping for a task's device stamps.
    pub fn clock(&self, task: &TaskRun) -> Option<&ClockMap> {
        task.facts.gpu.map_or(Some(&ClockMap::IDENTITY), |gpu| self.clocks.get(&gpu))
    }
}

/// One task's part in a trial.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskRun {
    pub name: String,
    /// The name in the file, which its copies share.
    pub group: String,
    pub kind: String,
    #[serde(default)]
    pub records: Recording,
    pub victim: bool,
    /// The task that answers its requests, which also runs in its solo trial.
    #[serde(default)]
    pub server: Option<String>,
    /// Tasks with the same number shared a process.
    pub process: usize,
    /// The task is one job that runs to the end, so it has no job metrics.
    pub endless: bool,
    /// The task is a contending program, which may well run to the end.
    #[serde(default)]
    pub open_ended: bool,
    pub gated: bool,
    pub release_ns: Nanos,
    pub deadline_ns: Option<Nanos>,
    /// How many jobs it was to run, if the experiment says.
    pub planned_jobs: Option<u64>,
    pub facts: TaskFacts,
    /// Absent if its process was lost.
    pub outcome: Option<TaskOutcome>,
}

/// What a task's records stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recording {
    /// Jobs whose size is set by their data.
    #[default]
    Jobs,
    /// Jobs of a number of iterations in each block, whose size can follow the number of SMs.
    Iterations,
    /// Copies, and their pages if they are watched.
    Copies,
    /// Nothing but the turns in which it held its device.
    Turns,
    /// Requests to a server, of which several may be in flight and any may fail.
    Requests,
    /// A program's lines of progress. Each stands for as many jobs as its `work`.
    Progress,
}

/// What a task says of itself once it has stopped.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TaskOutcome {
    /// When its last job completed or, if it had more to do, when the point ended.
    pub ended: HostTime,
    pub dropped_records: u64,
    /// Rows written, by which a reader knows that a file is whole.
    pub job_rows: u64,
    pub interval_rows: u64,
    #[serde(default)]
    pub page_rows: u64,
}
