//! What one GPU needs to take a sample.
//!
//! ```text
//! stream:  flush the L2 | hold | start event | the work | end event | hold
//! host:                   queue all this ......................... release
//! ```
//!
//! A hold is the blocking kernel. The first keeps the host's time to launch out of the reading. Both measure the SM clock.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use kernels::abi::Reading;
use model::bench::{Gpu, Method, SampleRow};
use model::facts::ClockLock;
use model::{HostTime, Nanos};
use testbench::counters::{Counters, Rates};
use testbench::nvml::Sensors;
use testbench::time::now;
use testbench::{
    Args, Buffer, Context, Event, Geometry, Kernel, Location, Pinned, StopFlag, Stream,
};

use crate::Settings;
use crate::digest::Digest;
use crate::work::{Issue, Timer, Work, launch_once};

/// A call to NVML can take longer than a sample.
const ASK_NVML_EVERY: Nanos = Nanos::millis(20);
/// A GPU that is still slow after this many pauses in a row is not going to recover.
const MOST_PAUSES: u32 = 4;

pub(crate) struct GpuTimer {
    pub(crate) stream: Arc<Stream>,
    pub(crate) context: Context,
    pub(crate) gpu: Gpu,
    pub(crate) stop: StopFlag,
    /// How far a reading depends on its stream and its place in it, once that is known.
    pub(crate) resolution: Option<Nanos>,
    hold: Kernel,
    empty: Kernel,
    /// The arguments of the hold before the work, and of the one after it.
    holds: [Args; 2],
    released: Pinned<u32>,
    readings: Pinned<Reading>,
    events: [Event; 2],
    flush: Buffer,
    reference_mhz: u32,
    pauses: u32,
    sensors: Option<Sensors>,
    last_throttle_reasons: (HostTime, Option<u64>),
    counters: Option<testbench::Result<Counters>>,
}

/// Lets the stream go when it is dropped, as after an error or a panic.
pub(crate) struct Release<'a>(&'a Pinned<u32>);

impl Release<'_> {
    pub(crate) fn now(&self) {
        self.0.word(0).store(1, Ordering::Release);
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.now();
    }
}

impl GpuTimer {
    pub(crate) fn new(context: &Context, gpu: Gpu) -> Result<Self> {
        let (released, readings) = (Pinned::new(context, 1)?, Pinned::new(context, 2)?);
        let hold = |slot: usize| {
            let reading = readings.address() + (slot * size_of::<Reading>()) as u64;
            Args::default().with(released.address()).with(reading).with(0u64)
        };
        let mut gpu_timer = Self {
            stream: Arc::new(Stream::new(context, 0)?),
            context: context.clone(),
            stop: StopFlag::pinned(context)?,
            hold: context.kernel(kernels::HARNESS, "hold")?,
            empty: context.kernel(kernels::HARNESS, "empty")?,
            holds: [hold(0), hold(1)],
            released,
            readings,
            events: [Event::timed(context)?, Event::timed(context)?],
            flush: Buffer::new(context, Location::Device, gpu.facts.l2_bytes.max(1) as usize)?,
            reference_mhz: gpu.limits.default_clock_mhz,
            resolution: None,
            pauses: 0,
            sensors: Sensors::of(&gpu.facts.chip()).ok(),
            last_throttle_reasons: (HostTime(0), None),
            counters: None,
            gpu,
        };
        // A GPU that runs at the clock that it was locked to is not throttled.
        gpu_timer.reference_mhz = match gpu_timer.gpu.facts.nvml.clock_lock {
            Some(ClockLock::Mhz(mhz)) => mhz,
            Some(ClockLock::Base) => gpu_timer
                .sensors
                .as_ref()
                .and_then(|sensors| sensors.sample().sm_clock_mhz)
                .unwrap_or(0),
            Some(ClockLock::Max) | None => gpu_timer.reference_mhz,
        };
        Ok(gpu_timer)
    }

    pub(crate) fn empty_kernel(&self) -> impl Work + use<> {
        let (kernel, args) = (self.empty.clone(), Args::default());
        move |timer: &mut Timer| {
            timer.time(|stream| stream.launch(&kernel, &Geometry::ONE_THREAD, &args))
        }
    }

    /// One launch of `work` with a cold L2.
    pub(crate) fn sample(
        &mut self,
        work: &mut dyn Work,
        stream: &Stream,
        method: Method,
        settings: &Settings,
    ) -> Result<SampleRow> {
        let sample = launch_once(work, stream, |issue| {
            stream.fill(&self.flush, 0)?;
            self.time(stream, method, settings, |_| issue())
        })?;
        let account = work.account()?;
        Ok(SampleRow { accesses: account.accesses, cycles: account.cycles, ..sample })
    }

    /// Times what `issue` puts on the stream. It may release the stream before it has finished.
    pub(crate) fn time(
        &mut self,
        stream: &Stream,
        method: Method,
        settings: &Settings,
        issue: impl FnOnce(&Release) -> Result<()>,
    ) -> Result<SampleRow> {
        let (blocks, reads_clock) = (method == Method::Cold, method != Method::Once);
        let limit = settings.blocking_timeout;
        self.holds.iter_mut().for_each(|args| args.set(2, limit.unsigned()));
        let hold = |slot: usize| match reads_clock {
            true => stream.launch(&self.hold, &Geometry::ONE_THREAD, &self.holds[slot]),
            false => Ok(()),
        };
        let [start, end] = &self.events;

        stream.synchronize()?;
        let release = Release(&self.released);
        self.released.word(0).store((!blocks).into(), Ordering::Release);
        hold(0)?;
        if !blocks {
            stream.synchronize()?;
        }
        let mut free = now();
        stream.record(start)?;
        issue(&release)?;
        stream.record(end)?;
        hold(1)?;
        if blocks {
            free = now();
        }
        drop(release);
        end.wait()?;
        let host_ns = Some(now() - free);
        stream.synchronize()?;

        let readings = [0, 1].map(|slot| self.readings.read(slot));
        ensure!(
            !blocks || readings[0].gave_up == 0,
            "deadlock: the blocking kernel held the stream for {limit}, and the launch did not return. \
             A launch that waits for the GPU, or queues very much, cannot run behind it: call \
             `synchronises()`, or pass --no-blocking-kernel. If it is only slow, raise --blocking-timeout"
        );
        let clocks = readings.map(|Reading { cycles, ns, .. }| (cycles * 1000 / ns.max(1)) as u32);
        let sm_clock_mhz = reads_clock.then_some(clocks[0].min(clocks[1]));
        let floor = settings.throttle_threshold * f64::from(self.reference_mhz);
        let throttled = sm_clock_mhz.is_some_and(|clock| f64::from(clock) < floor);
        let time_ns = end.since(start)?;
        let throttle_reasons = self.throttle_reasons(throttled);
        self.recover(throttled, settings);
        Ok(SampleRow {
            time_ns,
            host_ns,
            sm_clock_mhz,
            throttled,
            throttle_reasons,
            ..SampleRow::default()
        })
    }

    fn throttle_reasons(&mut self, throttled: bool) -> Option<u64> {
        if (throttled && self.pauses < MOST_PAUSES)
            || now() - self.last_throttle_reasons.0 > ASK_NVML_EVERY
        {
            self.last_throttle_reasons =
                (now(), self.sensors.as_ref().and_then(Sensors::throttle_reasons));
        }
        self.last_throttle_reasons.1
    }

    fn recover(&mut self, throttled: bool, settings: &Settings) {
        self.pauses = if throttled { self.pauses.saturating_add(1) } else { 0 };
        if (1..=MOST_PAUSES).contains(&self.pauses) {
            testbench::time::wait_until(
                now() + settings.throttle_recovery,
                Nanos::ZERO,
                &self.stop,
            );
        }
    }

    /// The hardware's counts of `work`, or why there are none. An error is the work's own.
    pub(crate) fn count(
        &mut self,
        work: &mut dyn Work,
        stream: &Stream,
    ) -> Result<Result<IndexMap<String, f64>, String>> {
        let counters = match self.counters.get_or_insert_with(|| Counters::new(&self.context)) {
            Ok(counters) => counters,
            Err(error) => return Ok(Err(error.to_string())),
        };
        // Reading leaves the L2 clean, so that none of the flush's own writes are counted.
        let (digest, filler) = (
            Digest::new(&self.context)?,
            Buffer::new(&self.context, Location::Device, 2 * self.flush.size())?,
        );
        let counted = counters.measure(|pass| {
            launch_once(work, stream, |issue: Issue| {
                digest.of(&filler, stream)?;
                pass.count(|| issue().and_then(|()| Ok(stream.synchronize()?)))
            })
        });
        stream.synchronize()?;
        // A kernel that stores nothing has no store efficiency, for one.
        let named = |rates: Rates| {
            rates
                .into_iter()
                .filter(|(_, rate)| rate.is_finite())
                .map(|(name, rate)| (name.into(), rate))
                .collect()
        };
        Ok(counted.map(named).map_err(|error| format!("{error:#}")))
    }
}
