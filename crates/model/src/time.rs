//! Integer nanoseconds: lengths of time, and instants on the host's and the GPU's clock.

use std::fmt;
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A signed length of time.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Nanos(pub i64);

/// An instant of `CLOCK_MONOTONIC_RAW`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostTime(pub i64);

/// A reading of a device's own clock. A [`ClockMap`](crate::clock::ClockMap) turns it into host time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GpuTime(pub u64);

impl Nanos {
    pub const ZERO: Self = Self(0);

    pub const fn micros(count: i64) -> Self {
        Self(count * 1_000)
    }

    pub const fn millis(count: i64) -> Self {
        Self(count * 1_000_000)
    }

    pub const fn secs(count: i64) -> Self {
        Self(count * 1_000_000_000)
    }

    pub fn as_secs(self) -> f64 {
        self.0 as f64 / 1e9
    }

    pub fn as_millis(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// The count of nanoseconds, or zero for a negative length.
    pub fn unsigned(self) -> u64 {
        self.0.max(0) as u64
    }

    /// Zero for a negative length.
    pub fn to_duration(self) -> Duration {
        Duration::from_nanos(self.unsigned())
    }
}

/// At least three significant digits, in the unit that suits: `153 us`, `2.09 ms`. `{:#}` gives one
/// more, and a precision such as `{:.3}` that many more.
impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = match self.0.unsigned_abs() {
            0..1_000 => return write!(f, "{} ns", self.0),
            1_000..999_500 => (self.0 as f64 / 1e3, "us"),
            999_500..999_500_000 => (self.as_millis(), "ms"),
            _ => (self.as_secs(), "s"),
        };
        let decimals = [99.95, 9.995].iter().filter(|&&limit| value.abs() < limit).count();
        let decimals = decimals + f.precision().unwrap_or(f.alternate().into());
        write!(f, "{value:.decimals$} {unit}")
    }
}

impl HostTime {
    /// Later than any instant. Adding to it leaves it as it is.
    pub const NEVER: Self = Self(i64::MAX);

    /// The CPU's "device clock" is the host's clock.
    pub fn as_cpu_stamp(self) -> GpuTime {
        GpuTime(self.0 as u64)
    }
}

// Arithmetic saturates, so that a release in the far future never wraps into the past.
macro_rules! operator {
    ($trait:ident::$method:ident($left:ty, $right:ty) -> $output:ident, $with:ident) => {
        impl $trait<$right> for $left {
            type Output = $output;
            fn $method(self, other: $right) -> $output {
                $output(self.0.$with(other.0))
            }
        }
    };
}
operator!(Add::add(Nanos, Nanos) -> Nanos, saturating_add);
operator!(Sub::sub(Nanos, Nanos) -> Nanos, saturating_sub);
operator!(Add::add(HostTime, Nanos) -> HostTime, saturating_add);
operator!(Sub::sub(HostTime, Nanos) -> HostTime, saturating_sub);
operator!(Sub::sub(HostTime, HostTime) -> Nanos, saturating_sub);
operator!(Add::add(GpuTime, Nanos) -> GpuTime, saturating_add_signed);

impl Sub for GpuTime {
    type Output = Nanos;
    fn sub(self, other: Self) -> Nanos {
        Nanos(self.0.wrapping_sub(other.0) as i64)
    }
}

impl AddAssign for Nanos {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Mul<u64> for Nanos {
    type Output = Self;
    fn mul(self, times: u64) -> Self {
        Self(self.0.saturating_mul(times.try_into().unwrap_or(i64::MAX)))
    }
}

impl Div<i64> for Nanos {
    type Output = Self;
    fn div(self, parts: i64) -> Self {
        Self(self.0 / parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_print_with_three_digits_and_a_unit() {
        let cases = [
            (0, "0 ns"),
            (-32, "-32 ns"),
            (9_996, "10.0 us"),
            (153_400, "153 us"),
            (999_700, "1.00 ms"),
            (2_089_000, "2.09 ms"),
            (-12_340_000, "-12.3 ms"),
            (3_600_000_000_000, "3600 s"),
        ];
        for (nanos, text) in cases {
            assert_eq!(Nanos(nanos).to_string(), text);
        }
    }

    #[test]
    fn a_far_release_saturates() {
        assert_eq!(HostTime(5) + Nanos::secs(1) * u64::MAX, HostTime::NEVER);
    }
}
