//! Opening the device that an option names.

use anyhow::{Result, ensure};
use model::Nanos;
use model::clock::ClockMap;
use model::facts::DeviceId;
use testbench::{ClockLink, Context, Device};

use crate::exit::UsageError;

/// Between the two anchors that give the drift. A longer one would delay the start.
const DRIFT_BASELINE: Nanos = Nanos::millis(200);

/// Call it before starting any thread.
pub fn find_gpu(device: DeviceId) -> Result<Device> {
    ensure!(device.is_gpu(), UsageError("this needs a GPU, so --device cannot be cpu".into()));
    if let Some((name, value)) = device.visibility() {
        // SAFETY: there is no other thread yet to read the environment.
        unsafe { std::env::set_var(name, value) };
    }
    Ok(Device::find(device)?)
}

/// A context on `device`, or `None` for the CPU. Call it before starting any thread.
pub fn open(device: DeviceId) -> Result<Option<Context>> {
    device.is_gpu().then(|| Ok(Context::new(find_gpu(device)?)?)).transpose()
}

/// The mapping for stamps that are printed as they come, before any closing exchange.
pub(crate) fn provisional_clock(context: &Context) -> Result<ClockMap> {
    let link = ClockLink::new(context)?;
    let first = link.anchor()?;
    std::thread::sleep(DRIFT_BASELINE.to_duration());
    Ok(ClockMap { first, last: link.anchor()? })
}
