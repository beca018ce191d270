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
use testbench::{ClockLink, Context};

use crate::gpu_timer::GpuTimer;
use crate::store::Store;
use crate::watchdog::{Rescue, Watchdog};
use crate::{Benchmark, Halt, State, Surroundings};

pub struct Session {
    store: Store,
    watchdog: Arc<Watchdog>,
    /// The program that serves as the clocks' guard, and the changes to make to each GPU.
    control: Option<(PathBuf, ClockRequest)>,
    /// The rows that earlier processes left.
    earlier: Vec<Row>,
    next_configuration: usize,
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
        Ok(Self { store, watchdog, control: None, earlier, next_configuration: 0 })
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
        surroundings: &mut dyn Surroundings,
        progress: &mut dyn FnMut(&str),
    ) -> Result<(Bench, Option<Halt>)> {
        self.store.edit(|bench| bench.beside = surroundings.describe());
        let (on_gpu, on_cpu): (Vec<_>, Vec<_>) =
            benchmarks.iter().partition(|benchmark| benchmark.needs_gpu());
        let mut all = || -> Result<()> {
            for &device in devices.iter().filter(|_| !on_gpu.is_empty()) {
                // NVML is slow to start, and so is a context.
                std::thread::spawn(|| drop(testbench::nvml::start()));
                let context = surroundings.open(device)?;
                on_gpu.iter().try_for_each(|benchmark| benchmark.check_all(Some(&context)))?;
                let profiled = on_gpu.iter().all(|benchmark| benchmark.settings.run_once);
                let (mut gpu_timer, _guard) = self.prepare_gpu(&context, profiled)?;
                self.sweep(&on_gpu, Some(&mut gpu_timer), surroundings, progress)?;
            }
            self.sweep(&on_cpu, None, surroundings, progress)
        };
        let halt = all().err().map(Halt::from);
        // The watchdog holds a stop flag, which would keep the context alive.
        self.watchdog.set_row(None, None);
        Ok((self.store.close(halt.as_ref())?, halt))
    }

    fn prepare_gpu(
        &self,
        context: &Context,
        profiled: bool,
    ) -> Result<(GpuTimer, Option<clocks::Guard>)> {
        let facts = context.facts()?;
        let (program, request) = self.control.clone().unzip();
        let (nvml, guard) = clocks::apply_request(&program.unwrap_or_default(), facts, request)?;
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
        Ok((GpuTimer::new(context, gpu)?, guard))
    }

    fn sweep(
        &mut self,
        benchmarks: &[&Benchmark],
        mut gpu_timer: Option<&mut GpuTimer>,
        surroundings: &mut dyn Surroundings,
        progress: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let device = gpu_timer.as_ref().map_or(DeviceId::Cpu, |gpu_timer| gpu_timer.gpu.facts.id);
        for benchmark in benchmarks {
            for values in benchmark.configurations() {
                let params = values.iter().map(|(name, node)| (name.clone(), node.value.to_json()));
                let row = Row::new(
                    &benchmark.name,
                    device,
                    self.next_configuration,
                    Params(params.collect()),
                );
                self.next_configuration += 1;
                progress(format!("{} {}", row.benchmark, row.params).trim_end());
                // A search whose last geometry failed is taken up again without it.
                let is_done = |last: &Row| {
                    (last.configuration, last.candidate.is_none()) > (row.configuration, false)
                };
                if !self.earlier.last().is_some_and(is_done) {
                    self.measure(benchmark, &values, row, gpu_timer.as_deref_mut(), surroundings)?;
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
        gpu_timer: Option<&mut GpuTimer>,
        surroundings: &mut dyn Surroundings,
    ) -> Result<()> {
        self.watchdog.check_signals()?;
        let context = gpu_timer.as_ref().map(|gpu_timer| gpu_timer.context.clone());
        let neighbours = surroundings.neighbours().map(|neighbours| neighbours as _);
        let mut state = State::new(
            values,
            row,
            benchmark.settings.clone(),
            gpu_timer,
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
