//! What a trial supplies to a task, beyond what its file says.

use std::path::PathBuf;

use model::{HostTime, Nanos};
use serde::{Deserialize, Serialize};
use serde_with::{As, FromInto};

/// A path need not be UTF-8, as serde would have it.
type AnyPath = FromInto<std::ffi::OsString>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialInputs {
    /// The experiment's seed, the task's place in the file, its copy, and the repeat.
    pub seed: [u64; 4],
    /// The longest it will run. Kernels end by themselves soon after, whatever the host does.
    pub horizon: Option<Nanos>,
    /// The SMs of the whole GPU, where an MPS cap hides them from the task.
    pub whole_sms: Option<u32>,
    /// A task in `lockstep` cannot be set up without it.
    pub lockstep: Option<Lockstep>,
    /// Where a program's output goes, less the ending `.stdout` or `.stderr`. A program cannot be
    /// set up without it.
    #[serde(with = "As::<Option<AnyPath>>")]
    pub output: Option<PathBuf>,
    /// A program with `ready` or `progress` cannot be set up without it.
    pub setup_timeout: Option<SetupTimeout>,
}

/// How long a trial's set-up may take, and when that time is up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetupTimeout {
    pub length: Nanos,
    pub ends: HostTime,
}

impl SetupTimeout {
    pub fn from_now(length: Nanos) -> Self {
        Self { length, ends: testbench::time::now() + length }
    }
}

/// The tasks of a trial that wait for each other after every job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lockstep {
    pub tasks: u64,
    /// The file in which they count their jobs.
    #[serde(with = "As::<AnyPath>")]
    pub count_file: PathBuf,
}

impl TrialInputs {
    /// For a task that runs by itself, outside any experiment.
    pub const fn standalone(horizon: Option<Nanos>) -> Self {
        Self {
            seed: [0; 4],
            horizon,
            whole_sms: None,
            lockstep: None,
            output: None,
            setup_timeout: None,
        }
    }
}
