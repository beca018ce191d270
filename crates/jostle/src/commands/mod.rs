//! The commands of `jostle`.

mod bench;
mod catalogue;
mod check;
mod clocks;
mod exec;
mod experiment;
mod fingerprint;
mod info;
mod manuals;
mod plot;
mod run;
mod stored;
mod worst;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use model::run::Shard;
use orchestrator::Plan;

use crate::exit::{Exit, finish, print};
use crate::helper::Helper;
pub(crate) use clocks::Control;
use experiment::ExperimentArgs;
pub(crate) use experiment::plan;
pub(crate) use run::{launcher, new_folder, progress_bar};
pub(crate) use stored::rebuild_report;

/// Measure what happens to GPU work when something else runs beside it
#[derive(Parser)]
#[command(name = "jostle", version)]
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
    Check(ExperimentArgs),
    /// Run an experiment, print what happened, and write a run folder
    Run {
        #[command(flatten)]
        experiment: ExperimentArgs,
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
    /// Run a program confined to a range of SMs
    Exec(exec::Exec),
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
    /// Print the JSON Schema of experiment files, for an editor
    Schema,
    /// Print a shell's completions
    Completions(manuals::Completions),
    /// Write the man pages of every program and command into a folder
    Man {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

pub fn main() -> ExitCode {
    // The helpers are parsed apart, which keeps them out of completions and suggestions.
    let is_helper = std::env::args_os()
        .nth(1)
        .is_some_and(|word| word.to_str().is_some_and(Helper::has_subcommand));
    finish(if is_helper { Helper::parse().run() } else { Command::parse().run() })
}

impl Command {
    fn run(self) -> Result<Exit> {
        match self {
            Self::Info { require_gpu: true, .. } => info::require_gpu()?,
            Self::Info { json, .. } => info::show(json)?,
            Self::List => catalogue::list()?,
            Self::New { name } => catalogue::print_one(&name)?,
            Self::Import { scenario } => catalogue::print_imported(&scenario)?,
            Self::Plot(plot) => plot.run()?,
            Self::Check(experiment) => check::show(&experiment.plan()?)?,
            Self::Run { experiment, out, resume, shard, control } => {
                let plan = shard.into_iter().fold(experiment.plan()?, Plan::shard);
                return run::run(&plan, out.as_deref(), resume, control.request());
            }
            Self::Merge { shards, out } => return run::merge(&shards, out.as_deref()),
            Self::Worst(worst) => return worst.run(),
            Self::Exec(exec) => exec.run()?,
            Self::Fingerprint(fingerprint) => return fingerprint.run(),
            Self::Clocks(command) => return command.run(),
            Self::Bench(bench) => return bench.run(None),
            Self::Tune(tune) => return tune.run(),
            Self::Report(report) => report.run()?,
            Self::Export(export) => export.run()?,
            Self::Compare(compare) => return compare.run(),
            Self::Schema => print(&format!("{:#}\n", orchestrator::plan::schema()))?,
            Self::Completions(completions) => completions.run(Self::command())?,
            Self::Man { folder } => manuals::write_pages(Self::command(), &folder)?,
        }
        Ok(Exit::Done)
    }
}
