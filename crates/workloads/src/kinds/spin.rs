//! `spin`: a chain of dependent multiply-adds, which costs the same cycles whatever else runs.

use std::hint::black_box;

use anyhow::{Result, ensure};
use kernels::abi::{Report, SPIN_STEPS};
use model::Nanos;
use model::run::Recording;
use serde::{Deserialize, Serialize};
use settings::{Key, Keys, Positive};
use testbench::{Context, Stream};

use super::params::{Params, ReadInputs};
use crate::cpu::{self, CpuWork, JobClock};
use crate::gpu::{GpuWork, SHAPE_KEYS, Shape, StampedKernel};
use crate::setup::Setup;
use crate::workload::Workload;

/// The spinner looks at the clock every 32 iterations, which on a full SM takes several microseconds.
const GPU_THRESHOLD: Nanos = Nanos::micros(20);
/// About how long an iteration takes. Only estimates use it.
const NOMINAL_ITERATION: Nanos = Nanos(17);

/// How long one job is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Length {
    Iterations(u64),
    /// As many iterations as take this long alone, so preemption lengthens it.
    Work(Nanos),
    /// The job spins until this much time has passed, preempted or not.
    Time(Nanos),
    Endless,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spin {
    pub length: Length,
    pub shape: Shape,
}

impl Spin {
    /// The most iterations and the most time of a job. Calibration sets the first for `work`.
    fn limits(&self, setup: &mut Setup) -> (u64, Nanos) {
        let no_limit = Nanos(i64::MAX);
        match self.length {
            Length::Iterations(iterations) => {
                (*setup.facts.iterations.insert(iterations), no_limit)
            }
            Length::Work(_) => (1000, no_limit),
            Length::Time(time) => (u64::MAX, time),
            Length::Endless => (u64::MAX, no_limit),
        }
    }
}

settings::keys! {
    KEYS:
    ITERATIONS: u64 = "iterations", "In one job";
    WORK: Positive<Nanos> = "work", "As many iterations as take this long alone";
    TIME: Nanos = "time", "Spin until the clock says so";
}

impl Params for Spin {
    fn keys() -> Vec<Key> {
        [KEYS, SHAPE_KEYS].concat()
    }

    fn runs_on_cpu() -> bool {
        true
    }

    fn read(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Self> {
        let iterations =
            keys.get(ITERATIONS)?.map(|count| (ITERATIONS.key.name, Length::Iterations(count)));
        let work = keys.get(WORK)?.map(|Positive(work)| (WORK.key.name, Length::Work(work)));
        let time = keys.get(TIME)?.map(|time| (TIME.key.name, Length::Time(time)));
        let mut given = [iterations, work, time].into_iter().flatten();
        let length = match (given.next(), given.next()) {
            (Some((first, _)), Some((second, _))) => {
                return Err(keys.error(
                    second,
                    format!("`{first}` and `{second}` both set a job's length: keep one"),
                ));
            }
            (only, _) => only.map_or(Length::Endless, |(_, length)| length),
        };
        Ok(Self { length, shape: Shape::read(keys, inputs.on_gpu)? })
    }

    fn gpu_work(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn GpuWork>> {
        context
            .admit_kernel([self.job_length(), setup.trial.horizon].into_iter().flatten().min())?;
        let (iterations, time) = self.limits(setup);
        let kernel = context.kernel(kernels::SPIN, "spin")?;
        let geometry = self.shape.resolve(context, &kernel, 1, |_, _| 1)?;
        let resident = u64::from(kernel.blocks_per_sm(&geometry)?) * u64::from(context.sms()?);
        let mut kernel = StampedKernel::new(setup, context, kernel, geometry, &self.shape)?;
        // With more blocks than fit at once, the first thread sees only a part of each job.
        if geometry.blocks.map(u64::from).iter().product::<u64>() <= resident {
            kernel = kernel.logging_gaps(setup, GPU_THRESHOLD)?;
        }
        let kernel = kernel
            .with(iterations)
            .with(time.unsigned())
            .with(GPU_THRESHOLD.unsigned())
            .with(Step::ONE.multiplier)
            .with(Step::ONE.increment);
        Ok(Box::new(GpuSpin { kernel, iterations }))
    }

    fn on_cpu(&self, setup: &mut Setup) -> Result<Box<dyn Workload>> {
        let (iterations, time) = self.limits(setup);
        Ok(cpu::workload(setup, cpu::DEFAULT_THRESHOLD, CpuSpin { iterations, time }))
    }

    fn recording(&self) -> Recording {
        Recording::Iterations
    }

    fn records_blocks(&self) -> bool {
        self.shape.record_blocks
    }

    fn describe(&self) -> String {
        match self.length {
            Length::Iterations(iterations) => format!("spin {iterations} iterations"),
            Length::Work(work) => format!("spin {work} of work"),
            Length::Time(time) => format!("spin for {time}"),
            Length::Endless => "spin".into(),
        }
    }

    fn is_endless(&self) -> bool {
        self.length == Length::Endless
    }

    fn work(&self) -> Option<Nanos> {
        if let Length::Work(work) = self.length { Some(work) } else { None }
    }

    fn job_length(&self) -> Option<Nanos> {
        match self.length {
            Length::Iterations(iterations) => Some(NOMINAL_ITERATION * iterations),
            Length::Work(length) | Length::Time(length) => Some(length),
            Length::Endless => None,
        }
    }
}

/// `value * multiplier + increment`, modulo 2^32.
#[derive(Clone, Copy)]
struct Step {
    multiplier: u32,
    increment: u32,
}

impl Step {
    /// These constants give the full period, so each count below 2^32 has a value of its own.
    const ONE: Self = Self { multiplier: 1_664_525, increment: 1_013_904_223 };

    fn apply(self, value: u32) -> u32 {
        value.wrapping_mul(self.multiplier).wrapping_add(self.increment)
    }

    fn twice(self) -> Self {
        Self {
            multiplier: self.multiplier.wrapping_mul(self.multiplier),
            increment: self.apply(self.increment),
        }
    }
}

/// The chain's value after `iterations`, by repeated doubling.
fn value_after(iterations: u64) -> u32 {
    let (mut step, mut value, mut steps) =
        (Step::ONE, 0, iterations.wrapping_mul(SPIN_STEPS) as u32);
    while steps > 0 {
        if steps & 1 == 1 {
            value = step.apply(value);
        }
        (step, steps) = (step.twice(), steps >> 1);
    }
    value
}

struct GpuSpin {
    kernel: StampedKernel,
    iterations: u64,
}

impl GpuWork for GpuSpin {
    fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        self.kernel.enqueue(stream)
    }

    fn enqueue_warm_up(&mut self, stream: &Stream) -> Result<()> {
        self.kernel.enqueue_warm_up(stream)
    }

    fn report(&self, job: u64) -> Result<Option<Report>> {
        let report = self.kernel.report_of(job);
        let (asked, done) = (self.iterations, report.work);
        ensure!(
            done == asked || asked == u64::MAX || report.stopped != 0,
            "the GPU did {done} of {asked} iterations"
        );
        ensure!(
            report.value == u64::from(value_after(done)),
            "the GPU's result is not that of {done} iterations"
        );
        Ok(Some(report))
    }

    fn reset(&mut self) -> Result<()> {
        self.kernel.reset()
    }

    fn set_iterations(&mut self, iterations: u64) {
        self.iterations = iterations;
        self.kernel.set_iterations(iterations);
    }
}

struct CpuSpin {
    iterations: u64,
    time: Nanos,
}

impl CpuWork for CpuSpin {
    fn run(&mut self, clock: &mut JobClock) -> Option<u64> {
        const STRIDE: u64 = 64;
        let (mut done, mut value) = (0, 0);
        while done < self.iterations && clock.tick()? < self.time {
            let stride = STRIDE.min(self.iterations - done);
            for _ in 0..stride * SPIN_STEPS {
                value = black_box(Step::ONE.apply(value));
            }
            done += stride;
        }
        Some(done)
    }

    fn set_iterations(&mut self, iterations: u64) {
        self.iterations = iterations;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubling_gives_the_value_that_stepping_does() {
        let mut value = 0;
        for iterations in 0..2_000 {
            assert_eq!(value_after(iterations), value);
            value = (0..SPIN_STEPS).fold(value, |value, _| Step::ONE.apply(value));
        }
    }
}
