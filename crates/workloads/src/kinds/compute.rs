//! `compute`: pressure on one of an SM's pipelines.

use anyhow::{Result, ensure};
use model::Nanos;
use model::run::Recording;
use serde::{Deserialize, Serialize};
use settings::{Key, Keys, Positive, choice, json};
use testbench::Context;

use super::params::{Params, ReadInputs};
use crate::gpu::{GpuWork, SHAPE_KEYS, Shape, StampedKernel, THREADS};
use crate::setup::Setup;

const DEFAULT_ITERATIONS: u64 = 100;
const ILPS: [u64; 4] = [1, 2, 4, 8];
const WARP: u64 = 32;

choice! {
    pub enum Unit { Fp32 = "fp32", Fp64 = "fp64", Int = "int", Sfu = "sfu", Tensor = "tensor", Shared = "shared" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compute {
    pub unit: Unit,
    /// Independent chains in each thread.
    pub ilp: u64,
    /// The iterations in one job, or `None` if it runs to the end.
    pub iterations: Option<u64>,
    /// If given, the iterations are calibrated to take this long alone.
    pub work: Option<Nanos>,
    pub shape: Shape,
}

settings::keys! {
    KEYS:
    UNIT: Unit = "unit", "The pipeline to load";
    ILP: u64 = "ilp", "Independent chains in each thread",
        || json!({ "enum": ILPS });
    ITERATIONS: u64 = "iterations", "In one job";
    WORK: Positive<Nanos> = "work", "As many iterations as take this long alone";
    ENDLESS: bool = "endless", "One kernel that runs to the end";
}

impl Params for Compute {
    fn keys() -> Vec<Key> {
        [KEYS, SHAPE_KEYS].concat()
    }

    fn read(keys: &mut Keys, _inputs: &ReadInputs) -> settings::Result<Self> {
        let ilp = keys.get(ILP)?.unwrap_or(4);
        if !ILPS.contains(&ilp) {
            return Err(keys.error(ILP, "`ilp` must be 1, 2, 4 or 8"));
        }
        let endless = keys.get(ENDLESS)?.unwrap_or(false);
        let no_length = endless.then_some("this task is `endless`");
        let iterations = keys.get_unless(ITERATIONS, no_length)?;
        let work = keys.get_unless(WORK, no_length)?.map(|Positive(work)| work);
        if iterations.is_some() && work.is_some() {
            return Err(
                keys.error(WORK, "`iterations` and `work` both set a job's length: keep one")
            );
        }
        let (unit, shape) =
            (keys.get(UNIT)?.unwrap_or(Unit::Fp32), Shape::read(keys, true)?.endless_if(endless));
        if unit == Unit::Tensor
            && shape.threads_per_block().is_some_and(|threads| !threads.is_multiple_of(WARP))
        {
            return Err(keys.conflict(
                THREADS,
                "the tensor cores take whole warps, so `threads` must be a multiple of 32",
            ));
        }
        let iterations = (!endless).then(|| iterations.unwrap_or(DEFAULT_ITERATIONS));
        Ok(Self { unit, ilp, iterations, work, shape })
    }

    fn gpu_work(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn GpuWork>> {
        const SEED: u32 = 1;
        context.admit_kernel(
            self.iterations.map(|_| self.work.unwrap_or_default()).or(setup.trial.horizon),
        )?;
        let tensor = self.unit == Unit::Tensor;
        ensure!(
            !tensor || context.device().compute_capability()? >= (7, 5),
            "`tensor` needs a Turing GPU or later"
        );
        let family = if tensor { kernels::TENSOR } else { kernels::COMPUTE };
        let kernel = context.kernel(family, &format!("{}_{}", self.unit, self.ilp))?;
        setup.facts.iterations = self.iterations;
        let geometry = self.shape.filling(setup, context, &kernel)?;
        let kernel = StampedKernel::new(setup, context, kernel, geometry, &self.shape)?;
        Ok(Box::new(kernel.with(self.iterations.unwrap_or(u64::MAX)).with(SEED)))
    }

    fn recording(&self) -> Recording {
        Recording::Iterations
    }

    fn records_blocks(&self) -> bool {
        self.shape.record_blocks
    }

    fn describe(&self) -> String {
        let length = match (self.work, self.iterations) {
            (Some(work), _) => format!(", {work} of work"),
            (_, Some(iterations)) => format!(", {iterations} iterations"),
            _ => String::new(),
        };
        format!("compute {}, ILP {}{length}", self.unit, self.ilp)
    }

    fn is_endless(&self) -> bool {
        self.iterations.is_none()
    }

    fn why_not_timeable(&self) -> Option<&'static str> {
        self.is_endless().then_some("an `endless` kernel has no job to time")
    }

    fn work(&self) -> Option<Nanos> {
        self.work
    }
}
