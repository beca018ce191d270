//! One file for each kind of task: its keys, and what it does. A new kind is a file and a line below.

pub mod command;
pub mod compute;
pub mod copy;
pub mod kernel;
pub mod mandelbrot;
pub mod matmul;
pub mod memory;
pub mod monitor;
pub mod sequence;
pub mod spin;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use model::Nanos;
use model::run::Recording;
use serde::{Deserialize, Serialize};
use settings::{Key, Keys};
use testbench::Context;

use crate::gpu::{GpuWork, Queue, Shape};
use crate::workload::{Setup, Workload};

/// What a kind's keys are read against.
pub(crate) struct Site<'a> {
    pub(crate) on_gpu: bool,
    /// Paths are relative to this.
    pub(crate) folder: &'a Path,
}

impl Site<'_> {
    /// For a kind that has no CPU version.
    fn require_gpu(&self, keys: &Keys, kind: &str) -> settings::Result<()> {
        match self.on_gpu {
            true => Ok(()),
            false => Err(keys
                .clash("kind", format!("`{kind}` needs a GPU, and this task's device is the CPU"))),
        }
    }

    /// A path in the file, made absolute so that it holds in any process.
    fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        let absolute =
            std::path::absolute(self.folder.join(path)).map_err(|error| error.to_string())?;
        absolute
            .to_str()
            .map(PathBuf::from)
            .ok_or_else(|| format!("{} is not valid UTF-8", absolute.display()))
    }
}

/// A kind's parameters.
pub(crate) trait Params {
    fn keys() -> Vec<Key>
    where
        Self: Sized;

    fn read(keys: &mut Keys, site: &Site) -> settings::Result<Self>
    where
        Self: Sized;

    /// What a job puts on a stream.
    fn gpu_work(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn GpuWork>>;

    fn on_gpu(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn Workload>> {
        let work = self.gpu_work(setup, context)?;
        Ok(Box::new(Queue::new(setup, context, work)?))
    }

    /// A kind with no CPU version refuses the CPU when it is read.
    fn on_cpu(&self, _bench: &mut Setup) -> Result<Box<dyn Workload>> {
        bail!("this kind needs a GPU")
    }

    /// A few words for the plan.
    fn describe(&self) -> String;

    fn check(&self, _context: &Context) -> Result<()> {
        Ok(())
    }

    fn free_shape(&self) -> Option<Shape> {
        None
    }

    fn recording(&self) -> Recording {
        Recording::Jobs
    }

    fn is_endless(&self) -> bool {
        false
    }

    /// What in a job needs the host, if anything. Such a job cannot be queued ahead.
    fn host_part(&self) -> Option<&'static str> {
        None
    }

    /// What in a job keeps it from being captured as a graph, if anything.
    fn uncapturable(&self) -> Option<&'static str> {
        self.host_part()
    }

    fn work(&self) -> Option<Nanos> {
        None
    }

    fn job_length(&self) -> Option<Nanos> {
        self.work()
    }
}

macro_rules! kinds {
    ($($variant:ident($params:ty) = $word:literal,)+) => {
        /// What a task does.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Kind { $($variant($params)),+ }

        settings::choice! { pub(crate) enum KindName { $($variant = $word),+ } }

        impl Kind {
            pub fn name(&self) -> &'static str {
                match self { $(Self::$variant(_) => $word),+ }
            }

            pub(crate) fn all_keys() -> Vec<Key> {
                [$(<$params>::keys()),+].concat()
            }

            pub(crate) fn each_with_keys() -> Vec<(&'static str, Vec<Key>)> {
                vec![$(($word, <$params>::keys())),+]
            }

            pub(crate) fn keys_of(name: KindName) -> Vec<Key> {
                match name { $(KindName::$variant => <$params>::keys()),+ }
            }

            pub(crate) fn read(keys: &mut Keys, site: &Site) -> settings::Result<Self> {
                Ok(match keys.require("kind")? {
                    $(KindName::$variant => Self::$variant(<$params>::read(keys, site)?)),+
                })
            }

            fn params(&self) -> &dyn Params {
                match self { $(Self::$variant(params) => params),+ }
            }
        }
    };
}

kinds! {
    Spin(spin::Spin) = "spin",
    Monitor(monitor::Monitor) = "monitor",
    Copy(copy::Copies) = "copy",
    Memory(memory::Memory) = "memory",
    Compute(compute::Compute) = "compute",
    Matmul(matmul::Matmul) = "matmul",
    Mandelbrot(mandelbrot::Mandelbrot) = "mandelbrot",
    Kernel(kernel::UserKernel) = "kernel",
    Sequence(sequence::Sequence) = "sequence",
    Command(command::Command) = "command",
}

impl Kind {
    /// Whether it is one job that runs until the point ends.
    pub fn is_endless(&self) -> bool {
        self.params().is_endless()
    }

    pub fn recording(&self) -> Recording {
        self.params().recording()
    }

    /// Whether it runs another program, which has a context of its own.
    pub fn is_program(&self) -> bool {
        matches!(self, Self::Command(_))
    }

    pub(crate) fn can_queue(&self) -> bool {
        !self.is_endless() && self.host_part().is_none()
    }

    pub(crate) fn host_part(&self) -> Option<&'static str> {
        self.params().host_part()
    }

    pub(crate) fn uncapturable(&self) -> Option<&'static str> {
        self.params().uncapturable()
    }

    /// The time alone that its iterations are to be calibrated to, if they are.
    pub fn work(&self) -> Option<Nanos> {
        self.params().work()
    }

    /// About how long a job takes alone, if that is known without a device.
    pub fn job_length(&self) -> Option<Nanos> {
        self.params().job_length()
    }

    pub fn describe(&self) -> String {
        self.params().describe()
    }

    pub(crate) fn gpu_work(
        &self,
        setup: &mut Setup,
        context: &Context,
    ) -> Result<Box<dyn GpuWork>> {
        self.params().gpu_work(setup, context)
    }

    /// Finds what is wrong with a user's kernel, and launches nothing.
    pub fn check(&self, context: &Context) -> Result<()> {
        self.params().check(context)
    }

    pub fn records_blocks(&self) -> bool {
        match self {
            Self::Spin(spin::Spin { shape, .. })
            | Self::Monitor(monitor::Monitor { shape, .. })
            | Self::Compute(compute::Compute { shape, .. }) => shape.record_blocks,
            Self::Sequence(sequence) => sequence.kinds().any(Self::records_blocks),
            _ => self.free_shape().is_some_and(|shape| shape.record_blocks),
        }
    }

    fn with_steps(&self) -> impl Iterator<Item = &Self> {
        let steps = if let Self::Sequence(sequence) = self { Some(sequence.kinds()) } else { None };
        steps.into_iter().flatten().chain([self])
    }

    /// Itself if it copies, or its steps that do.
    pub fn copies(&self) -> impl Iterator<Item = &copy::Copies> {
        self.with_steps()
            .filter_map(|kind| if let Self::Copy(copies) = kind { Some(copies) } else { None })
    }

    /// The driver may use a kernel for a fill, or for a copy within a device.
    pub(crate) fn may_launch_kernels(&self) -> bool {
        match self {
            Self::Copy(copies) => {
                copies.watch == Some(copy::Watcher::Gpu)
                    || copies.direction == copy::Direction::Local
            }
            Self::Sequence(sequence) => {
                sequence.kinds().any(Self::may_launch_kernels)
                    || sequence
                        .steps
                        .iter()
                        .any(|step| matches!(step.action, sequence::Action::Memset(_)))
            }
            _ => true,
        }
    }

    pub(crate) fn kernel_files(&self) -> impl Iterator<Item = &Path> {
        self.with_steps().filter_map(|kind| {
            if let Self::Kernel(kernel) = kind { Some(&*kernel.file) } else { None }
        })
    }

    pub fn has_null_step(&self) -> bool {
        matches!(self, Self::Sequence(sequence) if sequence.steps.iter().any(|step| step.null_stream))
    }

    /// Its geometry as given, if a job is the same work in any geometry.
    pub fn free_shape(&self) -> Option<Shape> {
        self.params().free_shape()
    }

    pub(crate) fn build(
        &self,
        setup: &mut Setup,
        context: Option<&Context>,
    ) -> Result<Box<dyn Workload>> {
        match context {
            Some(context) => self.params().on_gpu(setup, context),
            None => self.params().on_cpu(setup),
        }
    }
}

/// The places at which a result of `count` items is checked: both ends, and a scattering between.
fn spot_checks(count: usize) -> impl Iterator<Item = usize> {
    (0..64usize).map(move |spot| spot.wrapping_mul(0x9E37_79B9) % count).chain([count - 1])
}
