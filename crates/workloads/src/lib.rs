//! The kinds of task that Jostle runs, and the loop that releases their jobs.
//!
//! A [`TaskSpec`] says what to run. [`Task`] sets it up on a thread of its own, runs it, and hands
//! its records to whoever drains them. The small binaries and the orchestrator's workers both do so.

mod calibrate;
mod cpu;
mod files;
pub mod gpu;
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
mod trial_inputs;
mod workload;

pub use files::{Files, checksum};
pub use jobs::Window;
pub use kinds::Kind;
pub use pages::PAGE;
pub use spec::TaskSpec;
pub use task::Task;
pub use timing::{Arrivals, Timing};
pub use trial_inputs::{Lockstep, TrialInputs};
