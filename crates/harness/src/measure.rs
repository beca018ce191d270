//! The measurements of one piece of work on a GPU: cold, and batched.

use std::sync::Arc;

use analysis::median;
use anyhow::Result;
use model::Nanos;
use model::bench::{Measurement, Method, SampleRow};
use testbench::Stream;

use crate::Settings;
use crate::gpu_timer::GpuTimer;
use crate::series::Series;
use crate::watchdog::Watchdog;
use crate::work::{Work, launch_once};

/// How many times an empty kernel is sampled, for the overhead or the resolution.
const CALIBRATION_SAMPLES: usize = 48;
const RESOLUTION_STREAMS: usize = 6;
const BATCH_LENGTH: Nanos = Nanos::millis(4);
/// More launches than this behind the blocking kernel could fill the driver's queue.
const HELD_LAUNCHES: i64 = 2;

pub(crate) struct Meter<'a> {
    pub(crate) gpu_timer: &'a mut GpuTimer,
    pub(crate) stream: Arc<Stream>,
    pub(crate) settings: &'a Settings,
    pub(crate) method: Method,
    pub(crate) watchdog: &'a Watchdog,
}

impl Meter<'_> {
    /// The least difference between two readings that means anything.
    pub(crate) fn resolution(&self) -> Nanos {
        self.gpu_timer.resolution.unwrap_or(self.gpu_timer.gpu.facts.timer_step_ns)
    }

    /// Finds how far an empty kernel's reading moves from stream to stream and launch to launch. No
    /// number of samples on one stream takes that out. Nothing else may be running.
    pub(crate) fn measure_resolution(&mut self) -> Result<()> {
        if self.gpu_timer.resolution.is_some() || self.method != Method::Cold {
            return Ok(());
        }
        let streams =
            (0..RESOLUTION_STREAMS).map(|_| Stream::new(&self.gpu_timer.context, 0).map(Arc::new));
        let mut times = Vec::new();
        for stream in streams.collect::<Result<Vec<_>, _>>()? {
            let mut meter = Meter { stream, gpu_timer: self.gpu_timer, ..*self };
            times.extend_from_slice(
                meter.sample_empty_kernel(CALIBRATION_SAMPLES / RESOLUTION_STREAMS)?.times(),
            );
        }
        times.sort();
        let outliers = times.len() / 16;
        self.gpu_timer.resolution =
            Some(self.resolution().max(times[times.len() - 1 - outliers] - times[outliers]));
        Ok(())
    }

    fn sample_empty_kernel(&mut self, count: usize) -> Result<Series> {
        let (mut empty, mut series) = (self.gpu_timer.empty_kernel(), Series::default());
        self.warm_up(&mut empty, &mut series)?;
        (0..count).try_for_each(|_| series.take(|| self.sample(&mut empty)))?;
        Ok(series)
    }

    /// Runs `step` under the watchdog, with the time allowed for `launches` launches.
    pub(crate) fn with_timeout<T>(
        &mut self,
        launches: u64,
        step: impl FnOnce(&mut GpuTimer, &Stream) -> Result<T>,
    ) -> Result<T> {
        self.watchdog.with_timeout(self.settings.launch_timeout * launches, || {
            step(self.gpu_timer, &self.stream)
        })
    }

    fn sample_by(&mut self, method: Method, work: &mut dyn Work) -> Result<SampleRow> {
        let settings = self.settings;
        self.with_timeout(1, |gpu_timer, stream| gpu_timer.sample(work, stream, method, settings))
    }

    pub(crate) fn sample(&mut self, work: &mut dyn Work) -> Result<SampleRow> {
        self.sample_by(self.method, work)
    }

    /// Launches once, and never behind the blocking kernel: a first launch may wait for the GPU to load its code.
    pub(crate) fn warm_up(&mut self, work: &mut dyn Work, series: &mut Series) -> Result<()> {
        if self.method != Method::Once {
            series.warm_up(self.sample_by(Method::Unblocked, work)?);
        }
        Ok(())
    }

    pub(crate) fn complete(&mut self, work: &mut dyn Work, series: &mut Series) -> Result<()> {
        series.complete(self.settings, self.resolution(), || self.sample(work))
    }

    /// The reading for an empty kernel. It moves with the clock, so each measurement has its own.
    pub(crate) fn overhead(&mut self) -> Result<Option<Nanos>> {
        if self.method == Method::Once {
            return Ok(None);
        }
        Ok(Some(self.sample_empty_kernel(CALIBRATION_SAMPLES)?.smoothed_median(self.resolution())))
    }

    /// Summarises `series`. `overhead` is as [`overhead`](Self::overhead) gave it.
    pub(crate) fn summarise(&self, series: &Series, overhead: Option<Nanos>) -> Measurement {
        series.summarise(self.method, self.settings, self.resolution(), overhead)
    }

    /// Adds the time of each launch among many in a row.
    pub(crate) fn batch(&mut self, work: &mut dyn Work, cold: &mut Measurement) -> Result<()> {
        let each = cold.time_ns.p50.max(Nanos::micros(2));
        let launches = (BATCH_LENGTH.0 / each.0).max(HELD_LAUNCHES);
        let (settings, method, mut series) = (self.settings, self.method, Series::default());
        let mut batch = |gpu_timer: &mut GpuTimer, stream: &Stream| {
            let mut launch = || launch_once(work, stream, |issue| issue());
            // So that the first to be timed finds the caches as the rest do.
            launch()?;
            let whole = gpu_timer.time(stream, method, settings, |release| {
                (0..HELD_LAUNCHES).try_for_each(|_| launch())?;
                release.now();
                (HELD_LAUNCHES..launches).try_for_each(|_| launch())
            })?;
            Ok(SampleRow { time_ns: whole.time_ns / launches, ..whole })
        };
        for _ in 0..if each > BATCH_LENGTH { 1 } else { 5 } {
            series.take(|| self.with_timeout(HELD_LAUNCHES as u64 + 1, &mut batch))?;
        }
        cold.batched_ns = median::of(series.times().iter().copied());
        cold.batched_throttled = Some(series.is_throttled());
        Ok(())
    }
}
