//! When to stop sampling.

use std::collections::HashMap;
use std::fmt::Debug;

use analysis::median;
use model::Nanos;

/// A measurement so far.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// The samples' times, in the order in which they were taken. There is at least one.
    pub times: &'a [Nanos],
    /// The wall time that they took.
    pub spent: Nanos,
    /// The least difference between two of them that means anything.
    pub resolution: Nanos,
}

/// A stopping rule. Its `Debug` form is stored with each measurement.
pub trait Criterion: Debug {
    fn is_met(&self, progress: &Progress) -> bool;

    /// Whether the rule is met in a race, where only the median matters.
    fn is_met_in_race(&self, progress: &Progress) -> bool {
        self.is_met(progress)
    }

    /// The count of samples at which to ask again. Asking after each would cost more than they do.
    fn next_look(&self, samples: usize) -> usize {
        samples + 1 + samples / 16
    }
}

/// The default: stop once the median's 95% confidence interval is tight.
#[derive(Clone, Copy, Debug)]
pub struct Median {
    /// Half the interval, as a share of the median. The resolution is always tight enough.
    pub precision: f64,
}

impl Default for Median {
    fn default() -> Self {
        Self { precision: 0.005 }
    }
}

impl Criterion for Median {
    fn is_met(&self, progress: &Progress) -> bool {
        let has_tail = !analysis::too_few(progress.times.len() as u64, 0.99);
        (has_tail || progress.spent >= Self::FOR_THE_TAIL) && self.is_tight(progress)
    }

    fn is_met_in_race(&self, progress: &Progress) -> bool {
        progress.times.len() >= Self::FOR_A_TIE || self.is_tight(progress)
    }
}

impl Median {
    /// Short work goes on until its p99 can be trusted, if that takes no longer than this.
    const FOR_THE_TAIL: Nanos = Nanos::millis(25);
    /// Geometries that this many samples cannot tell apart are tied.
    const FOR_A_TIE: usize = 256;

    fn is_tight(self, Progress { times, resolution, .. }: &Progress) -> bool {
        median::interval(times).is_some_and(|(low, high)| {
            (high - low).0 as f64 <= 2.0 * (self.precision * low.0 as f64).max(resolution.0 as f64)
        })
    }
}

/// Stop once the relative standard deviation is low, or has stopped changing.
#[derive(Clone, Copy, Debug)]
pub struct Deviation {
    /// The standard deviation to reach, as a share of the mean.
    pub max_noise: f64,
    /// The samples must add up to this first.
    pub min_time: Nanos,
}

impl Default for Deviation {
    fn default() -> Self {
        Self { max_noise: 0.005, min_time: Nanos::millis(500) }
    }
}

impl Criterion for Deviation {
    fn is_met(&self, Progress { times, .. }: &Progress) -> bool {
        const ENOUGH_TO_SETTLE: usize = 128;
        let noise = |times| {
            let (mean, deviation) = median::mean_and_deviation(times);
            deviation.map_or(f64::INFINITY, |deviation| deviation / mean.max(1.0))
        };
        let (whole, first_half) = (noise(times), noise(&times[..times.len().div_ceil(2)]));
        let settled = times.len() >= ENOUGH_TO_SETTLE && (whole - first_half).abs() < 0.05 * whole;
        times.iter().map(|time| time.0).sum::<i64>() >= self.min_time.0
            && (whole < self.max_noise || settled)
    }
}

/// Stop once further samples add no information: the entropy of the readings has levelled off.
#[derive(Clone, Copy, Debug)]
pub struct Entropy {
    /// The slope, in degrees, of the line fitted to the entropy in bits against the count of samples.
    pub max_angle: f64,
    /// How well that line must fit.
    pub min_r2: f64,
}

impl Default for Entropy {
    fn default() -> Self {
        Self { max_angle: 0.048, min_r2: 0.36 }
    }
}

impl Criterion for Entropy {
    fn is_met(&self, Progress { times, .. }: &Progress) -> bool {
        const WINDOW: usize = 300;
        let weight = |count: f64| if count > 0.0 { count * count.log2() } else { 0.0 };
        let (mut counts, mut weights) = (HashMap::new(), 0.0);
        let entropies = times.iter().zip(1..).map(|(time, total)| {
            let count: &mut f64 = counts.entry(time).or_default();
            *count += 1.0;
            weights += weight(*count) - weight(*count - 1.0);
            f64::from(total).log2() - weights / f64::from(total)
        });
        let window: Vec<_> = entropies.skip(times.len().saturating_sub(WINDOW)).collect();

        let count = window.len() as f64;
        let (middle, mean) = ((count - 1.0) / 2.0, window.iter().sum::<f64>() / count);
        let (mut xx, mut xy, mut yy) = (0.0, 0.0, 0.0);
        for (x, y) in window.iter().enumerate().map(|(x, y)| (x as f64 - middle, y - mean)) {
            (xx, xy, yy) = (xx + x * x, xy + x * y, yy + y * y);
        }
        let is_level = window.len() > 1 && yy < 1e-12;
        is_level
            || ((xy / xx).atan().to_degrees() <= self.max_angle
                && xy * xy / (xx * yy) >= self.min_r2)
    }
}

/// Stop at this many samples.
#[derive(Clone, Copy, Debug)]
pub struct Count(pub usize);

impl Criterion for Count {
    fn is_met(&self, progress: &Progress) -> bool {
        progress.times.len() >= self.0
    }

    fn next_look(&self, _samples: usize) -> usize {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use rand_distr::StandardNormal;

    use super::*;

    /// Samples as a measurement does, or gives up.
    fn sample(criterion: &dyn Criterion, mut next: impl FnMut() -> f64) -> Option<Vec<Nanos>> {
        let (mut times, mut look) = (Vec::new(), 10);
        while look < 50_000 {
            times.resize_with(look, || Nanos(next() as i64));
            let spent = Nanos(times.iter().map(|time| time.0).sum());
            if criterion.is_met(&Progress { times: &times, spent, resolution: Nanos(32) }) {
                return Some(times);
            }
            look = criterion.next_look(look);
        }
        None
    }

    /// Made-up timings whose median is known, and whose neighbours are alike by `memory`.
    #[test]
    fn the_default_interval_covers_the_median_as_often_as_it_claims() {
        type Shape = fn(f64) -> f64;
        let shapes: [Shape; 3] =
            [|z| 0.01 * z, |z| 0.01 * (z.exp() - 1.0), |z| if z > 1.0 { 20.0 } else { 0.005 * z }];
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for (shape, number) in shapes.iter().zip(0..) {
            for (median, memory) in [(1e5, 0.0f64), (1e5, 0.8), (1e6, 0.5), (1e7, 0.0)] {
                let mut covers = |_: &u32| {
                    let mut z: f64 = random.sample(StandardNormal);
                    let times = sample(&Median::default(), || {
                        let fresh: f64 = random.sample(StandardNormal);
                        z = memory * z + (1.0 - memory * memory).sqrt() * fresh;
                        median * (1.0 + shape(z))
                    });
                    let (low, high) = median::interval(&times.unwrap()).unwrap();
                    (low.0..=high.0).contains(&(median as i64))
                };
                let covered = (0..400).filter(&mut covers).count();
                assert!(covered >= 380, "{covered} of 400: shape {number}, {median} ns, {memory}");
            }
        }
    }

    #[test]
    fn each_rule_stops_on_steady_timings_where_it_should() {
        let count = |criterion: &dyn Criterion, time| sample(criterion, || time).unwrap().len();
        assert_eq!(count(&Count(77), 1e3), 77);
        assert_eq!(count(&Entropy::default(), 1e3), 10);
        assert_eq!(count(&Median::default(), 1e8), 10);
        assert!((299..330).contains(&count(&Median::default(), 1e4)));
        assert!((500..540).contains(&count(&Deviation::default(), 1e6)));
    }

    #[test]
    fn noise_lengthens_a_measurement_and_a_trend_never_ends_the_default() {
        let mut random = ChaCha8Rng::seed_from_u64(2);
        let mut noisy = || 1e8 + 1e6 * f64::from(random.random_range(0..30));
        assert!(sample(&Deviation::default(), &mut noisy).unwrap().len() >= 128);
        assert!(sample(&Entropy::default(), &mut noisy).unwrap().len() >= 200);
        let mut time = 1e6;
        let slowing = || {
            time += 1e3;
            time
        };
        assert_eq!(sample(&Median::default(), slowing), None);
    }
}
