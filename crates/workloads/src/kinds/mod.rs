//! One file for each kind of task: its keys, and what it does. A new kind is a file and a line below.

pub mod copy;
pub mod monitor;
pub mod spin;

use anyhow::{Result, bail};
use model::Nanos;
use model::facts::DeviceId;
use serde::{Deserialize, Serialize};
use settings::Keys;
use testbench::Context;

use crate::workload::{Bench, Workload};

/// What a kind's keys are read against.
pub(crate) struct Site {
    pub(crate) on_gpu: bool,
}

/// A kind's parameters.
pub(crate) trait Params {
    fn keys() -> Vec<&'static str>
    where
        Self: Sized;

    fn read(keys: &mut Keys, site: &Site) -> settings::Result<Self>
    where
        Self: Sized;

    fn on_gpu(&self, bench: &mut Bench, context: &Context) -> Result<Box<dyn Workload>>;

    /// A kind with no CPU version refuses the CPU when it is read.
    fn on_cpu(&self, _bench: &mut Bench) -> Result<Box<dyn Workload>> {
        bail!("this kind needs a GPU")
    }

    /// A few words for the plan.
    fn describe(&self) -> String;

    fn is_endless(&self) -> bool {
        false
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

            pub(crate) fn all_keys() -> Vec<&'static str> {
                [$(<$params>::keys()),+].concat()
            }

            pub(crate) fn keys_of(name: KindName) -> Vec<&'static str> {
                match name { $(KindName::$variant => <$params>::keys()),+ }
            }

            pub(crate) fn read(keys: &mut Keys, device: DeviceId) -> settings::Result<Self> {
                let site = Site { on_gpu: device.is_gpu() };
                Ok(match keys.require("kind")? {
                    $(KindName::$variant => Self::$variant(<$params>::read(keys, &site)?)),+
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
}

impl Kind {
    /// Whether it is one job that runs until the point ends.
    pub fn is_endless(&self) -> bool {
        self.params().is_endless()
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

    pub(crate) fn build(
        &self,
        bench: &mut Bench,
        context: Option<&Context>,
    ) -> Result<Box<dyn Workload>> {
        match context {
            Some(context) => self.params().on_gpu(bench, context),
            None => self.params().on_cpu(bench),
        }
    }
}
