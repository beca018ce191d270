//! Finding the CUDA driver, and what it offers.

use std::fmt;
use std::sync::OnceLock;

use crate::sys::{self, CUresult};
use crate::{Error, Result, safe};

/// A release of CUDA: major, then minor.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Version(pub(crate) i32, pub(crate) i32);

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

/// Loads and starts the driver, once. Every other driver call comes after this has succeeded.
pub(crate) fn start() -> Result<()> {
    static STARTED: OnceLock<Result<()>> = OnceLock::new();
    STARTED.get_or_init(load).clone()
}

fn load() -> Result<()> {
    // SAFETY: loading libcuda runs its initialisers, which ask nothing of the caller.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Unavailable(
            "the NVIDIA driver (libcuda.so.1) was not found: install it, or use the device `cpu`"
                .into(),
        ));
    }
    // SAFETY: takes no pointer.
    unsafe { safe!(sys::cuInit(0)) }.map_err(|error| {
        error
            .explain(CUresult::CUDA_ERROR_STUB_LIBRARY, || {
                "the libcuda found first is a CUDA toolkit's stub, not the driver: \
                 take the `stubs` folder out of LD_LIBRARY_PATH"
                    .into()
            })
            .explain(CUresult::CUDA_ERROR_NO_DEVICE, || {
                "the NVIDIA driver sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the device `cpu`"
                    .into()
            })
    })?;
    // The newest entry point that Jostle cannot do without.
    require("cuDeviceGetUuid_v2", "Jostle", Version(11, 4))
}

/// Checks for an entry point, since calling one that the driver lacks would panic.
pub(crate) fn require(symbol: &str, feature: &str, since: Version) -> Result<()> {
    let version = version()?;
    // SAFETY: the symbol is looked up and never called.
    let exported = unsafe { sys::culib().get::<unsafe extern "C" fn()>(symbol.as_bytes()) }.is_ok();
    if exported && version >= since {
        return Ok(());
    }
    Err(Error::Unavailable(format!(
        "{feature} needs a driver for CUDA {since} or later; this one is for CUDA {version} and lacks {symbol}"
    )))
}

/// The newest CUDA that the driver supports.
pub(crate) fn version() -> Result<Version> {
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { safe!(sys::cuDriverGetVersion(&mut version)) }?;
    Ok(Version(version / 1000, version % 1000 / 10))
}

/// Refuses `CUDA_LAUNCH_BLOCKING`, under which the host cannot talk to a running kernel.
pub(crate) fn require_asynchronous_launches() -> Result<()> {
    match std::env::var("CUDA_LAUNCH_BLOCKING") {
        Ok(value) if !matches!(value.trim(), "" | "0") => Err(Error::Unavailable(format!(
            "CUDA_LAUNCH_BLOCKING={value} makes each launch wait for its kernel, \
             and this measurement needs asynchronous launches: unset it"
        ))),
        _ => Ok(()),
    }
}
