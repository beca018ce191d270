//! The host's time, and waiting for it.

mod clock;

use std::time::{Duration, Instant};

use model::{HostTime, Nanos};

use crate::StopFlag;
pub use clock::now;

/// Waits until `until` or until `stop` is raised, and returns the time then.
///
/// No sleep runs on the raw clock, and a sleeper wakes late. So this sleeps in short naps, and
/// spins through the last `spin`.
#[inline]
pub fn wait_until(until: HostTime, spin: Nanos, stop: &StopFlag) -> HostTime {
    const NAP: Nanos = Nanos::millis(10);
    loop {
        let time = now();
        if time >= until || stop.is_raised() {
            return time;
        }
        let spare = until - time - spin;
        if spare > Nanos::ZERO {
            std::thread::sleep(spare.min(NAP).to_duration());
        }
    }
}

/// Checks `condition` often at first, and then every few milliseconds. False if it did not come true within `timeout`.
pub fn wait_for(timeout: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > timeout {
            return false;
        }
        let nap = (began.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(5));
        std::thread::sleep(nap);
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_never_ends_early() {
        for spin in [Nanos::ZERO, Nanos::millis(1)] {
            let until = now() + Nanos::millis(3);
            assert!(wait_until(until, spin, &StopFlag::on_host()) >= until);
        }
    }

    #[test]
    fn a_raised_flag_ends_an_endless_wait() {
        let stop = StopFlag::on_host();
        stop.raise();
        assert!(wait_until(HostTime::NEVER, Nanos::ZERO, &stop) < HostTime::NEVER);
    }
}
