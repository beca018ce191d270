//! The experiment that a command is given.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use orchestrator::Plan;

use super::catalogue;

#[derive(Args)]
pub(super) struct ExperimentArgs {
    /// An experiment file, a cuda_scheduling_examiner scenario (.json), or a shipped experiment's name
    #[arg(value_name = "FILE|NAME")]
    pub(super) experiment: PathBuf,
    /// Set a top-level key or TASK.KEY, in place of the file's value or sweep
    #[arg(long, value_name = "KEY=VALUE")]
    pub(super) set: Vec<String>,
}

impl ExperimentArgs {
    pub(super) fn plan(&self) -> Result<Plan> {
        plan(&self.experiment, &self.set)
    }
}

/// The plan of a file or a shipped experiment.
pub(crate) fn plan(experiment: &Path, overrides: &[String]) -> Result<Plan> {
    Ok(Plan::new(&catalogue::source(experiment)?, overrides)?)
}
