//! The context that a measurement runs in, and the work that runs beside it.

use anyhow::Result;
use model::facts::DeviceId;
use testbench::{Context, Device};

/// Work that runs beside a measurement. Set-up and freeing happen while it is stopped.
pub trait Neighbours {
    /// Returns once all of it is running.
    fn start(&mut self) -> Result<()>;

    /// Fails if any of it did not run until now.
    fn stop(&mut self) -> Result<()>;
}

/// Where the measurements take place.
pub trait Surroundings {
    /// The context to measure in.
    fn open(&mut self, device: DeviceId) -> Result<Context>;

    /// What runs beside them, in words.
    fn describe(&self) -> Option<String> {
        None
    }

    fn neighbours(&mut self) -> Option<&mut dyn Neighbours> {
        None
    }
}

/// A whole GPU, with nothing beside the measurement.
pub struct Alone;

impl Surroundings for Alone {
    fn open(&mut self, device: DeviceId) -> Result<Context> {
        Ok(Context::new(Device::find(device)?)?)
    }
}
