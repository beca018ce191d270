//! What NVML said of each GPU while a point's tasks ran.

use anyhow::Result;
use indexmap::IndexMap;
use model::HostTime;
use model::facts::DeviceId;
use model::rows::TelemetryRow;
use model::run::{Run, Trial};
use records::RunFolder;
use serde::Serialize;
use serde_with::skip_serializing_none;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
    #[serde(skip)]
    count: f64,
}

fn widen(spread: &mut Option<Spread>, sample: Option<u32>, scale: f64) {
    let Some(value) = sample.map(|sample| f64::from(sample) / scale) else { return };
    let Spread { min, mean, max, count } =
        spread.unwrap_or(Spread { min: value, mean: value, max: value, count: 0.0 });
    let count = count + 1.0;
    *spread = Some(Spread {
        min: min.min(value),
        mean: mean + (value - mean) / count,
        max: max.max(value),
        count,
    });
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Telemetry {
    pub samples: u64,
    pub sm_clock_mhz: Option<Spread>,
    pub memory_clock_mhz: Option<Spread>,
    pub power_w: Option<Spread>,
    pub temperature_c: Option<Spread>,
    /// How many samples gave each reason for throttling.
    pub throttled: IndexMap<&'static str, u64>,
}

impl Telemetry {
    fn add(&mut self, row: &TelemetryRow) {
        self.samples += 1;
        widen(&mut self.sm_clock_mhz, row.sm_clock_mhz, 1.0);
        widen(&mut self.memory_clock_mhz, row.memory_clock_mhz, 1.0);
        widen(&mut self.power_w, row.power_mw, 1000.0);
        widen(&mut self.temperature_c, row.temperature_c, 1.0);
        for reason in row.throttles() {
            *self.throttled.entry(reason).or_default() += 1;
        }
    }
}

/// Each GPU's telemetry over `trials`. Solo runs count too, since a slowdown means little if the
/// clock differed from the baseline's.
pub(crate) fn summarise(
    folder: &RunFolder,
    run: &Run,
    trials: &[(usize, &Trial)],
) -> Result<IndexMap<DeviceId, Telemetry>> {
    let mut by_gpu: IndexMap<DeviceId, Telemetry> = IndexMap::new();
    for &(number, trial) in trials {
        let ends = trial
            .tasks
            .iter()
            .map(|task| task.outcome.map_or(HostTime::NEVER, |outcome| outcome.ended));
        let running = trial.start..=ends.max().unwrap_or(trial.start);
        for (index, gpu) in run.devices.iter().enumerate() {
            folder.read(number, index, |row: TelemetryRow| {
                if running.contains(&row.time) {
                    by_gpu.entry(gpu.id).or_default().add(&row);
                }
            })?;
        }
    }
    Ok(by_gpu)
}
