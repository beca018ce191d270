//! The commands of `jostle`.

mod catalogue;
mod check;
mod clocks;
mod info;
mod run;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use orchestrator::Plan;

use crate::exit::Exit;

/// Measure what happens to GPU work when something else runs beside it
#[derive(Parser)]
#[command(name = "jostle", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the devices, what is available here, and why the rest is not
    Info {
        #[arg(long)]
        json: bool,
        /// Print nothing if a GPU can be used; otherwise say why not, and exit with 1
        #[arg(long, conflicts_with = "json")]
        require_gpu: bool,
    },
    /// List the shipped experiments
    List,
    /// Print a shipped experiment, to save and edit
    New { name: String },
    /// Check an experiment and print its plan; needs no GPU
    Check(Experiment),
    /// Run an experiment, print what happened, and write a run folder
    Run {
        #[command(flatten)]
        experiment: Experiment,
        /// The run folder, which must be new or empty [default: results/NAME-TIMESTAMP]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        #[command(flatten)]
        control: clocks::Control,
    },
    /// Show, watch, lock or restore clocks
    Clocks(clocks::Clocks),
    /// Rebuild stored runs' summaries and print them; needs no GPU
    Report {
        #[arg(required = true, value_name = "DIR")]
        folders: Vec<PathBuf>,
    },
    #[command(hide = true)]
    Worker { folder: PathBuf, orchestrator: u32 },
    #[command(hide = true)]
    MpsKeeper { logs: PathBuf },
    #[command(hide = true)]
    ClockGuard { order: String },
}

#[derive(Args)]
struct Experiment {
    /// An experiment file, or the name of a shipped experiment
    #[arg(value_name = "FILE|NAME")]
    experiment: PathBuf,
    /// Set a top-level key or TASK.KEY, in place of the file's value or sweep
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Experiment {
    fn plan(&self) -> Result<Plan> {
        Ok(Plan::new(&catalogue::source(&self.experiment)?, &self.set)?)
    }
}

impl Cli {
    pub fn run(self) -> Result<Exit> {
        match self.command {
            Command::Info { require_gpu: true, .. } => info::require_gpu()?,
            Command::Info { json, .. } => info::show(json)?,
            Command::List => catalogue::list()?,
            Command::New { name } => catalogue::print_one(&name)?,
            Command::Check(experiment) => check::show(&experiment.plan()?)?,
            Command::Run { experiment, out, control } => {
                return run::run(&experiment.plan()?, out.as_deref(), control.request());
            }
            Command::Clocks(command) => return command.run(),
            Command::ClockGuard { order } => ::clocks::stand_guard(&order)?,
            Command::Report { folders } => run::report(&folders)?,
            Command::Worker { folder, orchestrator } => {
                orchestrator::worker::serve(&folder, orchestrator)
            }
            Command::MpsKeeper { logs } => orchestrator::mps::keep(&logs)?,
        }
        Ok(Exit::Done)
    }
}
