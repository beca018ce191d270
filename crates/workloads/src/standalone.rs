//! A kind's job with no schedule and no records, for a caller that launches and times it.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use kernels::abi::Report;
use model::facts::{DeviceId, TaskFacts};
use settings::Keys;
use testbench::{Buffer, Context, Geometry, StopFlag, Stream};

use crate::calibrate::calibrate;
use crate::gpu::Queue;
use crate::kinds::{AnyKind, ReadInputs};
use crate::setup::Setup;
use crate::spec::gpu_options;
use crate::workload::{Workload, run_one_job};
use crate::{Kind, TaskSpec, TrialInputs};

/// The keys that [`read`] takes, for the kind that `keys` names.
pub fn keys(keys: &mut Keys) -> settings::Result<Vec<&'static str>> {
    let own = Kind::keys_of(keys.require(Kind::KEY)?);
    Ok(gpu_options::STREAM_KEYS.iter().chain(&own).map(|key| key.name).collect())
}

/// Reads a kind and its stream. Paths are relative to `folder`.
pub fn read(keys: &mut Keys, device: DeviceId, folder: &Path) -> settings::Result<TaskSpec> {
    let kind = Kind::read(keys, &ReadInputs { on_gpu: device.is_gpu(), folder })?;
    if let Some(cause) = kind.params().why_not_timeable() {
        return Err(keys.error(Kind::KEY, cause));
    }
    let spec = TaskSpec {
        gpu: gpu_options::read(keys, device, kind.params())?,
        ..TaskSpec::new(kind.name(), device, kind)
    };
    match spec.is_gated() {
        true => {
            Err(keys.error(gpu_options::LAUNCH, "a gate needs a schedule, as `jostle run` has"))
        }
        false => Ok(spec),
    }
}

static NO_TRIAL: TrialInputs = TrialInputs::standalone(None);

/// Warms the job up, checks its result where the kind can, and calibrates its `work`.
fn warm_up_and_calibrate(kind: &Kind, work: &mut dyn Workload) -> Result<()> {
    work.warm_up()?;
    work.reset()?;
    kind.work().map_or(Ok(()), |wanted| {
        let iterations = calibrate(work, wanted)?;
        work.set_iterations(iterations)
    })
}

pub struct OnGpu<'a> {
    kind: &'a Kind,
    queue: Queue,
    setup: Setup<'a>,
    launches: u64,
}

impl<'a> OnGpu<'a> {
    /// Sets the job up, and does not run it. `stop` must be pinned.
    pub fn new(spec: &'a TaskSpec, context: &Context, stop: StopFlag) -> Result<Self> {
        let mut setup = spec.setup(&NO_TRIAL, stop);
        let work = spec.kind.params().gpu_work(&mut setup, context)?;
        Ok(Self {
            kind: &spec.kind,
            queue: Queue::new(&mut setup, context, work)?,
            setup,
            launches: 0,
        })
    }

    pub fn rehearse(&mut self) -> Result<()> {
        warm_up_and_calibrate(self.kind, &mut self.queue)
    }

    pub fn facts(&self) -> &TaskFacts {
        &self.setup.facts
    }

    pub fn stream(&self) -> Arc<Stream> {
        self.queue.stream()
    }

    /// Whether issuing a job may wait for its stream, so that the stream cannot be held meanwhile.
    pub fn may_wait(&self) -> bool {
        self.kind.params().uncapturable().is_some()
    }

    pub fn launch(&mut self) -> Result<()> {
        self.launches += 1;
        self.queue.issue()
    }

    /// The device's account of the last job, which has completed.
    pub fn report(&self) -> Result<Option<Report>> {
        self.queue.work().report(self.launches - 1)
    }

    /// Forgets the jobs so far, so that the next does just what the first did.
    pub fn rewind(&mut self) -> Result<()> {
        self.launches = 0;
        self.queue.reset()
    }

    pub fn reshape(&mut self, geometry: &Geometry) -> Result<()> {
        self.queue.reshape(geometry)
    }

    /// All that the kernel reads and writes.
    pub fn buffers(&self) -> &[Buffer] {
        self.queue.work().buffers()
    }
}

pub struct OnCpu<'a> {
    work: Box<dyn Workload>,
    setup: Setup<'a>,
}

impl<'a> OnCpu<'a> {
    pub fn new(spec: &'a TaskSpec, stop: StopFlag) -> Result<Self> {
        let mut setup = spec.setup(&NO_TRIAL, stop);
        let mut work = spec.kind.build(&mut setup, None)?;
        warm_up_and_calibrate(&spec.kind, &mut *work)?;
        Ok(Self { work, setup })
    }

    pub fn facts(&self) -> &TaskFacts {
        &self.setup.facts
    }

    /// Does one job.
    pub fn run(&mut self) -> Result<Option<Report>> {
        Ok(run_one_job(&mut *self.work)?.report)
    }
}
