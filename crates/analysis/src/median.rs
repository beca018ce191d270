//! The median of a kernel's timings, and how far it can be trusted.

use model::Nanos;
use model::bench::Times;

/// All of this many independent batches have their medians on one side of the true one in 1 case of
/// 128. The interval claims 95%: the rest allows for batches that are not quite independent, and
/// for stopping as soon as it looks tight.
const BATCHES: usize = 8;

/// The median, by nearest rank.
pub fn of<T: Ord + Copy>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(middle).1)
}

/// The median's 95% confidence interval: the range of the medians of consecutive batches. Samples
/// that are close in time are alike, so they count for less than independent ones.
pub fn interval(times: &[Nanos]) -> Option<(Nanos, Nanos)> {
    let edge = |batch: usize| batch * times.len() / BATCHES;
    let (mut low, mut high) = (Nanos(i64::MAX), Nanos(i64::MIN));
    for batch in (0..BATCHES).map(|batch| &times[edge(batch)..edge(batch + 1)]) {
        // A batch of an even size has two middles, and both count.
        low = low.min(of(batch.iter().copied())?);
        high = high.max(of(batch.iter().copied().map(std::cmp::Reverse))?.0);
    }
    Some((low, high))
}

/// The mean and the standard deviation, in nanoseconds. One sample has no deviation.
pub fn mean_and_deviation(times: &[Nanos]) -> (f64, Option<f64>) {
    let (values, count) = (|| times.iter().map(|time| time.0 as f64), times.len() as f64);
    let mean = values().sum::<f64>() / count;
    let squares: f64 = values().map(|value| (value - mean).powi(2)).sum();
    (mean, (count > 1.0).then(|| (squares / (count - 1.0)).sqrt()))
}

/// The statistics of `times`, which must not be empty.
pub fn summarise(times: &[Nanos]) -> Times {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    let at = |percent: usize| sorted[(sorted.len() * percent).div_ceil(100) - 1];
    let ((p50_low, p50_high), (mean, deviation)) =
        (interval(times).unzip(), mean_and_deviation(times));
    Times {
        p50: at(50),
        p50_low,
        p50_high,
        min: sorted[0],
        mean: Nanos(mean.round() as i64),
        stdev: deviation.map(|deviation| Nanos(deviation.round() as i64)),
        p99: at(99),
        p99_too_few: crate::too_few(times.len() as u64, 0.99),
        max: at(100),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_of_known_samples_are_right() {
        let times: Vec<_> = (1..=400).rev().map(Nanos).collect();
        let found = summarise(&times);
        assert_eq!(
            [found.min, found.p50, found.p99, found.max].map(|time| time.0),
            [1, 200, 396, 400]
        );
        assert_eq!((found.p50_low, found.p50_high), (Some(Nanos(25)), Some(Nanos(376))));
        assert_eq!(
            (found.mean, found.stdev, found.p99_too_few),
            (Nanos(201), Some(Nanos(116)), false)
        );

        let few = summarise(&times[..7]);
        assert_eq!((few.p50, few.p50_low, few.p99_too_few), (Nanos(397), None, true));
        assert_eq!(summarise(&times[..1]).stdev, None);
    }
}
