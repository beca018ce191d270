//! Spins one GPU thread for a fixed number of iterations, and times that from the host. The cycles
//! are the same in every run, so whatever the time gains was lost to other work.

use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use model::Nanos;
use processes::signals::Signals;
use workloads::gpu::Shape;
use workloads::kinds::spin::{Length, Spin};
use workloads::{Kind, TaskSpec};

use crate::exit::{self, Exit, UsageError, note};
use crate::options::{Count, DeviceOption};
use crate::{Standalone, device};

/// Spin one GPU thread for a fixed number of iterations, and say how long that took
#[derive(Parser)]
#[command(name = "constant_cycles_kernel", version, allow_negative_numbers = true)]
pub(crate) struct Cli {
    /// Millions of iterations, or -1 to spin until signalled
    millions: Count,
    #[command(flatten)]
    on: DeviceOption,
}

pub fn main() -> ExitCode {
    exit::finish(spin(&Cli::parse()))
}

fn spin(cli: &Cli) -> Result<Exit> {
    let too_many = || UsageError(format!("MILLIONS may be at most {}", u64::MAX / 1_000_000));
    let length = match cli.millions.0 {
        Some(millions) => Length::Iterations(millions.checked_mul(1_000_000).ok_or_else(too_many)?),
        None => Length::Endless,
    };
    let mut spec =
        TaskSpec::new("spin", cli.on.device, Kind::Spin(Spin { length, shape: Shape::default() }));
    spec.timing.jobs = Some(1);

    let mut tasks = Standalone::new(None);
    tasks.add(&spec, device::open(spec.device)?)?;
    tasks.run(Nanos::ZERO, &Signals::catch()?, |_, rows| {
        for (job, start) in rows.jobs.iter().filter_map(|job| Some((job, job.issue?))) {
            let elapsed = job.done - start;
            note(&format!("Started at {} ns, ended at {} ns", start.0, job.done.0));
            note(&format!("{} ns ({:.2} ms) elapsed", elapsed.0, elapsed.as_millis()));
            if !job.finished && length != Length::Endless {
                note("Stopped before the iterations were done");
            }
        }
        Ok(ControlFlow::Continue(()))
    })
}
