//! What the orchestrator and a worker say to each other: a line of JSON at a time, over the
//! worker's standard input and output.
//!
//! ```text
//! orchestrator   Prepare   Calibrate*    Anchor*     Start      (Stop)      Anchor*    closes the pipe
//! worker           Ready    Calibrated    Anchored     Finished per task     Anchored    exits
//! ```
//!
//! A worker also says `Alive` on a steady beat, and `Failed` in place of any answer.

use std::io::{self, Write};

use indexmap::IndexMap;
use model::clock::{Anchor, ClockMap};
use model::facts::{DeviceId, GpuFacts, TaskFacts};
use model::run::Outcome;
use model::{HostTime, Nanos};
use serde::{Deserialize, Serialize};
use workloads::TaskSpec;

pub(crate) const HEARTBEAT: Nanos = Nanos::millis(100);

/// Tasks go by their number in the trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Frees the last trial's tasks, and sets up these.
    Prepare {
        trial: usize,
        tasks: Vec<(usize, TaskSpec)>,
    },
    /// Sets the iterations that a task's `work` comes to: those known already, or else by measuring.
    Calibrate {
        task: usize,
        known: Option<u64>,
    },
    Anchor(DeviceId),
    Start {
        start: HostTime,
        end: HostTime,
        clocks: IndexMap<DeviceId, ClockMap>,
    },
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Alive,
    Ready { tasks: Vec<(usize, TaskFacts)>, gpus: Vec<GpuFacts>, stopping_time: Nanos },
    Calibrated(u64),
    Anchored(Anchor),
    Finished(usize, Outcome),
    Failed(String),
}

pub(crate) fn send(pipe: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all((serde_json::to_string(message)? + "\n").as_bytes())?;
    pipe.flush()
}
