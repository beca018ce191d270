//! What every kind of task implements.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use model::Nanos;
use model::run::Recording;
use settings::{Key, Keys, Setting, TypedKey};
use testbench::Context;

use crate::gpu::{GpuWork, Queue, Shape};
use crate::setup::Setup;
use crate::workload::Workload;

pub(crate) const NOT_A_STEP: &str = "this kind cannot be a step";

/// What a kind needs to know, beyond its keys, in order to read them.
pub(crate) struct ReadInputs<'a> {
    pub(crate) on_gpu: bool,
    /// Paths are relative to this.
    pub(crate) folder: &'a Path,
}

impl ReadInputs<'_> {
    /// A path in the file, made absolute so that it holds in any process.
    pub(crate) fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        let absolute =
            std::path::absolute(self.folder.join(path)).map_err(|error| error.to_string())?;
        absolute
            .to_str()
            .map(PathBuf::from)
            .ok_or_else(|| format!("{} is not valid UTF-8", absolute.display()))
    }
}

/// A kind's parameters: how they are read, the workload that they build, and what they allow.
pub(crate) trait Params {
    fn keys() -> Vec<Key>
    where
        Self: Sized;

    /// Whether it implements [`on_cpu`](Self::on_cpu). If not, a file cannot put it on the CPU.
    fn runs_on_cpu() -> bool
    where
        Self: Sized,
    {
        false
    }

    fn read(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Self>
    where
        Self: Sized;

    /// Builds what a job puts on a stream.
    fn gpu_work(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn GpuWork>>;

    fn on_gpu(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn Workload>> {
        let work = self.gpu_work(setup, context)?;
        Ok(Box::new(Queue::new(setup, context, work)?))
    }

    fn on_cpu(&self, _setup: &mut Setup) -> Result<Box<dyn Workload>> {
        bail!("this kind needs a GPU")
    }

    /// A few words for the plan.
    fn describe(&self) -> String;

    /// Finds what is wrong with a user's kernel, and launches nothing.
    fn check(&self, _context: &Context) -> Result<()> {
        Ok(())
    }

    /// The user's kernels, whose contents are part of the experiment.
    fn kernel_files(&self) -> Vec<&Path> {
        Vec::new()
    }

    /// Another file whose contents are part of the experiment, and the key that names it.
    fn data_file(&self) -> Option<(Key, &Path)> {
        None
    }

    /// Its geometry as given, if a job is the same work in any geometry.
    fn tunable_shape(&self) -> Option<Shape> {
        None
    }

    fn recording(&self) -> Recording {
        Recording::Jobs
    }

    fn records_blocks(&self) -> bool {
        self.tunable_shape().is_some_and(|shape| shape.record_blocks)
    }

    /// Whether it is one job that runs until the point ends.
    fn is_endless(&self) -> bool {
        false
    }

    /// Whether it runs another program, which has a context of its own.
    fn is_program(&self) -> bool {
        false
    }

    /// Whether a server does its jobs. It then runs on the CPU whatever the file's `device`, and
    /// awaits releases as a GPU task does.
    fn is_client(&self) -> bool {
        false
    }

    /// The name of the task that answers its requests, if the file gives one.
    fn server(&self) -> Option<&str> {
        None
    }

    /// Whether a job that never completes can be normal, as the run of a server is.
    fn may_never_complete(&self) -> bool {
        false
    }

    fn may_launch_kernels(&self) -> bool {
        true
    }

    /// Whether a part of a job goes to the null stream, whichever stream the task has.
    fn has_null_step(&self) -> bool {
        false
    }

    /// The time alone that its iterations are to be calibrated to, if they are.
    fn work(&self) -> Option<Nanos> {
        None
    }

    /// About how long a job takes alone, if that is known without a device.
    fn job_length(&self) -> Option<Nanos> {
        self.work()
    }

    /// What in a job needs the host, if anything. Such a job cannot be queued ahead.
    fn host_part(&self) -> Option<&'static str> {
        None
    }

    /// What in a job keeps it from being captured as a graph, if anything.
    fn uncapturable(&self) -> Option<&'static str> {
        self.host_part()
    }

    fn why_not_on_null_stream(&self) -> Option<&'static str> {
        None
    }

    /// Why it cannot be a step of a sequence, for a reason other than its length.
    fn why_not_a_step(&self) -> Option<&'static str> {
        None
    }

    /// Why a caller cannot launch and time one of its jobs outside a task.
    fn why_not_timeable(&self) -> Option<&'static str> {
        self.is_endless().then_some("give the job a length: `time`, `work` or `iterations`")
    }
}

/// The enum of all kinds, as seen by a kind that is made of others.
pub(crate) trait AnyKind: Clone + 'static {
    type Name: Setting;

    /// The key that names the kind.
    const KEY: TypedKey<Self::Name>;

    fn each_with_keys() -> Vec<(&'static str, Vec<Key>)>;

    fn all_keys() -> Vec<Key> {
        Self::each_with_keys().into_iter().flat_map(|(_, keys)| keys).collect()
    }

    fn read(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Self>;

    fn params(&self) -> &dyn Params;
}
