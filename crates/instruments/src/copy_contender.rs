//! Keeps a copy engine busy with back-to-back copies. The next copy is always queued already, so
//! each line is the time from one completion to the next.

use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, value_parser};
use model::Nanos;
use processes::signals::Signals;
use testbench::Context;
use workloads::kinds::copy::{Copies, Direction};
use workloads::{Kind, PAGE, TaskSpec};

use crate::exit::{self, Exit, print};
use crate::options::{Count, DeviceOption};
use crate::{Standalone, device};

/// Copy back to back, and print how long each copy took
#[derive(Parser)]
#[command(name = "copy_contender", version, allow_negative_numbers = true)]
pub(crate) struct Cli {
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

pub fn main() -> ExitCode {
    exit::finish(contend(&Cli::parse()))
}

fn contend(&Cli { pages, copies, direction, on }: &Cli) -> Result<Exit> {
    let kind = Kind::Copy(Copies {
        size: pages * PAGE as u64,
        direction,
        pinned: true,
        batch: 1,
        watch: None,
    });
    let mut spec = TaskSpec::new("copy", on.device, kind);
    spec.timing.jobs = copies.0;

    let mut tasks = Standalone::new(None);
    tasks.add(&spec, Some(Context::new(device::find_gpu(spec.device)?)?))?;
    tasks.run(Nanos::ZERO, &Signals::catch()?, |_, rows| {
        let lines = rows.jobs.iter().filter(|job| job.finished).map(|job| {
            let began = job.issue.map_or(job.release, |issue| issue.max(job.release));
            format!("{direction}/{}: {:.3}ms\n", job.job + 1, (job.done - began).as_millis())
        });
        print(&lines.collect::<String>())?;
        Ok(ControlFlow::Continue(()))
    })
}
