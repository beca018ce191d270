//! The commands of `jostle`.

mod bench;
mod catalogue;
mod check;
mod clocks;
mod fingerprint;
mod info;
mod plot;
mod run;
mod stored;
mod worst;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use model::run::Shard;
use orchestrator::Plan;

use crate::exit::Exit;
pub(crate) use clocks::Control;
pub(crate) use run::{new_folder, own_program, progress_bar};
pub(crate) use stored::save_bench_report;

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
    /// Print a cuda_scheduling_examiner scenario as an experiment file
    Import {
        #[arg(value_name = "FILE.json")]
        scenario: PathBuf,
    },
    /// Check an experiment and print its plan; needs no GPU
    Check(Experiment),
    /// Run an experiment, print what happened, and write a run folder
    Run {
        #[command(flatten)]
        experiment: Experiment,
        /// The run folder, which must be new or empty [default: results/NAME-TIMESTAMP]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// If that folder holds a run of this experiment on this device, go on from where it stopped
        #[arg(long, requires = "out")]
        resume: bool,
        /// Run only the Ith of N shares of the points, counted from 0
        #[arg(long, value_name = "I/N")]
        shard: Option<Shard>,
        #[command(flatten)]
        control: clocks::Control,
    },
    /// Join the shards of a sweep into one run folder; needs no GPU
    Merge {
        #[arg(required = true, value_name = "DIR")]
        shards: Vec<PathBuf>,
        /// The run folder, which must be new or empty [default: results/NAME-TIMESTAMP]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Search for the contenders that slow a victim most
    Worst(worst::Worst),
    /// Test which scheduling rules hold on this GPU
    Fingerprint(fingerprint::Fingerprint),
    /// Time one kernel or workload, across any axes
    Bench(bench::Bench),
    /// Find a kernel's best launch geometry
    Tune(bench::Tune),
    /// Show, watch, lock or restore clocks
    Clocks(clocks::Clocks),
    /// Rebuild stored results' reports, print them, and draw their figures; needs no GPU
    Report(stored::Report),
    /// Write a stored result as CSV, as a Perfetto trace, or as the examiner's logs; needs no GPU
    Export(stored::Export),
    /// Draw what several `preemption_logger`s printed, as one timeline
    Plot(plot::Plot),
    /// Say what changed from one stored result to another; needs no GPU
    Compare(stored::Compare),
    #[command(flatten)]
    Helper(Helper),
}

/// The parts that a program plays for itself, in processes of their own.
#[derive(Subcommand)]
pub(crate) enum Helper {
    #[command(hide = true)]
    Worker { folder: PathBuf, orchestrator: u32 },
    #[command(hide = true)]
    MpsKeeper { logs: PathBuf },
    #[command(hide = true)]
    ClockGuard { order: String },
}

#[derive(Args)]
struct Experiment {
    /// An experiment file, a cuda_scheduling_examiner scenario (.json), or a shipped experiment's name
    #[arg(value_name = "FILE|NAME")]
    experiment: PathBuf,
    /// Set a top-level key or TASK.KEY, in place of the file's value or sweep
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Experiment {
    fn plan(&self) -> Result<Plan> {
        plan(&self.experiment, &self.set)
    }
}

/// Of a file or a shipped experiment.
pub(crate) fn plan(experiment: &Path, overrides: &[String]) -> Result<Plan> {
    Ok(Plan::new(&catalogue::source(experiment)?, overrides)?)
}

impl Helper {
    pub(crate) fn run(self) -> Result<Exit> {
        match self {
            Self::Worker { folder, orchestrator } => {
                orchestrator::worker::serve(&folder, orchestrator)
            }
            Self::MpsKeeper { logs } => orchestrator::mps::keep(&logs)?,
            Self::ClockGuard { order } => ::clocks::stand_guard(&order)?,
        }
        Ok(Exit::Done)
    }
}

impl Cli {
    pub fn run(self) -> Result<Exit> {
        match self.command {
            Command::Info { require_gpu: true, .. } => info::require_gpu()?,
            Command::Info { json, .. } => info::show(json)?,
            Command::List => catalogue::list()?,
            Command::New { name } => catalogue::print_one(&name)?,
            Command::Import { scenario } => catalogue::print_imported(&scenario)?,
            Command::Plot(plot) => plot.run()?,
            Command::Check(experiment) => check::show(&experiment.plan()?)?,
            Command::Run { experiment, out, resume, shard, control } => {
                let plan = shard.into_iter().fold(experiment.plan()?, Plan::shard);
                return run::run(&plan, out.as_deref(), resume, control.request());
            }
            Command::Merge { shards, out } => return run::merge(&shards, out.as_deref()),
            Command::Worst(worst) => return worst.run(),
            Command::Fingerprint(fingerprint) => return fingerprint.run(),
            Command::Clocks(command) => return command.run(),
            Command::Bench(bench) => return bench.run(None),
            Command::Tune(tune) => return tune.run(),
            Command::Report(report) => report.run()?,
            Command::Export(export) => export.run()?,
            Command::Compare(compare) => return compare.run(),
            Command::Helper(helper) => return helper.run(),
        }
        Ok(Exit::Done)
    }
}
