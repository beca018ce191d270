//! Telling a difference between two measurements from noise.

use serde::Serialize;

use crate::metrics::{Direction, Metric};
use crate::variance::half_width;
use crate::{Bound, Estimate};

/// The chance that an interval, or any of a set of them, misses.
pub(crate) const RISK: f64 = 0.05;
/// A difference of this factor needs no narrow interval. It need only remain once so many
/// standard errors are taken off, which a tail made by a few outliers does not.
const TWOFOLD: f64 = 2.0;
const STANDARD_ERRORS: f64 = 4.0;

/// How B compares with A.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Judgement {
    Better,
    Worse,
    Same,
    Unclear,
}

impl Judgement {
    pub fn is_change(self) -> bool {
        matches!(self, Self::Better | Self::Worse)
    }
}

/// Two values of one metric, and what is known of `b - a`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Contrast {
    pub(crate) a: Estimate,
    pub(crate) b: Estimate,
    pub(crate) direction: Direction,
    pub(crate) interval: Option<(f64, f64)>,
    /// The error that a twofold difference must survive. `None` if chance could make a difference of any size.
    pub(crate) margin: Option<f64>,
}

impl Contrast {
    pub(crate) fn new(metric: Metric, a: Estimate, b: Estimate, risk: f64) -> Self {
        let (difference, floor) = (b.value - a.value, metric.noise_floor());
        let interval = a.variance.zip(b.variance).map(|(a, b)| {
            let half_width = half_width(a, b, risk) + floor;
            (difference - half_width, difference + half_width)
        });
        let variance: f64 = [a, b].iter().filter_map(|side| Some(side.variance?.square)).sum();
        let margin = (interval.is_some() || !metric.is_sensitive_to_outliers())
            .then(|| STANDARD_ERRORS * variance.sqrt() + floor);
        Self { a, b, direction: metric.direction, interval, margin }
    }

    /// A change within `tolerance`, as a share of A's value, is no change.
    pub(crate) fn judge(self, tolerance: f64) -> Judgement {
        let Self { a, b, margin, .. } = self;
        let slack = tolerance * a.value.abs();
        let interval = self.interval.filter(|_| !a.too_few && !b.too_few);
        let is_twofold = |high: Estimate, low: Estimate| {
            margin.is_some_and(|margin| {
                high.value - margin > low.value + (TWOFOLD - 1.0) * low.value.abs()
            })
        };
        let bounds_allow = |high: Estimate, low: Estimate| {
            !high.bound.may_be_lower() && !low.bound.may_be_higher()
        };
        let rose = bounds_allow(b, a)
            && (interval.is_some_and(|(low, _)| low > slack) || is_twofold(b, a));
        let fell = bounds_allow(a, b)
            && (interval.is_some_and(|(_, high)| high < -slack) || is_twofold(a, b));
        let is_same = [a.bound, b.bound] == [Bound::Exact; 2]
            && interval.is_some_and(|(low, high)| -slack <= low && high <= slack);
        match () {
            () if is_same => Judgement::Same,
            () if !rose && !fell => Judgement::Unclear,
            () if rose == (self.direction == Direction::HigherIsBetter) => Judgement::Better,
            () => Judgement::Worse,
        }
    }
}

/// Whether two values of `metric` differ by more than noise.
pub fn differ(metric: Metric, a: Estimate, b: Estimate) -> bool {
    Contrast::new(metric, a, b, RISK).judge(0.0).is_change()
}

#[cfg(test)]
mod tests {
    use Judgement::*;

    use super::*;

    #[test]
    fn a_verdict_needs_the_whole_interval_and_a_lower_bound_never_looks_good() {
        let verdicts = |direction, lower_bounds: [bool; 2]| {
            [(3.0, 7.0), (-7.0, -3.0), (-1.0, 1.5), (1.0, 9.0)].map(|(low, high): (f64, f64)| {
                let side = |value, is_lower| Estimate {
                    bound: Bound::lower_if(is_lower),
                    ..Estimate::exact(value)
                };
                let a = side(100.0, lower_bounds[0]);
                let b = side(100.0 + (low + high) / 2.0, lower_bounds[1]);
                Contrast { a, b, direction, interval: Some((low, high)), margin: None }.judge(0.02)
            })
        };
        assert_eq!(
            verdicts(Direction::LowerIsBetter, [false, false]),
            [Worse, Better, Same, Unclear]
        );
        assert_eq!(
            verdicts(Direction::HigherIsBetter, [false, false]),
            [Better, Worse, Same, Unclear]
        );
        assert_eq!(
            verdicts(Direction::LowerIsBetter, [false, true]),
            [Worse, Unclear, Unclear, Unclear]
        );
        assert_eq!(
            verdicts(Direction::LowerIsBetter, [true, false]),
            [Unclear, Better, Unclear, Unclear]
        );
    }
}
