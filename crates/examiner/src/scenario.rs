//! A scenario file, as cuda_scheduling_examiner defines it.

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::unique_keys::UniqueKeys;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scenario {
    pub name: String,
    pub max_iterations: u32,
    pub max_time: f64,
    pub cuda_device: u32,
    #[serde(default)]
    pub use_processes: bool,
    #[serde(default)]
    pub pin_cpus: bool,
    #[serde(default)]
    pub sync_every_iteration: bool,
    pub benchmarks: Vec<Benchmark>,
    /// Ignored, since Jostle warms up every task.
    #[serde(rename = "do_warmup")]
    _do_warmup: Option<bool>,
    #[serde(rename = "base_result_directory")]
    _results: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Benchmark {
    pub filename: String,
    pub label: Option<String>,
    pub thread_count: Option<Dimensions>,
    pub block_count: Option<Dimensions>,
    #[serde(default)]
    pub data_size: u64,
    #[serde(default)]
    pub additional_info: Value,
    pub max_iterations: Option<u32>,
    pub max_time: Option<f64>,
    #[serde(default)]
    pub release_time: f64,
    pub cpu_core: Option<u32>,
    pub stream_priority: Option<i32>,
    pub mps_thread_percentage: Option<f64>,
    #[serde(rename = "log_name")]
    _log: Option<IgnoredAny>,
}

/// The size of a grid or of a block.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "a count, or a list of up to three")]
pub(crate) enum Dimensions {
    One(u32),
    Several(Vec<u32>),
}

impl Dimensions {
    pub(crate) fn count(&self) -> u64 {
        match self {
            Self::One(count) => (*count).into(),
            Self::Several(dimensions) => {
                dimensions.iter().map(|&side| side.into()).fold(1, u64::saturating_mul)
            }
        }
    }
}

/// Reads `value`, and says where in it any error is.
pub(crate) fn read<T: DeserializeOwned>(value: &Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().iter().len() {
        0 => anyhow!("{}", error.inner()),
        _ => anyhow!("{error}"),
    })
}

/// Drops the comments, which may stand in any object, and refuses an `sm_mask` wherever it is.
fn strip_comments(value: &mut Value) -> Result<()> {
    match value {
        Value::Object(fields) if fields.contains_key("sm_mask") => bail!(
            "`sm_mask` needs libsmctrl, which Jostle does not use. Remove it, import \
             the rest, and give each task `sms` under sharing = \"green\""
        ),
        Value::Object(fields) => {
            fields.shift_remove("comment");
            fields.values_mut().try_for_each(strip_comments)
        }
        Value::Array(items) => items.iter_mut().try_for_each(strip_comments),
        _ => Ok(()),
    }
}

pub(crate) fn parse(text: &str) -> Result<Scenario> {
    let text = text.trim_start_matches('\u{feff}');
    let UniqueKeys = serde_json::from_str(text)?;
    let mut file = serde_json::from_str(text)?;
    strip_comments(&mut file)?;
    read(&file)
}
