//! One file for each kind of task: its keys, and what it does. A new kind is a module that
//! implements `Params`, and a line in `kinds!`.

pub mod command;
pub mod compute;
pub mod copy;
pub mod http;
pub mod kernel;
pub mod mandelbrot;
pub mod matmul;
pub mod memory;
pub mod monitor;
mod params;
pub mod sequence;
pub mod spin;

use anyhow::Result;
use model::Nanos;
use model::run::Recording;
use serde::{Deserialize, Serialize};
use settings::{Key, Keys, TypedKey};
use testbench::Context;

use crate::gpu::Shape;
use crate::setup::Setup;
use crate::workload::Workload;
pub(crate) use params::{AnyKind, Params, ReadInputs};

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

            pub(crate) fn keys_of(name: KindName) -> Vec<Key> {
                match name { $(KindName::$variant => <$params>::keys()),+ }
            }
        }

        impl AnyKind for Kind {
            type Name = KindName;

            const KEY: TypedKey<KindName> = TypedKey::new("kind", "What it does");

            fn each_with_keys() -> Vec<(&'static str, Vec<Key>)> {
                vec![$(($word, <$params>::keys())),+]
            }

            fn read(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Self> {
                Ok(match keys.require(Self::KEY)? {
                    $(KindName::$variant => Self::$variant(read_params($word, keys, inputs)?)),+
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
    Sequence(sequence::Sequence<Kind>) = "sequence",
    Command(command::Command) = "command",
    Http(http::Http) = "http",
}

fn read_params<P: Params>(name: &str, keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<P> {
    if !inputs.on_gpu && !P::runs_on_cpu() {
        let cause = format!("`{name}` needs a GPU, and this task's device is the CPU");
        return Err(keys.conflict(Kind::KEY, cause));
    }
    P::read(keys, inputs)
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
        self.params().is_program()
    }

    /// Whether a server does its jobs.
    pub fn is_client(&self) -> bool {
        self.params().is_client()
    }

    /// The name of the task that answers its requests, if the file gives one.
    pub fn server(&self) -> Option<&str> {
        self.params().server()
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

    /// Finds what is wrong with a user's kernel, and launches nothing.
    pub fn check(&self, context: &Context) -> Result<()> {
        self.params().check(context)
    }

    pub fn records_blocks(&self) -> bool {
        self.params().records_blocks()
    }

    pub fn has_null_step(&self) -> bool {
        self.params().has_null_step()
    }

    /// Its geometry as given, if a job is the same work in any geometry.
    pub fn tunable_shape(&self) -> Option<Shape> {
        self.params().tunable_shape()
    }

    /// The copies that it makes, itself or in its steps.
    pub fn copies(&self) -> impl Iterator<Item = &copy::Copies> {
        let steps = if let Self::Sequence(sequence) = self { Some(sequence.kinds()) } else { None };
        let kinds = steps.into_iter().flatten().chain([self]);
        kinds.filter_map(|kind| if let Self::Copy(copies) = kind { Some(copies) } else { None })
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
