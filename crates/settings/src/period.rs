//! The time between releases, which a rate can make a fraction of a nanosecond.

use model::Nanos;
use serde::{Deserialize, Serialize};

use crate::decimal::Decimal;

/// Exactly `whole + remainder / divisor` nanoseconds. Equal lengths compare equal, however they were spelt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Period {
    whole: Nanos,
    remainder: u64,
    divisor: u64,
}

impl From<Nanos> for Period {
    fn from(whole: Nanos) -> Self {
        Self { whole, remainder: 0, divisor: 1 }
    }
}

impl Period {
    /// The period of `count` releases in `nanos`. `None` if `count` is 0 or the period overflows.
    pub(crate) fn of_rate(count: u64, nanos: u128) -> Option<Self> {
        let whole = Nanos(nanos.checked_div(count.into())?.try_into().ok()?);
        let remainder = (nanos % u128::from(count)) as u64;
        let (mut common, mut next) = (count, remainder);
        while next > 0 {
            (common, next) = (next, common % next);
        }
        Some(Self { whole, remainder: remainder / common, divisor: count / common })
    }

    /// How long a nanosecond takes at `speed` times the usual pace, from 1e-9 to 1e9. The speed
    /// counts as the decimal that it prints as, so 0.1 is exactly a tenth.
    pub fn of_speed(speed: f64) -> Option<Self> {
        let text = (1e-9..=1e9).contains(&speed).then(|| speed.to_string())?;
        let (Decimal { digits, exponent }, _) = Decimal::split(&text)?;
        Self::of_rate(digits, Decimal { digits: 1, exponent: -exponent }.times(1))
    }

    /// The length of `count` periods, rounded once, so that the error does not add up.
    pub fn times(self, count: u64) -> Nanos {
        let divisor = u128::from(self.divisor);
        let extra = (u128::from(self.remainder) * u128::from(count) + divisor / 2) / divisor;
        self.whole * count + Nanos(extra.try_into().unwrap_or(i64::MAX))
    }

    /// Its length to the nearest nanosecond.
    pub fn rounded(self) -> Nanos {
        self.times(1)
    }
}
