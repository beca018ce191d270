//! Watches the GPU's clock from one thread, and prints each interval in which that thread ran.
//! An interval ends only when something else takes the GPU, or when the logger is stopped.

use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use model::Nanos;
use model::clock::ClockMap;
use processes::signals::Signals;
use settings::units;
use testbench::time::now;
use workloads::kinds::monitor::Monitor;
use workloads::{Kind, Task, TaskSpec};

use crate::exit::{self, Exit, note, print};
use crate::instrument::{self, Count, DeviceOption};

/// Print `START, END` in ns for each interval in which this process held the GPU
#[derive(Parser)]
#[command(name = "preemption_logger", version, allow_negative_numbers = true)]
pub(super) struct Cli {
    /// How many intervals, or -1 for no limit
    intervals: Count,
    /// Print the GPU's own clock, and not the host's CLOCK_MONOTONIC_RAW
    #[arg(short, long)]
    raw: bool,
    /// End after this long, such as 10s, even with fewer intervals
    #[arg(long, value_parser = units::duration)]
    duration: Option<Nanos>,
    /// The shortest jump of the clock that is a gap [default: from the timer's step]
    #[arg(long, value_parser = units::duration)]
    threshold: Option<Nanos>,
    #[command(flatten)]
    on: DeviceOption,
}

pub fn main() -> ExitCode {
    exit::finish(log(&Cli::parse()))
}

fn log(cli: &Cli) -> Result<Exit> {
    let kind = Kind::Monitor(Monitor { threshold: cli.threshold, ..Monitor::default() });
    let spec = TaskSpec::new("monitor", cli.on.device, kind);
    let context = instrument::open(spec.device)?;
    let task =
        Task::prepare(&spec, &workloads::TrialInputs::standalone(cli.duration), context.clone())?;
    let mapped =
        context.filter(|_| !cli.raw).as_ref().map(instrument::provisional_clock).transpose()?;
    let clock = mapped.unwrap_or(ClockMap::IDENTITY);
    note(&format!("Logging gaps longer than {}", task.facts().threshold_ns.unwrap_or_default()));

    let wanted = cli.intervals.0.unwrap_or(u64::MAX);
    let mut seen = 0;
    let exit = instrument::run(task, cli.duration, &Signals::catch()?, |rows| {
        let intervals = rows.intervals.iter().filter(|interval| interval.index < wanted);
        let lines = intervals.map(|interval| {
            format!("{}, {}\n", clock.to_host(interval.start).0, clock.to_host(interval.end).0)
        });
        print(&lines.collect::<String>())?;
        seen = rows.intervals.last().map_or(seen, |interval| interval.index + 1);
        Ok(if seen < wanted { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    mapped.inspect(|clock| {
        note(&format!("Times are on the host's clock to within {}", clock.error_until(now())))
    });
    Ok(exit)
}
