//! The contents of `bench.json`: what the harness measured.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Nanos;
use crate::facts::{DeviceId, GpuFacts, Limits};
use crate::header::{Header, ResultFile};
use crate::run::Params;

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bench {
    #[serde(flatten)]
    pub header: Header,
    pub name: String,
    /// The command line.
    #[serde(default)]
    pub program: String,
    pub arguments: Vec<String>,
    /// The experiment whose tasks ran beside each measurement, and how they shared the GPU.
    pub beside: Option<String>,
    pub devices: Vec<Gpu>,
    pub warnings: Vec<String>,
    pub rows: Vec<Row>,
}

impl ResultFile for Bench {
    const FILE: &str = "bench.json";
    const WHAT: &str = "a result of the harness";

    fn header(&self) -> &Header {
        &self.header
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gpu {
    #[serde(flatten)]
    pub facts: GpuFacts,
    pub limits: Limits,
    /// The SMs that every measurement had, alone or not, if they were not all of them.
    pub partition_sms: Option<u32>,
}

/// One configuration of a benchmark on one device, or one geometry that the tuner tried in it.
/// Markdown, CSV and JSON are all made from this.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub benchmark: String,
    pub device: DeviceId,
    /// Its place in the whole sweep. The geometries of one search share it.
    pub configuration: usize,
    pub params: Params,
    pub candidate: Option<Candidate>,
    pub skipped: Option<String>,
    pub failed: Option<String>,
    #[serde(flatten)]
    pub load: Load,
    pub alone: Option<Measurement>,
    pub beside: Option<Measurement>,
    pub slowdown: Option<Slowdown>,
    /// CUPTI's counters as percentages, measured alone.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub counters: IndexMap<String, f64>,
    /// The values that the benchmark itself reported.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub summaries: IndexMap<String, f64>,
}

impl Row {
    pub fn new(benchmark: &str, device: DeviceId, configuration: usize, params: Params) -> Self {
        Self {
            benchmark: benchmark.into(),
            device,
            configuration,
            params,
            candidate: None,
            skipped: None,
            failed: None,
            load: Load::default(),
            alone: None,
            beside: None,
            slowdown: None,
            counters: IndexMap::new(),
            summaries: IndexMap::new(),
        }
    }

    /// The measurement that was asked for: beside the others, if there were any.
    pub fn headline(&self) -> Option<&Measurement> {
        self.beside.as_ref().or(self.alone.as_ref())
    }
}

/// What one launch gets through.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Load {
    pub elements: Option<u64>,
    /// Bytes read from the device's memory.
    pub bytes_read: Option<u64>,
    pub bytes_written: Option<u64>,
    /// Bytes that the device's memory bandwidth does not bound, such as those that cross the bus.
    pub other_bytes: Option<u64>,
    pub buffer_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// The L2 is flushed, and the events are queued behind a blocking kernel.
    Cold,
    /// As `Cold` with no blocking kernel, so the host's time to launch counts.
    Unblocked,
    /// One launch, with no warm-up and no kernel around it.
    Once,
    /// The work is timed by the host's clock.
    Cpu,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub method: Method,
    /// The stopping rule, and whether it was met before the time ran out.
    pub criterion: String,
    pub converged: bool,
    pub warmed_up: bool,
    /// How many samples the statistics are of.
    pub samples: usize,
    /// Throttled samples are left out, unless there are no others. Then `throttled` is true.
    pub throttled_samples: usize,
    pub throttled: bool,
    pub time_ns: Times,
    /// The median, less that of an empty kernel measured in the same way.
    pub net_ns: Option<Nanos>,
    /// The median from when the work was free to start until the host saw it end.
    pub host_ns: Option<Nanos>,
    /// The time for each of many launches in a row, with warm caches.
    pub batched_ns: Option<Nanos>,
    pub batched_throttled: Option<bool>,
    pub sm_clock_mhz: Option<u32>,
    pub throttle_reasons: Option<Vec<String>>,
    /// A built-in kernel's own counts.
    pub accesses: Option<u64>,
    pub cycles: Option<u64>,
    pub elements_per_s: Option<f64>,
    pub bytes_per_s: Option<f64>,
    /// The share of the device's peak memory bandwidth that it used.
    pub peak_share: Option<f64>,
}

#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Times {
    pub p50: Nanos,
    /// The median's 95% confidence interval, if there are enough samples for one.
    pub p50_low: Option<Nanos>,
    pub p50_high: Option<Nanos>,
    pub min: Nanos,
    pub mean: Nanos,
    pub stdev: Option<Nanos>,
    pub p99: Nanos,
    pub p99_too_few: bool,
    pub max: Nanos,
}

/// Ratios of the times beside the background tasks to the times alone.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Slowdown {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
    /// The ratio of `host_ns`, which includes the wait for a turn on the GPU.
    pub host: Option<f64>,
}

/// A geometry's place in a search.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    /// Its output is the one that the others are held to.
    pub reference: bool,
    pub standing: Option<Standing>,
    /// Ranks count from 1. Geometries that cannot be told apart share a rank.
    pub rank: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Ranked,
    /// It was clearly slower than the best, and so was not measured in full.
    Dropped,
    ChangesOutput,
}

/// One timed launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct SampleRow {
    /// Its place in [`Bench::rows`].
    pub row: u64,
    pub beside: bool,
    pub warm_up: bool,
    pub throttled: bool,
    pub time_ns: Nanos,
    pub host_ns: Option<Nanos>,
    pub sm_clock_mhz: Option<u32>,
    /// NVML's bit mask, as last read.
    pub throttle_reasons: Option<u64>,
    pub accesses: Option<u64>,
    pub cycles: Option<u64>,
}
