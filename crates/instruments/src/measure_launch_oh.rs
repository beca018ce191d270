//! Measures the cost of a launch: from the call until the host sees the kernel run. Each launch is
//! on an idle stream, so none waits for the one before.

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use model::Nanos;
use processes::signals::Signals;
use testbench::Context;
use testbench::time::now;
use workloads::launch_cost::LaunchProbe;

use crate::device;
use crate::exit::{self, Exit, print};
use crate::options::{Count, DeviceOption};

/// Samples are printed between bursts of this length.
const BURST: Nanos = Nanos::millis(100);
/// Before each burst, so that no sample pays for what printing did to the caches.
const WARM_UPS: usize = 8;

/// Print a line for each launch: the ns from the call until the kernel was seen to run
#[derive(Parser)]
#[command(name = "measure_launch_oh", version, allow_negative_numbers = true)]
pub(crate) struct Cli {
    /// How many launches, or -1 to launch until signalled
    samples: Count,
    #[command(flatten)]
    on: DeviceOption,
}

pub fn main() -> ExitCode {
    exit::finish(measure(&Cli::parse()))
}

fn measure(cli: &Cli) -> Result<Exit> {
    let context = Context::new(device::find_gpu(cli.on.device)?)?;
    context.require_asynchronous_launches()?;
    let (mut probe, signals) = (LaunchProbe::new(&context)?, Signals::catch()?);
    let (mut left, mut burst) = (cli.samples.0.unwrap_or(u64::MAX), Vec::with_capacity(1 << 16));
    while left > 0 && signals.caught().is_none() {
        (0..WARM_UPS).try_for_each(|_| probe.sample().map(drop))?;
        let until = now() + BURST;
        while left > 0 && burst.len() < burst.capacity() && now() < until {
            burst.push(probe.sample()?);
            left -= 1;
        }
        print(&burst.drain(..).map(|sample| format!("{}\n", sample.0)).collect::<String>())?;
    }
    Ok(signals.caught().map_or(Exit::Done, Exit::Signal))
}
