//! The parts that a program plays for itself, in processes of their own.

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use crate::exit::Exit;

#[derive(Parser)]
pub(crate) enum Helper {
    #[command(hide = true)]
    Worker { folder: PathBuf, orchestrator: u32 },
    #[command(hide = true)]
    MpsGuard { pipe: PathBuf, logs: PathBuf },
    #[command(hide = true)]
    ClockGuard { order: String },
}

impl Helper {
    pub(crate) fn run(self) -> Result<Exit> {
        match self {
            Self::Worker { folder, orchestrator } => {
                orchestrator::worker::serve(&folder, orchestrator)
            }
            Self::MpsGuard { pipe, logs } => orchestrator::sharing::guard_mps_daemon(&pipe, &logs)?,
            Self::ClockGuard { order } => clocks::run_guard(&order)?,
        }
        Ok(Exit::Done)
    }
}
