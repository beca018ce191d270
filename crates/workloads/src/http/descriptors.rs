//! Making room for many sockets.

use std::fs::File;

use anyhow::Result;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// What is left for the process's other files.
const SPARE: u64 = 64;

/// Raises this process's limit on open files by `wanted`, as far as it may. Returns how many of
/// that many sockets can then be open.
pub(crate) fn reserve_descriptors(wanted: usize) -> Result<usize> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let limit = soft.saturating_add(wanted as u64).min(hard);
    setrlimit(Resource::RLIMIT_NOFILE, limit, hard)?;
    let granted = limit.saturating_sub(SPARE).min(wanted as u64);

    // Each doubling of the table of descriptors stalls a threaded process for milliseconds. Using
    // a high number now keeps that out of the trial.
    let highest = (granted + SPARE).min(limit) as i32 - 1;
    if let Ok(copy) = fcntl(File::open("/dev/null")?, FcntlArg::F_DUPFD_CLOEXEC(highest)) {
        nix::unistd::close(copy)?;
    }
    Ok(granted as usize)
}
