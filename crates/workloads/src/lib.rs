//! The kinds of task that Jostle runs, and the loop that releases their jobs.
//!
//! A [`TaskSpec`] says what to run. A [`TaskGroup`] sets each task up on a thread of its own, runs
//! them, and hands their records to a [`Sink`]. The small binaries and the orchestrator's workers both do so.

mod calibrate;
mod cpu;
mod files;
pub mod gpu;
mod group;
mod http;
mod jobs;
pub mod kinds;
pub mod launch_cost;
mod pages;
mod program;
mod recorder;
mod setup;
mod spec;
pub mod standalone;
mod task;
mod timing;
mod trace;
mod trial_inputs;
mod workload;

pub use files::{Files, checksum};
pub use group::{Sink, StopHandle, TaskGroup};
pub use kinds::Kind;
pub use pages::PAGE;
pub use program::{ProgramInputs, StartedProgram};
pub use spec::TaskSpec;
pub use timing::{Arrivals, Timing};
pub use trace::Trace;
pub use trial_inputs::{Lockstep, SetupTimeout, TrialInputs};
