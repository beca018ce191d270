//! Going through every configuration of some benchmarks, on each device.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use model::bench::{Bench, Gpu, Row};
use model::facts::{ClockRequest, DeviceId, GpuFacts};
use model::run::{Params, Tenancy};
use processes::signals::Signals;
use records::RunFolder;
use settings::Table;
use testbench::{ClockLink, Context, Device};

use crate::rig::Rig;
use crate::store::Store;
use crate::watchdog::{Rescue, Watchdog};
use crate::{Benchmark, State};

/// Why a session did not reach its end.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error("ended by signal {0}")]
    Signal(u8),
    /// Only a new process can use the GPU again. It goes on with [`Session::resume`].
    #[error("a kernel faulted or hung")]
    Spoiled,
    #[error("{0:#}")]
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Failed)
    }
}

/// Work that runs beside a measurement. Set-up and freeing happen while it is stopped.
pub trait Neighbours {
    /// Returns once all of it is running.
    fn start(&mut self) -> Result<()>;

    /// Fails if any of it did not run until now.
    fn stop(&mut self) -> Result<()>;
}

/// Where the measurements take place.
pub trait Surroundings {
    /// The context to measure in.
    fn open(&mut self, device: DeviceId) -> Result<Context>;

    /// What runs beside them, in words.
    fn describe(&self) -> Option<String> {
        None
    }

    fn neighbours(&mut self) -> Option<&mut dyn Neighbours> {
        None
    }
}

/// A whole GPU, with nothing beside the measurement.
pub struct Alone;

impl Surroundings for Alone {
    fn open(&mut self, device: DeviceId) -> Result<Context> {
        Ok(Context::new(Device::find(device)?)?)
    }
}

pub struct Session {
    store: Store,
    watchdog: Arc<Watchdog>,
    /// The program that serves as the clocks' guard, and the changes to make to each GPU.
    control: Option<(PathBuf, ClockRequest)>,
    /// What earlier processes left.
    earlier: Vec<Row>,
    next: usize,
}

impl Session {
    /// Starts a result in an empty folder. Catch `signals` first.
    pub fn new(folder: &RunFolder, name: &str, signals: Signals, rescue: Rescue) -> Result<Self> {
        let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        let bench = Bench {
            header: model::header::Header::new(testbench::host::provenance()?),
            name: name.into(),
            program: words.next().unwrap_or_default(),
            arguments: words.collect(),
            beside: None,
            devices: Vec::new(),
            warnings: Vec::new(),
            rows: Vec::new(),
        };
        Self::with(folder, bench, signals, rescue)
    }

    /// Goes on after [`Halt::Spoiled`]. It must be given the same benchmarks and devices.
    pub fn resume(folder: &RunFolder, signals: Signals, rescue: Rescue) -> Result<Self> {
        Self::with(folder, folder.load::<Bench>()?, signals, rescue)
    }

    fn with(folder: &RunFolder, bench: Bench, signals: Signals, rescue: Rescue) -> Result<Self> {
        let (earlier, store) = (bench.rows.clone(), Store::new(folder, bench)?);
        let watchdog = Watchdog::start(signals, store.clone(), rescue);
        Ok(Self { store, watchdog, control: None, earlier, next: 0 })
    }

    /// Changes each GPU's settings while it is in use. `program` is as `clocks::Guard` needs it.
    pub fn controlling(self, program: PathBuf, request: Option<ClockRequest>) -> Self {
        Self { control: request.map(|request| (program, request)), ..self }
    }

    /// Measures everything, and saves the result however that ends. `progress` is told of each
    /// configuration as it begins.
    pub fn run(
        mut self,
        benchmarks: &[Benchmark],
        devices: &[DeviceId],
        stage: &mut dyn Surroundings,
        progress: &mut dyn FnMut(&str),
    ) -> Result<(Bench, Option<Halt>)> {
        self.store.edit(|bench| bench.beside = stage.describe());
        let (on_gpu, on_cpu): (Vec<_>, Vec<_>) =
            benchmarks.iter().partition(|benchmark| benchmark.needs_gpu());
        let mut all = || -> Result<()> {
            for &device in devices.iter().filter(|_| !on_gpu.is_empty()) {
                // NVML is slow to start, and so is a context.
                std::thread::spawn(|| drop(testbench::nvml::start()));
                let context = stage.open(device)?;
                on_gpu.iter().try_for_each(|benchmark| benchmark.check_all(Some(&context)))?;
                let profiled = on_gpu.iter().all(|benchmark| benchmark.settings.run_once);
                let (mut rig, _guard) = self.rig(&context, profiled)?;
                self.sweep(&on_gpu, Some(&mut rig), stage, progress)?;
            }
            self.sweep(&on_cpu, None, stage, progress)
        };
        let halt = all().err().map(Halt::from);
        // It holds a flag, and so a context.
        self.watchdog.attend(None, None);
        Ok((self.store.close(halt.as_ref())?, halt))
    }

    fn rig(&self, context: &Context, profiled: bool) -> Result<(Rig, Option<clocks::Guard>)> {
        let facts = context.facts()?;
        let (program, request) = self.control.clone().unzip();
        let (nvml, guard) = clocks::take_on(&program.unwrap_or_default(), facts, request)?;
        let partition_sms = Some(context.sms()?).filter(|&sms| sms != facts.sms);
        let gpu = Gpu {
            facts: GpuFacts { nvml, ..facts.clone() },
            limits: context.limits()?,
            partition_sms,
        };
        let link = ClockLink::new(context).ok().filter(|_| !profiled);
        let gap = link.map(|link| link.longest_gap()).transpose()?;
        let tenancy = gap.map(|longest_gap_ns| Tenancy { longest_gap_ns, other_processes: None });
        let warnings = [
            tenancy.as_ref().and_then(analysis::disturbance),
            analysis::foreign_settings(&gpu.facts),
        ];
        warnings.into_iter().flatten().for_each(|warning| self.store.warn(warning));
        self.store.edit(|bench| {
            bench.devices.retain(|known| known.facts.id != facts.id);
            bench.devices.push(gpu.clone());
        });
        Ok((Rig::new(context, gpu)?, guard))
    }

    fn sweep(
        &mut self,
        benchmarks: &[&Benchmark],
        mut rig: Option<&mut Rig>,
        stage: &mut dyn Surroundings,
        progress: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let device = rig.as_ref().map_or(DeviceId::Cpu, |rig| rig.gpu.facts.id);
        for benchmark in benchmarks {
            for values in benchmark.configurations() {
                let params = values.iter().map(|(name, node)| (name.clone(), node.value.to_json()));
                let row = Row::new(&benchmark.name, device, self.next, Params(params.collect()));
                self.next += 1;
                progress(format!("{} {}", row.benchmark, row.params).trim_end());
                // A search whose last geometry failed is taken up again without it.
                let is_done = |last: &Row| {
                    (last.configuration, last.candidate.is_none()) > (row.configuration, false)
                };
                if !self.earlier.last().is_some_and(is_done) {
                    self.measure(benchmark, &values, row, rig.as_deref_mut(), stage)?;
                }
            }
        }
        Ok(())
    }

    fn measure(
        &self,
        benchmark: &Benchmark,
        values: &Table,
        row: Row,
        rig: Option<&mut Rig>,
        stage: &mut dyn Surroundings,
    ) -> Result<()> {
        self.watchdog.check_signals()?;
        let context = rig.as_ref().map(|rig| rig.context.clone());
        let neighbours = stage.neighbours().map(|neighbours| neighbours as _);
        let mut state = State::new(
            values,
            row,
            benchmark.settings.clone(),
            rig,
            neighbours,
            &self.watchdog,
            &self.store,
        );
        (state.earlier, state.searched) = (&self.earlier, &benchmark.searched);
        let result = catch_unwind(AssertUnwindSafe(|| (benchmark.body)(&mut state)))
            .unwrap_or_else(|panic| {
                let said = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref().copied());
                Err(anyhow!("it panicked: {}", said.unwrap_or("with no message")))
            });
        // However the benchmark dealt with it, a fault stays with the context.
        let has_faulted = |context: Context| {
            context.bind().and_then(|()| context.synchronize()).is_err_and(|error| error.is_fault())
        };
        let spoiled = self.watchdog.has_timed_out() || context.is_some_and(has_faulted);
        state.finish(result, spoiled)?;
        self.watchdog.check_signals()?;
        if spoiled { Err(Halt::Spoiled.into()) } else { Ok(()) }
    }
}
