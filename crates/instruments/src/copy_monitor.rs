//! Starts several copies together, each in a context of its own, and prints when each page arrived.
//! A pause in one copy's pages is the time for which a copy engine served another.

use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ArgAction, ArgGroup, CommandFactory, FromArgMatches, Parser, value_parser};
use itertools::Itertools;
use model::Nanos;
use model::clock::ClockMap;
use model::rows::PageRow;
use processes::signals::Signals;
use testbench::{ClockLink, Context};
use workloads::kinds::copy::{Copies, Direction, Watcher};
use workloads::{Kind, PAGE, TaskSpec};

use crate::exit::{self, Exit, UsageError, note, print};
use crate::options::DeviceOption;
use crate::{Standalone, device};

/// Time for every copy's thread to be waiting for the start.
const LEAD: Nanos = Nanos::millis(10);

/// Print a line for each copy: when each of its pages arrived, in host ns
#[derive(Parser)]
#[command(name = "copy_monitor", version, group(ArgGroup::new("copies").required(true).multiple(true)))]
pub(crate) struct Cli {
    /// The size of each copy, in pages of 4 KiB
    #[arg(short = 's', long = "size", value_name = "PAGES", value_parser = value_parser!(u64).range(1..=1 << 24))]
    pages: u64,
    /// Add a copy to the GPU, watched from the GPU
    #[arg(short, long, group = "copies", action = ArgAction::Append, num_args = 0, default_missing_value = "gpu")]
    gpu: Vec<Watcher>,
    /// Add a copy from the GPU, watched from the CPU; may be repeated
    #[arg(short, long, group = "copies", action = ArgAction::Append, num_args = 0, default_missing_value = "cpu")]
    cpu: Vec<Watcher>,
    #[command(flatten)]
    on: DeviceOption,
}

pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let flags = |id, watcher| {
        matches.indices_of(id).into_iter().flatten().map(move |place| (place, watcher))
    };
    let in_order = flags("gpu", Watcher::Gpu)
        .chain(flags("cpu", Watcher::Cpu))
        .sorted_by_key(|&(place, _)| place);
    exit::finish(monitor(&cli, in_order.map(|(_, watcher)| watcher)))
}

fn monitor(cli: &Cli, watchers: impl Iterator<Item = Watcher>) -> Result<Exit> {
    ensure!(
        cli.gpu.len() < 2,
        UsageError(
            "two -g would time-slice each other's watchers: give one, and -c for the rest".into()
        )
    );
    let device = device::find_gpu(cli.on.device)?;
    let (mut tasks, mut pages, mut link) = (Standalone::new(None), Vec::new(), None);
    for watcher in watchers {
        let direction = if watcher == Watcher::Gpu { Direction::To } else { Direction::From };
        let copies = Copies {
            size: cli.pages * PAGE as u64,
            direction,
            pinned: true,
            batch: 1,
            watch: Some(watcher),
        };
        let mut spec = TaskSpec::new("copy", cli.on.device, Kind::Copy(copies));
        spec.timing.jobs = Some(1);
        let context = Context::separate(device)?;
        if watcher == Watcher::Gpu {
            link = Some(ClockLink::new(&context)?);
        }
        tasks.add(&spec, Some(context))?;
        pages.push(Vec::<PageRow>::new());
    }

    let anchor = || link.as_ref().map(ClockLink::anchor).transpose();
    let (signals, first) = (Signals::catch()?, anchor()?);
    let exit = tasks.run(LEAD, &signals, |copy, rows| {
        pages[copy].extend(&rows.pages);
        Ok(ControlFlow::Continue(()))
    })?;
    let clock = first.zip(anchor()?).map(|(first, last)| ClockMap { first, last });
    for copy in pages {
        let times = copy.iter().filter_map(|page| {
            page.seen_by_cpu.or_else(|| Some(clock?.to_host(page.seen_by_gpu?)))
        });
        print(&(times.map(|time| time.0).join(", ") + "\n"))?;
    }
    clock.inspect(|clock| {
        note(&format!(
            "The GPU's times are on the host's clock to within {}",
            clock.error_until(clock.last.host)
        ))
    });
    Ok(exit)
}
