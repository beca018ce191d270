//! Keeps a copy engine busy with back-to-back copies. The next copy is always queued already, so
//! each line is the time from one completion to the next.

use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, value_parser};
use jostle::exit::{self, Exit, UsageError, print};
use jostle::instrument::{self, Count, DeviceOption};
use testbench::signals::Signals;
use workloads::kinds::copy::{Copies, Direction};
use workloads::{Kind, Task, TaskSpec};

const PAGE: u64 = 4096;

/// Copy back to back, and print how long each copy took
#[derive(Parser)]
#[command(name = "copy_contender", version, allow_negative_numbers = true)]
struct Cli {
    /// The size of each copy, in pages of 4 KiB
    #[arg(value_parser = value_parser!(u64).range(1..=1 << 38))]
    pages: u64,
    /// How many copies, or -1 to copy until signalled
    copies: Count,
    /// To the GPU from pinned memory, from it, or to the next GPU
    #[arg(value_parser = PossibleValuesParser::new(["to", "from", "peer"]).try_map(|word| word.parse::<Direction>()))]
    direction: Direction,
    #[command(flatten)]
    on: DeviceOption,
}

fn main() -> ExitCode {
    exit::finish(contend(&Cli::parse()))
}

fn contend(&Cli { pages, copies, direction, on }: &Cli) -> Result<Exit> {
    ensure!(on.device.is_gpu(), UsageError("a copy needs a GPU, so --device cannot be cpu".into()));
    let kind = Kind::Copy(Copies { size: pages * PAGE, direction, pinned: true, batch: 1 });
    let mut spec = TaskSpec::new("copy", on.device, kind);
    spec.timing.jobs = copies.0;

    let task = Task::prepare(&spec, instrument::open(spec.device)?)?;
    instrument::run(task, &spec, &Signals::catch()?, |rows| {
        let lines = rows.jobs.iter().filter(|job| job.finished).map(|job| {
            let began = job.issue.map_or(job.release, |issue| issue.max(job.release));
            format!("{direction}/{}: {:.3}ms\n", job.job + 1, (job.done - began).as_millis())
        });
        print(&lines.collect::<String>())?;
        Ok(ControlFlow::Continue(()))
    })
}
