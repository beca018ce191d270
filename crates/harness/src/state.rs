//! What a benchmark's function works with.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use model::Nanos;
use model::bench::{Gpu, Load, Measurement, Method, Row, SampleRow, Slowdown};
use settings::{Setting, Table, Value, suggest};
use testbench::time::now;
use testbench::{Context, StopFlag, Stream};

use crate::gpu_timer::GpuTimer;
use crate::measure::Meter;
use crate::series::Series;
use crate::store::Store;
use crate::watchdog::Watchdog;
use crate::{Account, Axis, Halt, Neighbours, Settings, Timer, Work};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Skip(String);

/// One configuration. Describe the work, and then call one of the `measure` methods once.
pub struct State<'a> {
    pub(crate) values: &'a Table,
    pub(crate) settings: Settings,
    pub(crate) row: Row,
    /// What a search has found, in place of `row`.
    pub(crate) found: Vec<(Row, Vec<SampleRow>)>,
    pub(crate) earlier: &'a [Row],
    pub(crate) searched: &'a [Axis],
    pub(crate) neighbours: Option<&'a mut dyn Neighbours>,
    pub(crate) watchdog: &'a Watchdog,
    pub(crate) stop: StopFlag,
    /// False for work that launches no kernel, and so has no net time.
    pub(crate) is_kernel: bool,
    samples: Vec<SampleRow>,
    gpu_timer: Option<&'a mut GpuTimer>,
    stream: Option<Arc<Stream>>,
    store: &'a Store,
}

impl<'a> State<'a> {
    pub(crate) fn new(
        values: &'a Table,
        row: Row,
        settings: Settings,
        gpu_timer: Option<&'a mut GpuTimer>,
        neighbours: Option<&'a mut dyn Neighbours>,
        watchdog: &'a Watchdog,
        store: &'a Store,
    ) -> Self {
        let stop =
            gpu_timer.as_ref().map_or_else(StopFlag::on_host, |gpu_timer| gpu_timer.stop.clone());
        watchdog.set_row(Some(row.clone()), Some(stop.clone()));
        let (found, samples, earlier, searched, stream) = Default::default();
        Self {
            values,
            settings,
            row,
            found,
            earlier,
            searched,
            neighbours,
            watchdog,
            stop,
            is_kernel: true,
            samples,
            gpu_timer,
            stream,
            store,
        }
    }

    fn value(&self, axis: &str) -> Result<&'a Value> {
        let missing = || format!("there is no axis `{axis}`{}", suggest(axis, self.values.keys()));
        Ok(&self.values.get(axis).with_context(missing)?.value)
    }

    /// An integer axis's value, as any integer type that holds it.
    pub fn int<T: TryFrom<i128>>(&self, axis: &str) -> Result<T> {
        let &Value::Integer(number) = self.value(axis)? else {
            bail!("`{axis}` is no integer axis")
        };
        let unfit = || format!("`{axis}` is {number}, which is no {}", std::any::type_name::<T>());
        number.try_into().ok().with_context(unfit)
    }

    pub fn float(&self, axis: &str) -> Result<f64> {
        f64::read(self.value(axis)?).ok().with_context(|| format!("`{axis}` is no float axis"))
    }

    pub fn text(&self, axis: &str) -> Result<&'a str> {
        let Value::Text(text) = self.value(axis)? else { bail!("`{axis}` is no text axis") };
        Ok(text)
    }

    fn gpu_timer(&self) -> Result<&GpuTimer> {
        self.gpu_timer.as_deref().context(NO_GPU)
    }

    pub fn context(&self) -> Result<Context> {
        Ok(self.gpu_timer()?.context.clone())
    }

    /// The device's facts and limits.
    pub fn gpu(&self) -> Result<&Gpu> {
        Ok(&self.gpu_timer()?.gpu)
    }

    /// Return this to leave the configuration out.
    pub fn skip<T>(&self, reason: impl Into<String>) -> Result<T> {
        Err(Skip(reason.into()).into())
    }

    /// Declares that the launch waits for the GPU, so there is no blocking kernel and no batched measurement.
    pub fn synchronises(&mut self) -> &mut Self {
        (self.settings.blocking_kernel, self.settings.skip_batched) = (false, true);
        self
    }

    /// Measures on this stream, and not on the harness's own.
    pub fn use_stream(&mut self, stream: Arc<Stream>) -> &mut Self {
        self.stream = Some(stream);
        self
    }

    /// This configuration's settings, with the command line's options already laid over them.
    pub fn settings(&mut self) -> &mut Settings {
        &mut self.settings
    }

    fn add(&mut self, field: fn(&mut Load) -> &mut Option<u64>, amount: u64) -> &mut Self {
        let total = field(&mut self.row.load).get_or_insert(0);
        *total = total.saturating_add(amount);
        self
    }

    /// Adds to what one launch gets through.
    pub fn elements(&mut self, count: u64) -> &mut Self {
        self.add(|load| &mut load.elements, count)
    }

    /// Adds to what one launch reads from the device's memory.
    pub fn reads(&mut self, bytes: u64) -> &mut Self {
        self.add(|load| &mut load.bytes_read, bytes)
    }

    pub fn writes(&mut self, bytes: u64) -> &mut Self {
        self.add(|load| &mut load.bytes_written, bytes)
    }

    /// Adds to the bytes that count as throughput, but not against the device's peak.
    pub fn moves(&mut self, bytes: u64) -> &mut Self {
        self.add(|load| &mut load.other_bytes, bytes)
    }

    /// Adds to the size of the buffers that it works on.
    pub fn buffer(&mut self, bytes: u64) -> &mut Self {
        self.add(|load| &mut load.buffer_bytes, bytes)
    }

    /// Adds a column of one's own.
    pub fn summary(&mut self, name: &str, value: f64) -> Result<()> {
        ensure!(value.is_finite(), "the summary `{name}` is {value}");
        self.row.summaries.insert(name.into(), value);
        Ok(())
    }

    /// Measures all that `launch` puts on the stream, and returns its measurement without neighbours.
    pub fn measure<E: Into<anyhow::Error>>(
        &mut self,
        mut launch: impl FnMut(&Stream) -> Result<(), E>,
    ) -> Result<Measurement> {
        self.measure_work(&mut |timer: &mut Timer| timer.time(&mut launch))
    }

    /// Measures only the part of each launch that it gives the timer. There is no batched measurement.
    pub fn measure_part(
        &mut self,
        mut launch: impl FnMut(&mut Timer) -> Result<()>,
    ) -> Result<Measurement> {
        self.settings.skip_batched = true;
        self.measure_work(&mut launch)
    }

    pub fn measure_work(&mut self, work: &mut dyn Work) -> Result<Measurement> {
        let alone = self.alone_and_beside(|state, is_alone| {
            let has_net = is_alone && state.is_kernel;
            let (mut meter, mut series) = (state.meter()?, Series::default());
            meter.warm_up(work, &mut series)?;
            if is_alone {
                skip_if_short(meter.settings, || meter.sample(work))?;
            }
            meter.complete(work, &mut series)?;
            let overhead = if has_net { meter.overhead()? } else { None };
            let mut measurement = meter.summarise(&series, overhead);
            if !meter.settings.skip_batched && !meter.settings.run_once {
                meter.batch(work, &mut measurement)?;
            }
            Ok((measurement, series))
        })?;
        self.row.counters = self.counters(work)?;
        Ok(alone)
    }

    /// The hardware's counters for `work`. Empty unless they were asked for and can be read.
    pub(crate) fn counters(&mut self, work: &mut dyn Work) -> Result<IndexMap<String, f64>> {
        const MOST_PASSES: u64 = 20;
        if !self.settings.counters {
            return Ok(IndexMap::new());
        }
        let counted = self
            .meter()?
            .with_timeout(MOST_PASSES, |gpu_timer, stream| gpu_timer.count(work, stream))?;
        let warn = |cause: &String| self.store.warn(format!("there are no counters: {cause}"));
        let mut counters = counted.inspect_err(warn).unwrap_or_default();
        for (name, _) in
            counters.extract_if(.., |name, rate| name.ends_with("hit_rate") && *rate > 100.0)
        {
            self.store.warn(format!(
                "an impossible {name} is left out: hits and accesses are counted in separate launches, whose traffic differed"
            ));
        }
        Ok(counters)
    }

    /// Measures `work` by the host's clock.
    pub fn measure_cpu<T>(&mut self, mut work: impl FnMut() -> T) -> Result<Measurement> {
        self.measure_on_host(|| {
            std::hint::black_box(work());
            Ok(Account::default())
        })
    }

    pub(crate) fn measure_on_host(
        &mut self,
        mut work: impl FnMut() -> Result<Account>,
    ) -> Result<Measurement> {
        let (watchdog, settings) = (self.watchdog, self.settings.clone());
        let time = |work: &mut dyn FnMut() -> Result<Account>| {
            watchdog.with_timeout(settings.launch_timeout, || {
                let began = now();
                let (account, time_ns) = (work()?, now() - began);
                Ok(SampleRow { time_ns, accesses: account.accesses, ..SampleRow::default() })
            })
        };
        if settings.counters {
            self.store.warn("there are no counters for work on the CPU".into());
        }
        let mut nothing = Series::default();
        (0..101).try_for_each(|_| nothing.take(|| time(&mut || Ok(Account::default()))))?;
        let overhead = analysis::median::summarise(nothing.times()).p50;
        self.alone_and_beside(|_, is_alone| {
            let mut series = Series::default();
            if !settings.run_once {
                series.warm_up(time(&mut work)?);
            }
            if is_alone {
                skip_if_short(&settings, || time(&mut work))?;
            }
            series.complete(&settings, overhead, || time(&mut work))?;
            Ok((
                series.summarise(Method::Cpu, &settings, overhead, is_alone.then_some(overhead)),
                series,
            ))
        })
    }

    pub(crate) fn meter(&mut self) -> Result<Meter<'_>> {
        let (gpu_timer, settings) =
            (self.gpu_timer.as_deref_mut().context(NO_GPU)?, &self.settings);
        let method = match settings {
            Settings { run_once: true, .. } => Method::Once,
            Settings { blocking_kernel: false, .. } => Method::Unblocked,
            _ => {
                gpu_timer
                    .context
                    .require_asynchronous_launches()
                    .map_err(|error| Halt::Failed(error.into()))?;
                gpu_timer.context.admit_kernel(Some(settings.blocking_timeout))?;
                Method::Cold
            }
        };
        gpu_timer.context.bind()?;
        let stream = self.stream.clone().unwrap_or_else(|| gpu_timer.stream.clone());
        let mut meter = Meter { gpu_timer, stream, settings, method, watchdog: self.watchdog };
        meter.measure_resolution()?;
        Ok(meter)
    }

    fn alone_and_beside(
        &mut self,
        mut measure: impl FnMut(&mut Self, bool) -> Result<(Measurement, Series)>,
    ) -> Result<Measurement> {
        ensure!(self.row.alone.is_none(), "a configuration is measured once: add an axis");
        let (alone, series) = measure(self, true)?;
        (self.row.alone, self.samples) = (Some(alone), series.samples);
        if self.neighbours.is_some() {
            let (beside, series) = self.beside_neighbours(|state| measure(state, false))?;
            self.samples.extend(
                series.samples.into_iter().map(|sample| SampleRow { beside: true, ..sample }),
            );
            self.row.beside = Some(beside);
        }
        let peak = self.peak();
        fill_in_rates(&mut self.row, peak);
        Ok(self.row.alone.clone().expect("it was just set"))
    }

    /// Runs `measure` with the neighbours running, if there are any.
    pub(crate) fn beside_neighbours<T>(
        &mut self,
        measure: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let Some(neighbours) = self.neighbours.take() else { return measure(self) };
        /// Stops them even in a panic, since freeing a buffer would wait for their kernels.
        struct Running<'n>(&'n mut dyn Neighbours, bool);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                let _ = self.1.then(|| self.0.stop());
            }
        }
        neighbours.start().map_err(Halt::from)?;
        let mut running = Running(neighbours, true);
        let result = measure(self);
        running.1 = false;
        let stopped = running.0.stop().map_err(Halt::from);
        drop(running);
        self.neighbours = Some(neighbours);
        result.and_then(|result| Ok(stopped.map(|()| result)?))
    }

    fn peak(&self) -> Option<u64> {
        self.gpu_timer
            .as_ref()
            .map(|gpu_timer| gpu_timer.gpu.limits.peak_bytes_per_s)
            .filter(|&peak| peak > 0)
    }

    /// Stores what was measured, given how the benchmark's function ended. Passes on a [`Halt`].
    pub(crate) fn finish(mut self, ended: Result<()>, spoiled: bool) -> Result<()> {
        let (peak, searched) = (self.peak(), !self.found.is_empty());
        for (mut row, samples) in self.found {
            (row.load, row.summaries) = (self.row.load, self.row.summaries.clone());
            fill_in_rates(&mut row, peak);
            self.store.add(row, samples)?;
        }
        let error = match ended {
            Ok(()) if searched => return Ok(()),
            Ok(()) if self.row.alone.is_some() => {
                fill_in_rates(&mut self.row, peak);
                return self.store.add(self.row, self.samples);
            }
            Ok(()) => anyhow!("it measured nothing"),
            Err(error) if error.is::<Halt>() && !spoiled && self.samples.is_empty() => {
                return Err(error);
            }
            Err(error) => error,
        };
        // Its samples are kept, but half a measurement, or one of work that then failed, is no result.
        let mut row = Row { alone: None, beside: None, slowdown: None, ..self.row };
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(Skip(reason)), _) | (_, Some(testbench::Error::Unfit(reason))) => {
                row.skipped = Some(reason.clone())
            }
            _ => row.failed = Some(format!("{error:#}")),
        }
        // A new process takes a search up again without the geometry that is to blame.
        row.candidate = self.watchdog.candidate().filter(|_| spoiled);
        self.store.add(row, self.samples)?;
        if error.is::<Halt>() && !spoiled { Err(error) } else { Ok(()) }
    }
}

const NO_GPU: &str = "a CPU-only benchmark has no GPU";

pub(crate) fn skip_if_short(
    settings: &Settings,
    sample: impl FnOnce() -> Result<SampleRow>,
) -> Result<()> {
    if settings.skip_time > Nanos::ZERO && !settings.run_once {
        let (took, least) = (sample()?.time_ns, settings.skip_time);
        ensure!(
            took >= least,
            Skip(format!("it took {took}, which is under the skip time of {least}"))
        );
    }
    Ok(())
}

/// Fills in the rates and the slowdown.
fn fill_in_rates(row: &mut Row, peak: Option<u64>) {
    let sum = |parts: &[Option<u64>]| parts.iter().flatten().copied().reduce(u64::saturating_add);
    let Load { elements, bytes_read, bytes_written, other_bytes, .. } = row.load;
    for measurement in row.alone.iter_mut().chain(&mut row.beside) {
        let seconds = measurement.time_ns.p50.as_secs();
        let rate = |amount: Option<u64>| {
            amount.filter(|_| seconds > 0.0).map(|amount| amount as f64 / seconds)
        };
        measurement.elements_per_s = rate(elements);
        measurement.bytes_per_s = rate(sum(&[bytes_read, bytes_written, other_bytes]));
        let of_device = rate(sum(&[bytes_read, bytes_written]));
        measurement.peak_share = of_device.zip(peak).map(|(rate, peak)| rate / peak as f64);
    }
    row.slowdown = row.alone.as_ref().zip(row.beside.as_ref()).map(|(alone, beside)| {
        let ratio = |beside: Nanos, alone: Nanos| beside.0 as f64 / alone.0.max(1) as f64;
        Slowdown {
            p50: ratio(beside.time_ns.p50, alone.time_ns.p50),
            p99: ratio(beside.time_ns.p99, alone.time_ns.p99),
            max: ratio(beside.time_ns.max, alone.time_ns.max),
            host: beside.host_ns.zip(alone.host_ns).map(|(beside, alone)| ratio(beside, alone)),
        }
    });
}
