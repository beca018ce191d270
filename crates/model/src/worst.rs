//! The contents of `worst.json`: a search for the neighbour that slows a victim most.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use crate::Nanos;
use crate::facts::{GpuFacts, SmGrant};
use crate::header::{Header, ResultFile};

/// A task's keys, as an experiment file has them.
pub type TaskTable = Map<String, Value>;

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search {
    #[serde(flatten)]
    pub header: Header,
    pub gpu: Option<GpuFacts>,
    pub name: String,
    pub victim: String,
    /// The victim's SMs, in its solo run too, if they were not the whole GPU.
    pub victim_sms: Option<(u32, SmGrant)>,
    pub sharing: String,
    pub metric: SearchStatistic,
    pub budget_ns: Nanos,
    pub seed: u64,
    /// The attempts, in the order in which they were tried.
    pub attempts: Vec<Attempt>,
    /// The resources for which the budget left no time.
    pub untried: Vec<String>,
    /// The attempt that `worst.toml` has.
    pub winner: Option<usize>,
    /// The winner, as measured afresh.
    pub confirmed: Option<MeasuredSlowdown>,
    /// Each repeat of `confirmed` by itself, if there were several.
    pub repeats: Vec<MeasuredSlowdown>,
    /// The warnings about `confirmed`.
    pub warnings: Vec<String>,
}

impl ResultFile for Search {
    const FILE: &str = "worst.json";
    const WHAT: &str = "a search";

    fn header(&self) -> &Header {
        &self.header
    }
}

/// The statistic of the victim's response times that a search makes as high as it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SearchStatistic {
    P50,
    P99,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// One contender for each shared resource.
    Profile,
    Refine,
    /// One of the strongest sets of contenders, measured again.
    Playoff,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub stage: Stage,
    /// The shared resource that the contenders load.
    pub resource: String,
    pub contenders: Vec<TaskTable>,
    /// When the attempt ended, as a time since the search began.
    pub ended_ns: Nanos,
    pub harm: Option<MeasuredSlowdown>,
    /// Why it has no `harm`.
    pub failed: Option<String>,
}

/// How much some contenders slowed the victim.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MeasuredSlowdown {
    pub slowdown: f64,
    pub response_ns: Nanos,
    pub alone_ns: Nanos,
    /// The victim stalled, so the true slowdown is higher.
    pub lower_bound: bool,
    pub too_few: bool,
    /// The victim could not keep up with its releases, so the slowdown grows with the trial's length.
    pub overloaded: bool,
    /// The slowdown cannot be told from 1.
    #[serde(default)]
    pub within_noise: bool,
    pub misses: Option<Misses>,
}

impl MeasuredSlowdown {
    /// The same response, against another baseline.
    pub fn against(self, alone_ns: Nanos) -> Self {
        Self {
            slowdown: self.response_ns.as_secs() / alone_ns.max(Nanos(1)).as_secs(),
            alone_ns,
            ..self
        }
    }
}

/// How a victim's deadlines fared.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Misses {
    pub deadline_ns: Nanos,
    pub deadlines: u64,
    pub missed: u64,
    pub missed_alone: Option<u64>,
}
