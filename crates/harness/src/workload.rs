//! Measuring and tuning what a [`Definition`] describes.

use anyhow::{Result, ensure};
use kernels::abi::Report;
use model::facts::{DeviceId, TaskFacts};
use settings::Inactive;
use testbench::{Buffer, Context, Geometry};
use workloads::kinds::copy::Direction;
use workloads::kinds::memory::{Memory, Op, Place};
use workloads::standalone::{OnCpu, OnGpu};
use workloads::{Kind, TaskSpec};

use crate::definition::Configuration;
use crate::tune::{Space, Tunable};
use crate::{Account, Axis, BadInput, Benchmark, Definition, State, Timer, Work};

struct Job<'a> {
    standalone: OnGpu<'a>,
    kind: &'a Kind,
}

fn account(kind: &Kind, report: Option<Report>) -> Account {
    Account {
        accesses: report.filter(|_| matches!(kind, Kind::Memory(_))).map(|report| report.work),
        cycles: report.map(|report| report.cycles).filter(|&cycles| cycles > 0),
    }
}

impl Work for Job<'_> {
    fn launch(&mut self, timer: &mut Timer) -> Result<()> {
        timer.time(|_| self.standalone.launch())
    }

    fn account(&self) -> Result<Account> {
        Ok(account(self.kind, self.standalone.report()?))
    }
}

impl Tunable for Job<'_> {
    fn reshape(&mut self, geometry: &Geometry) -> Result<()> {
        self.standalone.reshape(geometry)
    }

    fn buffers(&self) -> Vec<&Buffer> {
        self.standalone.buffers().iter().collect()
    }

    fn rewind(&mut self) -> Result<()> {
        self.standalone.rewind()
    }
}

/// Tells the state what a job gets through: as the user says, or else as the kind knows.
fn describe_load(state: &mut State, configuration: &Configuration, facts: &TaskFacts) {
    let Configuration { spec: TaskSpec { kind, device, .. }, elements, bytes, .. } = configuration;
    let l2_bytes = state.gpu().map_or(0, |gpu| gpu.facts.l2_bytes);
    let (load, moved) = (&mut state.row.load, facts.bytes_per_job);
    // Bytes that a job goes over again and again come from the L2, and not from memory.
    let reaches_memory = |memory: &Memory| {
        let is_cached =
            load.buffer_bytes.is_some_and(|size| size < 2 * l2_bytes && Some(size) < moved);
        device.is_gpu() && memory.location == Place::Device && !is_cached
    };
    let in_memory = matches!(kind, Kind::Memory(memory) if reaches_memory(memory));
    load.elements = elements.or(match kind {
        Kind::Matmul(matmul) => Some(u64::from(matmul.width).pow(2)),
        Kind::Mandelbrot(image) => Some(u64::from(image.width).pow(2)),
        _ => None,
    });
    [load.bytes_read, load.bytes_written] = match kind {
        _ if bytes.iter().any(Option::is_some) => *bytes,
        Kind::Copy(copy) if copy.direction == Direction::Local => [moved; 2],
        Kind::Memory(memory) if in_memory => match memory.op {
            Op::Read => [moved, None],
            Op::Copy => [moved.map(|both| both / 2); 2],
            Op::Write | Op::Cas | Op::Add => [None, moved],
        },
        _ => {
            load.other_bytes = moved;
            [None; 2]
        }
    };
}

impl Definition {
    /// `device` says only whether it is for a GPU. With a `space`, it is tuned and not measured.
    pub fn into_benchmark(self, device: DeviceId, space: Option<Space>) -> Benchmark {
        let (mut axes, optional_axes) = (self.axes.clone(), self.axis_names());
        let own_or = |default: Axis| {
            axes.iter()
                .position(|axis| axis.name == default.name)
                .map_or(default, |own| axes.remove(own))
        };
        let searched = space.iter().flat_map(Space::axes).map(own_or).collect();
        let checked = self.clone();
        let benchmark = Benchmark::new(&self.name.clone(), move |state| {
            self.run(state, device, space.as_ref())
        });
        let check = Box::new(move |whole: &Benchmark, context: Option<&Context>| {
            checked.check(whole, device, context)
        });
        Benchmark { axes, optional_axes, searched, on_cpu: !device.is_gpu(), check, ..benchmark }
    }

    fn check(
        &self,
        benchmark: &Benchmark,
        device: DeviceId,
        context: Option<&Context>,
    ) -> Result<()> {
        let tuned = !benchmark.searched.is_empty();
        Space::default().narrowed(&benchmark.searched).map_err(|error| self.locate(&error))?;
        let (mut first_conflict, mut always_idle): (_, Option<Vec<Inactive>>) = (None, None);
        for values in benchmark.configurations() {
            let Configuration { spec, inactive, .. } = match self.configuration(&values, device) {
                // Values that do not go together skip a configuration, so long as there are others.
                Err(error) if error.is_conflict => {
                    first_conflict.get_or_insert(error);
                    continue;
                }
                configuration => configuration.map_err(|error| self.locate(&error))?,
            };
            always_idle
                .get_or_insert_with(|| inactive.clone())
                .retain(|idle| inactive.iter().any(|own| own.key == idle.key));
            ensure!(
                !tuned || (device.is_gpu() && spec.kind.tunable_shape().is_some()),
                BadInput(format!(
                    "only `kernel`, `matmul`, `mandelbrot` and `memory` on a GPU do the same work in any geometry; \
                     compare geometries of `{}` with `jostle bench -a`",
                    spec.kind.name()
                ))
            );
            context
                .map_or(Ok(()), |context| spec.kind.check(context))
                .map_err(|error| BadInput(format!("{error:#}")))?;
        }
        let fault = always_idle.map_or(first_conflict, |idle| idle.first().map(Inactive::error));
        fault.map_or(Ok(()), |error| Err(self.locate(&error).into()))
    }

    fn run(&self, state: &mut State, device: DeviceId, space: Option<&Space>) -> Result<()> {
        let mut configuration =
            self.configuration(state.values, device).or_else(|error| state.skip(error.message))?;
        let space =
            space.map(|space| search_space(&mut configuration.spec, space, state)).transpose()?;
        let (spec, stop, limit) =
            (&configuration.spec, state.stop.clone(), state.settings.launch_timeout);
        if !device.is_gpu() {
            let mut standalone = OnCpu::new(spec, stop)?;
            describe_load(state, &configuration, standalone.facts());
            return state.measure_on_host(|| Ok(account(&spec.kind, standalone.run()?))).map(drop);
        }

        let mut job =
            Job { standalone: OnGpu::new(spec, &state.context()?, stop)?, kind: &spec.kind };
        let sizes = job.standalone.buffers().iter().map(|buffer| buffer.size() as u64);
        state.row.load.buffer_bytes = sizes.reduce(u64::saturating_add);
        describe_load(state, &configuration, job.standalone.facts());
        state.is_kernel = !matches!(spec.kind, Kind::Copy(_));
        state.use_stream(job.standalone.stream());
        if job.standalone.may_wait() {
            state.synchronises();
        }
        if let Some(space) = space {
            return state.tune(&mut job, &space);
        }
        // A profiler is to see one launch, unless more are needed to make it the right one.
        if !state.settings.run_once
            || spec.kind.work().is_some()
            || spec.gpu.launch != Default::default()
        {
            state.watchdog.with_timeout(limit, || job.standalone.rehearse())?;
        }
        state.measure_work(&mut job).map(drop)
    }
}

/// Makes the geometry that `spec` gives the reference, and leaves it one that any kernel can be set up in.
fn search_space(spec: &mut TaskSpec, space: &Space, state: &State) -> Result<Space> {
    let shape = spec.kind.tunable_shape().expect("it has been checked");
    let space = Space {
        shared: shape.shared.bytes(&state.context()?)?,
        reference: (shape.blocks, shape.threads),
        ..space.clone()
    };
    if let Kind::Kernel(kernel) = &mut spec.kind {
        kernel.shape.threads.get_or_insert([1; 3]);
    }
    Ok(space.narrowed(state.searched)?)
}
