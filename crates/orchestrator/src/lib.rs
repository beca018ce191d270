//! From an experiment file to a [`Plan`], and from a plan through worker processes to a run folder.
//!
//! The orchestrator holds no CUDA context. It starts each worker as `PROGRAM worker FOLDER PID`, which
//! must lead to [`worker::serve`], and likewise `PROGRAM mps-keeper LOGS` for [`mps::keep`] and
//! `PROGRAM sweeper FOLDER PID` for [`sweeper::keep`].

pub mod mps;
pub mod plan;
mod protocol;
mod run;
pub mod sweeper;
pub mod worker;

pub use plan::{Plan, PlanError, Source};
pub use run::{Ending, Host, Progress, Runner, Tryouts};
