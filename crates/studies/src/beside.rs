//! An experiment's tasks as the neighbours of the harness.

use anyhow::Result;
use harness::{Halt, Neighbours, Surroundings};
use model::Nanos;
use model::facts::DeviceId;
use orchestrator::{BackgroundRun, Ending};
use processes::signals::Signals;
use testbench::time::{now, wait_until};
use testbench::{Context, StopFlag};

/// From the last task's release, for its first job to be under way.
const SETTLING: Nanos = Nanos::millis(5);

pub struct Beside<'a> {
    pub tasks: BackgroundRun<'a>,
    pub signals: Signals,
}

/// As the harness takes a signal or a failure.
pub fn halt(ending: Ending) -> anyhow::Error {
    match ending {
        Ending::Signal(signal) => Halt::Signal(signal).into(),
        Ending::Failed(error) => error.context("--beside"),
    }
}

impl Surroundings for Beside<'_> {
    /// The device is the one that the tasks were set up for.
    fn open(&mut self, _: DeviceId) -> Result<Context> {
        self.tasks.open()
    }

    fn describe(&self) -> Option<String> {
        Some(self.tasks.describe())
    }

    fn neighbours(&mut self) -> Option<&mut dyn Neighbours> {
        Some(self)
    }
}

impl Neighbours for Beside<'_> {
    fn start(&mut self) -> Result<()> {
        let (ready, never) = (self.tasks.start().map_err(halt)? + SETTLING, StopFlag::on_host());
        while self.signals.caught().is_none()
            && wait_until(ready.min(now() + SETTLING), Nanos::ZERO, &never) < ready
        {}
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        self.tasks.stop().map_err(halt)
    }
}
