//! The one time base: `CLOCK_MONOTONIC_RAW`, which no time service speeds up or slows down.

use model::{HostTime, Nanos};
use nix::time::{ClockId, clock_gettime};

#[inline]
pub fn now() -> HostTime {
    let time =
        clock_gettime(ClockId::CLOCK_MONOTONIC_RAW).expect("Linux has a raw monotonic clock");
    HostTime(0) + Nanos::secs(time.tv_sec()) + Nanos(time.tv_nsec())
}
