//! What the orchestrator and a worker say to each other: a line of JSON at a time, over the
//! worker's standard input and output.
//!
//! | Order | Reply |
//! |---|---|
//! | `Probe`, for MPS or to start ahead | `Probed` |
//! | `StartAhead` | None |
//! | `CheckAhead`, until that program is held | `Ahead` |
//! | `Prepare` | `Ready` or `NoSuchSharing` |
//! | `Connect`, if it has a client of a server | `Connected` |
//! | `Calibrate`, `Inspect`, `Anchor` | `Calibrated`, `Inspected`, `Anchored` |
//! | `Start`, and perhaps `Stop` | `Finished` for each task |
//! | `EndPrograms`, if it holds any | `ProgramsEnded` |
//! | The pipe closes | It exits |
//!
//! A worker also says `Alive` on a steady beat, and `Failed` in place of any answer.

use std::io::{self, Write};

use indexmap::IndexMap;
use itertools::Itertools;
use model::clock::{Anchor, ClockMap};
use model::facts::{DeviceId, GpuFacts, TaskFacts};
use model::run::TaskOutcome;
use model::{HostTime, Nanos};
use serde::{Deserialize, Serialize};
use workloads::{TaskSpec, TrialInputs};

use crate::sharing::contexts::{ContextRequest, Partitions};
use crate::sharing::environment::WholeGpu;

pub(crate) const HEARTBEAT: Nanos = Nanos::millis(100);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub(crate) index: usize,
    pub(crate) spec: TaskSpec,
    pub(crate) inputs: TrialInputs,
    pub(crate) context: ContextRequest,
    /// The other tasks whose kernels' faults would reach it.
    pub(crate) shares_with: Vec<String>,
    /// For a program under `green`: its SMs, as the preloaded library takes them.
    pub(crate) sm_range: Option<String>,
}

/// What has become of a program that was started ahead of its trial.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum AheadState {
    Starting,
    /// It has reached `cuInit`, and is suspended.
    Held,
    /// Its start-up is over, and the library saw no `cuInit`.
    Unheld,
    Ended,
}

/// Tasks go by their number in the trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Frees the last trial's tasks, and sets up these.
    Prepare {
        trial: usize,
        tasks: Vec<Assignment>,
        partitions: Partitions,
    },
    /// Identifies a device, and creates no context.
    Probe(DeviceId),
    /// Starts a task's program, to be held at `cuInit` until `Prepare`. The worker creates no context.
    StartAhead {
        spec: Box<TaskSpec>,
        gpu: DeviceId,
        sm_range: Option<String>,
    },
    CheckAhead,
    /// Once every task of the trial is ready.
    Connect,
    /// Looks for other tenants.
    Inspect(DeviceId),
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
    /// Once every task has finished. A program that fails even then fails the trial.
    EndPrograms,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Alive,
    Ready { tasks: Vec<(usize, TaskFacts)>, gpus: Vec<GpuFacts>, stopping_time: Nanos },
    NoSuchSharing(String),
    Probed(WholeGpu),
    Ahead(AheadState),
    Connected,
    Inspected(Nanos),
    Calibrated(u64),
    Anchored(Anchor),
    Finished(usize, TaskOutcome),
    ProgramsEnded,
    Failed(String),
}

pub(crate) fn send(pipe: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all((serde_json::to_string(message)? + "\n").as_bytes())?;
    pipe.flush()
}

/// In a worker.
pub(crate) fn reply(message: &Reply) {
    // If nobody is listening, the other pipe has closed too, and that is acted on.
    let _ = send(&mut io::stdout().lock(), message);
}

/// What messages call the worker that holds these tasks.
pub(crate) fn process_name<'a>(tasks: impl IntoIterator<Item = &'a String>) -> String {
    match tasks.into_iter().map(|name| format!("`{name}`")).join(", ") {
        names if names.is_empty() => "an idle process".into(),
        names => format!("the process of {names}"),
    }
}
