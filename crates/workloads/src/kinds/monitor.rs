//! `monitor`: reads the device's clock in a tight loop, and logs the intervals in which it ran.

use anyhow::{Result, ensure};
use kernels::abi::MONITOR_THREADS;
use model::Nanos;
use model::run::Recording;
use serde::{Deserialize, Serialize};
use settings::{Key, Keys, Positive};
use testbench::Context;

use super::params::{Params, ReadInputs};
use crate::cpu::{self, CpuWork, JobClock};
use crate::gpu::{GpuWork, SHAPE_KEYS, Shape, StampedKernel};
use crate::setup::Setup;
use crate::workload::Workload;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Monitor {
    /// A jump of the clock above this is a gap.
    pub threshold: Option<Nanos>,
    pub shape: Shape,
    /// A known flaw, which shows what the monitor sees and what it does not. No key sets it.
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flaw {
    /// The clock steps by 1,024 ns.
    CoarseClock,
    /// The watching thread is held up for `length`, once every `period`.
    Stall { period: Nanos, length: Nanos },
}

/// The default is one step of the clock, plus a pass of the loop or a second step, whichever is more.
pub fn default_threshold(timer_step: Nanos) -> Nanos {
    const LOOP_ALLOWANCE: Nanos = Nanos(96);
    timer_step + timer_step.max(LOOP_ALLOWANCE)
}

settings::keys! {
    KEYS:
    THRESHOLD: Positive<Nanos> = "threshold", "A jump of the clock above this is a gap";
}

impl Params for Monitor {
    fn keys() -> Vec<Key> {
        [KEYS, SHAPE_KEYS].concat()
    }

    fn runs_on_cpu() -> bool {
        true
    }

    fn read(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Self> {
        let threshold = keys.get(THRESHOLD)?.map(|Positive(threshold)| threshold);
        Ok(Self { threshold, shape: Shape::read(keys, inputs.on_gpu)?, flaw: None })
    }

    fn gpu_work(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn GpuWork>> {
        context.admit_kernel(setup.trial.horizon)?;
        let facts = context.facts()?;
        let step =
            if self.flaw == Some(Flaw::CoarseClock) { Nanos(1024) } else { facts.timer_step_ns };
        let threshold = self.threshold.unwrap_or(default_threshold(step));
        ensure!(
            threshold >= step * 2,
            "a `threshold` of {threshold} would take this GPU's timer steps of {step} for gaps: give at least {}",
            step * 2
        );

        let kernel = match self.flaw {
            None => context.kernel(kernels::MONITOR, "monitor")?,
            Some(Flaw::CoarseClock) => context.kernel(kernels::PROBES, "coarse_monitor")?,
            Some(Flaw::Stall { .. }) => context.kernel(kernels::PROBES, "stalling_monitor")?,
        };
        let is_too_small =
            self.shape.threads_per_block().is_none_or(|threads| threads < MONITOR_THREADS.into());
        let shape = Shape { threads: self.shape.threads.filter(|_| !is_too_small), ..self.shape };
        let geometry = shape.resolve(context, &kernel, MONITOR_THREADS, |_, _| 1)?;
        let mut kernel = StampedKernel::new(setup, context, kernel, geometry, &self.shape)?
            .logging_gaps(setup, threshold)?
            .with(threshold.unsigned());
        if let Some(Flaw::Stall { period, length }) = self.flaw {
            kernel = kernel.with(period.unsigned()).with(length.unsigned());
        }
        Ok(Box::new(kernel))
    }

    fn on_cpu(&self, setup: &mut Setup) -> Result<Box<dyn Workload>> {
        const LEAST: Nanos = Nanos::micros(1);
        let threshold = self.threshold.unwrap_or(cpu::DEFAULT_THRESHOLD);
        ensure!(
            threshold >= LEAST,
            "a `threshold` of {threshold} would take reading the clock for a gap: give at least {LEAST}"
        );
        Ok(cpu::workload(setup, threshold, CpuMonitor))
    }

    fn recording(&self) -> Recording {
        Recording::Turns
    }

    fn records_blocks(&self) -> bool {
        self.shape.record_blocks
    }

    fn why_not_timeable(&self) -> Option<&'static str> {
        Some("a monitor has no job to time")
    }

    fn describe(&self) -> String {
        "monitor".into()
    }

    fn is_endless(&self) -> bool {
        true
    }
}

struct CpuMonitor;

impl CpuWork for CpuMonitor {
    fn run(&mut self, clock: &mut JobClock) -> Option<u64> {
        loop {
            clock.tick()?;
        }
    }
}
