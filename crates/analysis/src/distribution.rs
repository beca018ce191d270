//! Many signed lengths of time, in constant memory, and the statistics drawn from them.

use hdrhistogram::Histogram;
use indexmap::IndexMap;
use itertools::Itertools;
use model::Nanos;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Statistic {
    Min,
    P50,
    P90,
    P99,
    P999,
    Max,
    Mean,
}

impl Statistic {
    pub const ALL: &[Self] =
        &[Self::Min, Self::P50, Self::P90, Self::P99, Self::P999, Self::Max, Self::Mean];
}

impl std::fmt::Display for Statistic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Each percentile, in thousandths.
const PERCENTILES: [(Statistic, u64); 4] =
    [(Statistic::P50, 500), (Statistic::P90, 900), (Statistic::P99, 990), (Statistic::P999, 999)];

#[derive(Clone, Debug, Default, Serialize)]
pub struct Distribution {
    pub count: u64,
    /// Empty if there are no samples.
    #[serde(flatten)]
    pub values: IndexMap<Statistic, Nanos>,
    /// Percentiles for which the samples give no 95% upper confidence limit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub too_few: Vec<Statistic>,
    /// Statistics that would be higher, or might be, had every job finished.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lower_bound: Vec<Statistic>,
    /// For plots: values from the least to the greatest, each with the share of samples that reach it.
    #[serde(skip)]
    pub tail: Vec<(Nanos, f64)>,
    #[serde(skip)]
    pub quartiles: [Nanos; 2],
    /// The least sample that is no unfinished job's wait.
    #[serde(skip)]
    pub least_finished: Option<Nanos>,
}

impl Distribution {
    pub fn get(&self, statistic: Statistic) -> Option<Nanos> {
        self.values.get(&statistic).copied()
    }

    /// Marks as a lower bound each statistic that `is_bound` picks.
    pub(crate) fn bounded(mut self, is_bound: impl Fn(Statistic, Nanos) -> bool) -> Self {
        let picked = self.values.iter().filter(|&(&statistic, &value)| is_bound(statistic, value));
        self.lower_bound = picked.map(|(&statistic, _)| statistic).collect();
        self
    }

    /// Marks what could rise if some samples, none shorter than `shortest`, were really longer.
    pub(crate) fn censored_from(self, shortest: Nanos) -> Self {
        self.bounded(|statistic, value| {
            statistic == Statistic::Mean || value + value / 10_000 >= shortest
        })
    }
}

/// Whether even the largest of `count` samples is below the true `quantile` more than one time in twenty.
pub fn too_few(count: u64, quantile: f64) -> bool {
    quantile.powf(count as f64) > 0.05
}

/// A histogram takes a megabyte or more, however few its samples.
const MAX_UNBINNED: usize = 8192;

/// The histograms round to within 0.01%, so the extremes and the sum are kept beside them.
#[derive(Clone, Default)]
pub struct Samples {
    /// Each sample and how often it came, until there are so many that histograms are cheaper.
    unbinned: Vec<(Nanos, u64)>,
    /// The sizes of the negative samples, then the rest. Each is made when first needed.
    halves: [Option<Histogram<u64>>; 2],
    range: Option<(Nanos, Nanos)>,
    sum: i128,
}

fn histogram(half: &mut Option<Histogram<u64>>) -> &mut Histogram<u64> {
    half.get_or_insert_with(|| Histogram::new(4).expect("four digits are within its limit"))
}

impl Samples {
    pub fn add(&mut self, sample: Nanos) {
        self.add_many(sample, 1);
    }

    pub(crate) fn add_many(&mut self, sample: Nanos, times: u64) {
        self.keep(sample, times);
        self.widen(sample, sample);
        self.sum += i128::from(sample.0) * i128::from(times);
    }

    fn keep(&mut self, sample: Nanos, times: u64) {
        if self.halves.iter().any(Option::is_some) {
            return self.bin(sample, times);
        }
        self.unbinned.push((sample, times));
        if self.unbinned.len() > MAX_UNBINNED {
            self.bin_all();
        }
    }

    fn bin(&mut self, sample: Nanos, times: u64) {
        let half = histogram(&mut self.halves[usize::from(sample.0 >= 0)]);
        // Only a size near 2^63, from a damaged file, is beyond the histogram.
        half.record_n(sample.0.unsigned_abs().min(1 << 61), times)
            .expect("the histogram grows to fit");
    }

    fn bin_all(&mut self) {
        std::mem::take(&mut self.unbinned)
            .into_iter()
            .for_each(|(sample, times)| self.bin(sample, times));
    }

    fn widen(&mut self, low: Nanos, high: Nanos) {
        self.range =
            Some(self.range.map_or((low, high), |(min, max)| (min.min(low), max.max(high))));
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (own, theirs) in self.halves.iter_mut().zip(&other.halves) {
            theirs
                .iter()
                .for_each(|theirs| histogram(own).add(theirs).expect("the histogram grows to fit"));
        }
        if other.halves.iter().any(Option::is_some) {
            self.bin_all();
        }
        other.unbinned.iter().for_each(|&(sample, times)| self.keep(sample, times));
        other.range.inspect(|&(low, high)| self.widen(low, high));
        self.sum += other.sum;
    }

    pub(crate) fn min(&self) -> Option<Nanos> {
        self.range.map(|(min, _)| min)
    }

    pub(crate) fn max(&self) -> Option<Nanos> {
        self.range.map(|(_, max)| max)
    }

    /// Each value that was seen, from the least up, and the count of samples up to and with it.
    fn ascending(&self, (min, max): (Nanos, Nanos)) -> Vec<(Nanos, u64)> {
        let values = |half: usize, sign: i64| {
            self.halves[half].iter().flat_map(move |half| {
                let value =
                    move |size| Nanos(sign * half.median_equivalent(size) as i64).clamp(min, max);
                half.iter_recorded()
                    .map(move |step| (value(step.value_iterated_to()), step.count_at_value()))
            })
        };
        let (negatives, mut count) = (values(0, -1).collect::<Vec<_>>(), 0);
        let few = self.unbinned.iter().copied().sorted_unstable();
        let few = few.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) });
        let counted =
            negatives.into_iter().rev().chain(values(1, 1)).chain(few).map(|(value, times)| {
                count += times;
                (value, count)
            });
        counted.collect()
    }

    /// Each value that was seen, and how often.
    fn counted(&self) -> impl Iterator<Item = (Nanos, u64)> {
        let mut below = 0;
        let ascending = self.range.map(|range| self.ascending(range)).unwrap_or_default();
        ascending
            .into_iter()
            .map(move |(value, with)| (value, with - std::mem::replace(&mut below, with)))
    }

    pub(crate) fn count_above(&self, limit: Nanos) -> u64 {
        self.counted().filter(|&(value, _)| value > limit).map(|(_, times)| times).sum()
    }

    /// Makes each sample at least `floor`.
    pub(crate) fn raise_to(&mut self, floor: Nanos) {
        if self.min().is_some_and(|min| min < floor) {
            let before = std::mem::take(self);
            before.counted().for_each(|(value, times)| self.add_many(value.max(floor), times));
        }
    }

    /// These with the waits of jobs that never finished, which make lower bounds. `None` if there are neither.
    pub(crate) fn with_unfinished(&self, waits: &[&Self]) -> Option<Distribution> {
        let Some(shortest_wait) = waits.iter().filter_map(|waits| waits.min()).min() else {
            return self.if_any();
        };
        let mut all = self.clone();
        waits.iter().for_each(|waits| all.merge(waits));
        let all = Distribution { least_finished: self.min(), ..all.distribution() };
        Some(all.censored_from(shortest_wait))
    }

    /// Percentiles are by nearest rank.
    pub(crate) fn distribution(&self) -> Distribution {
        let Some((min, max)) = self.range else { return Distribution::default() };
        let ascending = self.ascending((min, max));
        let count = ascending.last().map_or(0, |&(_, count)| count);
        let at = |thousandths: u64| match (count * thousandths).div_ceil(1000) {
            1 => min,
            rank if rank == count => max,
            rank => ascending[ascending.partition_point(|&(_, count)| count < rank)].0,
        };
        let percentile =
            |&(statistic, thousandths): &(Statistic, u64)| (statistic, at(thousandths));
        let ends = [
            (Statistic::Max, max),
            (Statistic::Mean, Nanos((self.sum / i128::from(count)) as i64)),
        ];
        let unsure =
            PERCENTILES.iter().filter(|(_, thousandths)| too_few(count, *thousandths as f64 / 1e3));
        Distribution {
            count,
            values: [(Statistic::Min, min)]
                .into_iter()
                .chain(PERCENTILES.iter().map(percentile))
                .chain(ends)
                .collect(),
            too_few: unsure.map(|&(statistic, _)| statistic).collect(),
            lower_bound: Vec::new(),
            tail: tail(&ascending, (min, max)),
            quartiles: [at(250), at(750)],
            least_finished: Some(min),
        }
    }

    /// `None` if there are no samples.
    pub fn if_any(&self) -> Option<Distribution> {
        self.range.map(|_| self.distribution())
    }
}

/// Keeps the steps that show on log axes, and the last.
fn tail(ascending: &[(Nanos, u64)], (min, max): (Nanos, Nanos)) -> Vec<(Nanos, f64)> {
    let (mut tail, mut below, count) =
        (vec![(min, 1.0)], 0, ascending.last().map_or(0, |&(_, count)| count));
    for &(value, with) in ascending {
        let ((last_value, last_share), share) =
            (tail[tail.len() - 1], (count - below) as f64 / count as f64);
        if with == count {
            tail.push((max, share));
        } else if share < 0.93 * last_share || value - last_value > Nanos(last_value.0.abs() / 20) {
            tail.push((value, share));
        }
        below = with;
    }
    tail
}

#[cfg(test)]
mod tests {
    use Statistic::*;

    use super::*;

    fn samples(values: impl IntoIterator<Item = i64>) -> Samples {
        let mut samples = Samples::default();
        values.into_iter().for_each(|value| samples.add(Nanos(value)));
        samples
    }

    #[test]
    fn percentiles_are_within_a_ten_thousandth_of_the_sorted_samples() {
        for offset in [0, 400_000_000_000, 3_599_000_000_000] {
            let mut values: Vec<i64> =
                (1..=20_000i64).map(|i| i * i * 9_001 % 3_600_000_000_007 - offset).collect();
            let mut pooled = samples(values[..7].iter().copied());
            pooled.merge(&samples(values[7..].iter().copied()));
            let found = pooled.distribution();
            values.sort();
            for (statistic, index) in [(P50, 9_999), (P90, 17_999), (P99, 19_799), (P999, 19_979)] {
                let (found, exact) = (found.get(statistic).unwrap().0, values[index]);
                assert!(
                    (found - exact).abs() <= exact.abs() / 10_000,
                    "{statistic:?}: {found} for {exact}"
                );
            }
            assert_eq!(
                (found.get(Min), found.get(Max)),
                (Some(Nanos(values[0])), Some(Nanos(values[19_999])))
            );
            assert_eq!(found.get(Mean), Some(Nanos(values.iter().sum::<i64>() / 20_000)));
        }
    }

    #[test]
    fn the_tail_is_short_and_ends_on_the_worst_sample() {
        let found = samples((1..100_000).chain([7_777_777])).distribution();
        assert_eq!(
            (found.tail[0], found.tail.last()),
            ((Nanos(1), 1.0), Some(&(Nanos(7_777_777), 1e-5)))
        );
        assert!(found.tail.len() < 400 && found.tail.is_sorted_by(|a, b| a.0 <= b.0 && a.1 >= b.1));
        let (value, share) = found.tail[found.tail.partition_point(|&(_, share)| share > 0.5)];
        assert!(
            (value.0 as f64 / 1e5 + share - 1.0).abs() < 1e-3
                && found.quartiles[0].0.abs_diff(25_000) < 3
        );
    }

    #[test]
    fn a_percentile_with_too_few_samples_is_marked() {
        assert_eq!(samples(0..4).distribution().too_few, [P50, P90, P99, P999]);
        assert_eq!(samples(0..298).distribution().too_few, [P99, P999]);
        assert_eq!(samples(0..299).distribution().too_few, [P999]);
        assert_eq!(samples(0..2_995).distribution().too_few, []);
    }

    #[test]
    fn no_samples_give_a_count_and_nothing_else() {
        assert_eq!(serde_json::to_string(&samples([]).distribution()).unwrap(), r#"{"count":0}"#);
    }

    #[test]
    fn few_and_many_samples_merge_either_way_round() {
        let of = |range: std::ops::Range<i64>| {
            let mut samples = Samples::default();
            range.for_each(|sample| samples.add(Nanos(sample)));
            samples
        };
        for cut in [-4990, 0, 10_000, 14_990] {
            for (mut whole, part) in
                [(of(-5000..cut), of(cut..15_000)), (of(cut..15_000), of(-5000..cut))]
            {
                whole.merge(&part);
                let found = whole.distribution();
                assert_eq!((found.count, found.quartiles), (20_000, [Nanos(-1), Nanos(9999)]));
            }
        }
    }
}
