//! From an experiment file to a [`Plan`], and from a plan through worker processes to a run folder.
//!
//! An [`Executor`] runs one trial at a time. [`run::Sweep`], [`BackgroundRun`] and the studies are its clients.
//!
//! The orchestrator holds no CUDA context. It starts each worker as `PROGRAM worker FOLDER PID`, which
//! must lead to [`worker::serve`], and likewise `PROGRAM mps-guard LOGS` for [`sharing::guard_mps_daemon`].

mod background;
mod ending;
mod executor;
mod keys;
pub mod plan;
mod planned;
mod protocol;
pub mod run;
pub mod sharing;
pub mod worker;

pub use background::{BackgroundPlan, BackgroundRun};
pub use ending::Ending;
pub use executor::{Executor, Launcher, Progress, RunningTrial, TrialRequest};
pub use plan::{ExperimentSpec, Plan, PlanError, Source, migrate_settings};
pub use planned::{PlannedTask, PointPlan};
