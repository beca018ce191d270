//! The arithmetic that maps a GPU's clock onto the host's, and bounds the error of doing so.

use serde::{Deserialize, Serialize};

use crate::{GpuTime, HostTime, Nanos};

/// How fast the two clocks are taken to part, at most, before that has been measured.
const MAX_DRIFT: f64 = 100e-6;
/// How many nanoseconds the offset may stray from a straight line over [`STRAIGHT_FOR`].
const MAX_CURVATURE: f64 = 64.0;
/// Past this length the allowance for curvature grows with the square of the time, as it would under
/// a steady change of temperature.
const STRAIGHT_FOR: Nanos = Nanos::secs(64);

/// One exchange: the GPU read `stamp` at some moment between `before` and `after`.
#[derive(Clone, Copy, Debug)]
pub struct Exchange {
    pub before: HostTime,
    pub stamp: GpuTime,
    pub after: HostTime,
}

/// When the GPU's clock read `gpu`, the host's read `host`, give or take `error`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    pub gpu: GpuTime,
    pub host: HostTime,
    pub error: Nanos,
}

impl Anchor {
    /// The anchor that a burst of exchanges allows, on a GPU whose clock steps by `step`.
    ///
    /// Each exchange bounds the offset from both sides, and the two tightest bounds need not come
    /// from the same one. `None` if there are no exchanges, or no offset agrees with them all.
    pub fn bracket(exchanges: &[Exchange], step: Nanos) -> Option<Self> {
        // An exchange says less about a moment the further it is from it, since the clocks drift.
        let at = |gpu: GpuTime| {
            let (mut earliest, mut latest) = (HostTime(i64::MIN), HostTime::NEVER);
            for exchange in exchanges {
                let apart = gpu - exchange.stamp;
                let drift = Nanos((apart.0.abs() as f64 * MAX_DRIFT) as i64 + 1);
                earliest = earliest.max(exchange.before + apart - drift);
                latest = latest.min(exchange.after + apart + drift);
            }
            let half_width = (latest - earliest) / 2;
            // A stamp stands for any moment within one step of the clock.
            Self { gpu, host: earliest + half_width, error: half_width + step + Nanos(1) }
        };
        let tightest =
            exchanges.iter().map(|exchange| at(exchange.stamp)).min_by_key(|anchor| anchor.error);
        tightest.filter(|anchor| anchor.error > Nanos::ZERO)
    }
}

/// The straight line through two anchors.
///
/// Between the anchors the error is at most the larger of theirs, plus an allowance for curvature.
/// Past the last one it grows with time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockMap {
    pub first: Anchor,
    pub last: Anchor,
}

impl ClockMap {
    /// The mapping for CPU tasks, whose stamps are host time already.
    pub const IDENTITY: Self = {
        let origin = Anchor { gpu: GpuTime(0), host: HostTime(0), error: Nanos::ZERO };
        Self { first: origin, last: origin }
    };

    /// Nanoseconds that the host's clock gains in each of the GPU's.
    pub fn drift(&self) -> f64 {
        let span = self.last.gpu - self.first.gpu;
        if span == Nanos::ZERO {
            return 0.0;
        }
        ((self.last.host - self.first.host) - span).0 as f64 / span.0 as f64
    }

    // Only the correction goes through a float, so both directions are exact to 1 ns over years.
    pub fn to_host(&self, stamp: GpuTime) -> HostTime {
        let since = stamp - self.last.gpu;
        self.last.host + since + Nanos((since.0 as f64 * self.drift()).round() as i64)
    }

    pub fn to_gpu(&self, time: HostTime) -> GpuTime {
        let (since, drift) = (time - self.last.host, self.drift());
        self.last.gpu + (since - Nanos((since.0 as f64 * drift / (1.0 + drift)).round() as i64))
    }

    /// A bound on the error of every mapped time from the first anchor up to `time`.
    pub fn error_until(&self, time: HostTime) -> Nanos {
        let (first, last) = (self.first.error.0 as f64, self.last.error.0 as f64);
        let span = (self.last.host - self.first.host).0 as f64;
        let beyond = (time - self.last.host).unsigned() as f64;
        let drift_error = ((first + last) / span).min(MAX_DRIFT + self.drift().abs());
        let curvature = MAX_CURVATURE * ((span + beyond) / STRAIGHT_FOR.0 as f64).powi(2).max(1.0);
        Nanos((first.max(last + beyond * drift_error) + curvature).ceil() as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EPOCH: u64 = 1_798_000_000_000_000_000;

    /// A GPU clock that runs 3.8 ppm fast and steps by `step`.
    fn stamp_at(host: i64, step: u64) -> GpuTime {
        GpuTime((EPOCH + host as u64 + (host as f64 * 3.8e-6) as u64) / step * step)
    }

    fn anchor_at(start: i64, step: u64) -> Anchor {
        let exchanges: Vec<_> = (0..300)
            .map(|round| {
                let before = start + round * 3_137;
                let read = before + 900 + round * 37 % 700;
                let after = read + 480 + round * 53 % 300;
                Exchange {
                    before: HostTime(before),
                    stamp: stamp_at(read, step),
                    after: HostTime(after),
                }
            })
            .collect();
        Anchor::bracket(&exchanges, Nanos(step as i64)).unwrap()
    }

    fn assert_bounded(map: &ClockMap, host: i64, step: u64) {
        let off = map.to_host(stamp_at(host, step)) - HostTime(host);
        assert!(off.0.abs() <= map.error_until(HostTime(host)).0, "{off} off at {host}");
    }

    #[test]
    fn the_bound_holds_between_anchors_on_fine_and_coarse_clocks() {
        for step in [32, 1024] {
            let map =
                ClockMap { first: anchor_at(1_000, step), last: anchor_at(60_000_000_000, step) };
            (0..6_000).for_each(|i| assert_bounded(&map, 1_000_000 + i * 9_999_991, step));
            assert!((map.drift() + 3.8e-6).abs() < 1e-8);
            assert!(map.error_until(map.last.host) < Nanos(850 + step as i64));
        }
    }

    #[test]
    fn the_bound_grows_past_the_last_anchor_and_still_holds() {
        let map = ClockMap { first: anchor_at(1_000, 32), last: anchor_at(5_000_000, 32) };
        (1..100).for_each(|i| assert_bounded(&map, i * 100_000_007, 32));
        assert!(
            map.error_until(HostTime(2_000_000_000)) > map.error_until(HostTime(1_000_000_000))
        );
    }

    #[test]
    fn an_hour_long_trace_keeps_single_nanoseconds() {
        let hour = Nanos::secs(3600).0;
        let map = ClockMap { first: anchor_at(1_000, 32), last: anchor_at(hour, 32) };
        let stamp = stamp_at(hour / 3, 32);
        assert_eq!(map.to_host(stamp + Nanos(1)) - map.to_host(stamp), Nanos(1));
        assert!((map.to_gpu(map.to_host(stamp)) - stamp).0.abs() <= 1);
        assert!(
            map.error_until(map.last.host) > Nanos::micros(100),
            "the bound widens on a long point"
        );
    }

    #[test]
    fn exchanges_that_contradict_each_other_give_no_anchor() {
        let exchange = |at, stamp| Exchange {
            before: HostTime(at),
            stamp: GpuTime(stamp),
            after: HostTime(at + 10),
        };
        assert_eq!(Anchor::bracket(&[exchange(0, 0), exchange(100, 9_000)], Nanos(32)), None);
    }

    #[test]
    fn cpu_stamps_map_to_themselves() {
        let time = HostTime(123_456_789_012_345);
        assert_eq!(ClockMap::IDENTITY.to_host(time.as_cpu_stamp()), time);
    }
}
