//! Sampling NVML through a trial, from the orchestrator, so that no task's thread waits for it.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use model::clock::ClockMap;
use model::facts::{DeviceId, GpuFacts};
use records::{RunFolder, TableWriter};
use testbench::nvml::Sensors;

const PERIOD: Duration = Duration::from_millis(20);
const SAMPLES_PER_WRITE: usize = 10;

pub(super) struct Sampler(Vec<(Sender<()>, JoinHandle<Result<()>>)>);

impl Sampler {
    /// Samples each of `devices` that is `in_use`, and that NVML knows.
    pub(super) fn start(
        folder: &RunFolder,
        trial: usize,
        devices: &[GpuFacts],
        in_use: &IndexMap<DeviceId, ClockMap>,
    ) -> Result<Self> {
        let mut threads = Vec::new();
        for (number, gpu) in
            devices.iter().enumerate().filter(|(_, gpu)| in_use.contains_key(&gpu.id))
        {
            let Ok(sensors) = Sensors::of(&gpu.chip()) else { continue };
            let (mut writer, mut rows) = (TableWriter::new(folder, trial, number)?, Vec::new());
            let (going, ended) = channel();
            let sample = move || {
                loop {
                    rows.push(sensors.sample());
                    let last = ended.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout);
                    if last || rows.len() == SAMPLES_PER_WRITE {
                        writer.append(&mut rows)?;
                    }
                    if last {
                        return writer.finish().map(drop);
                    }
                }
            };
            threads.push((going, thread::spawn(sample)));
        }
        Ok(Self(threads))
    }

    pub(super) fn finish(self) -> Result<()> {
        self.0.into_iter().try_for_each(|(going, thread)| {
            drop(going);
            thread.join().expect("sampling does not panic")
        })
    }
}
