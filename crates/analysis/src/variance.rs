//! How uncertain a metric's value is.
//!
//! Jobs that are close in time are correlated, so nothing here counts jobs. Each trial is cut into
//! sections, and a metric is as uncertain as its sections, or its repeats, differ.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::Statistic;

pub(crate) const SECTIONS: usize = 10;
const FEWEST_SECTIONS: usize = 5;

/// Identifies a metric: its name and, for a distribution, its statistic.
pub(crate) type MetricId = (&'static str, Option<Statistic>);

/// The square of a standard error, and its degrees of freedom.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Variance {
    pub(crate) square: f64,
    freedom: f64,
}

impl Variance {
    /// The variance of `value`, from the same metric in each section and in each repeat.
    pub(crate) fn of(value: f64, sections: &[f64], repeats: &[f64]) -> Option<Self> {
        // Deviations are from `value` and not from the parts' mean, so biased parts widen the interval.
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
pub(crate) fn half_width(a: Variance, b: Variance, risk: f64) -> f64 {
    let sum = a.square + b.square;
    let freedom = sum.powi(2) / (a.square.powi(2) / a.freedom + b.square.powi(2) / b.freedom);
    // With no variance at all there are no degrees of freedom, and no width.
    StudentsT::new(0.0, 1.0, freedom).map_or(0.0, |t| t.inverse_cdf(1.0 - risk / 2.0) * sum.sqrt())
}

#[cfg(test)]
mod tests {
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
}
