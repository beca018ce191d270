//! Telling a difference between two measurements from noise.
//!
//! Jobs that are close in time are alike, so nothing here counts jobs. Each trial is cut into
//! sections, and a metric is as uncertain as its sections, or its repeats, differ.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::metrics::{Direction, Metric};
use crate::{Bound, Estimate};

pub(crate) const SECTIONS: usize = 10;
const FEWEST_SECTIONS: usize = 5;
/// The chance that an interval, or any of a set of them, misses.
pub(crate) const RISK: f64 = 0.05;
/// A difference of this factor needs no narrow interval. It need only outlast so many standard
/// errors, which a tail that a few stray jobs made does not.
const TWOFOLD: f64 = 2.0;
const STANDARD_ERRORS: f64 = 4.0;

/// The square of a standard error, and its degrees of freedom.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Variance {
    square: f64,
    freedom: f64,
}

impl Variance {
    /// The variance of `value`, from the same metric in each section and in each repeat.
    pub(crate) fn of(value: f64, sections: &[f64], repeats: &[f64]) -> Option<Self> {
        // About the value itself, which also counts against it if the parts are biased.
        let of_mean = |parts: &[f64], most: usize| {
            let squares: f64 = parts.iter().map(|part| (part - value).powi(2)).sum();
            let count = parts.len() as f64;
            Self { square: squares / count / (count - 1.0), freedom: count.min(most as f64) - 1.0 }
        };
        let within = (sections.len() >= FEWEST_SECTIONS).then(|| of_mean(sections, SECTIONS))?;
        let between = (repeats.len() > 1).then(|| of_mean(repeats, usize::MAX));
        Some(between.filter(|between| between.square > within.square).unwrap_or(within))
    }
}

/// Half of Welch's interval for a difference, which misses with the chance `risk`.
fn half_width(a: Variance, b: Variance, risk: f64) -> f64 {
    let sum = a.square + b.square;
    let freedom = sum.powi(2) / (a.square.powi(2) / a.freedom + b.square.powi(2) / b.freedom);
    // With no variance at all there are no degrees of freedom, and no width.
    StudentsT::new(0.0, 1.0, freedom).map_or(0.0, |t| t.inverse_cdf(1.0 - risk / 2.0) * sum.sqrt())
}

/// How B stands to A.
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
    /// What a twofold difference must outlast. `None` if chance could make a difference of any size.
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
        let margin = (interval.is_some() || !metric.is_erratic())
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
        let is_closed = |high: Estimate, low: Estimate| {
            !high.bound.may_be_lower() && !low.bound.may_be_higher()
        };
        let rose =
            is_closed(b, a) && (interval.is_some_and(|(low, _)| low > slack) || is_twofold(b, a));
        let fell = is_closed(a, b)
            && (interval.is_some_and(|(_, high)| high < -slack) || is_twofold(a, b));
        let held = [a.bound, b.bound] == [Bound::Exact; 2]
            && interval.is_some_and(|(low, high)| -slack <= low && high <= slack);
        match () {
            () if held => Judgement::Same,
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

    /// The quantiles are SciPy's `t.ppf`.
    #[test]
    fn the_interval_is_welchs() {
        let of = |square| Variance { square, freedom: 9.0 };
        for (a, b, risk, quantile) in
            [(0.5, 0.5, 0.05, 2.100_922), (1.0, 0.0, 0.05, 2.262_157), (1.0, 0.0, 0.001, 4.780_913)]
        {
            assert!((half_width(of(a), of(b), risk) - quantile).abs() < 1e-5);
        }
        assert_eq!(half_width(of(0.0), of(0.0), 0.05), 0.0);
    }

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
