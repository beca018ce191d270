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
use workloads::{Kind, TaskSpec};

use crate::exit::{self, Exit, note, print};
use crate::options::{Count, DeviceOption};
use crate::{Standalone, device};

/// Print `START, END` in ns for each interval in which this process held the GPU
#[derive(Parser)]
#[command(name = "preemption_logger", version, allow_negative_numbers = true)]
pub(crate) struct Cli {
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
    let context = device::open(spec.device)?;
    let mut tasks = Standalone::new(cli.duration);
    let threshold = tasks.add(&spec, context.clone())?.threshold_ns;
    let mapped =
        context.filter(|_| !cli.raw).as_ref().map(device::provisional_clock).transpose()?;
    let clock = mapped.unwrap_or(ClockMap::IDENTITY);
    note(&format!("Logging gaps longer than {}", threshold.unwrap_or_default()));

    let wanted = cli.intervals.0.unwrap_or(u64::MAX);
    let mut seen = 0;
    let exit = tasks.run(Nanos::ZERO, &Signals::catch()?, |_, rows| {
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
