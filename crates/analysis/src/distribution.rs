//! Many signed lengths of time, in constant memory, and the statistics drawn from them.

use hdrhistogram::Histogram;
use indexmap::IndexMap;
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

/// The histograms round to within 0.01%, so the extremes and the sum are kept beside them.
#[derive(Clone, Default)]
pub(crate) struct Samples {
    /// The sizes of the negative samples, then the rest. Each is made when first needed.
    halves: [Option<Histogram<u64>>; 2],
    range: Option<(Nanos, Nanos)>,
    sum: i128,
}

fn histogram(half: &mut Option<Histogram<u64>>) -> &mut Histogram<u64> {
    half.get_or_insert_with(|| Histogram::new(4).expect("four digits are within its limit"))
}

impl Samples {
    pub(crate) fn add(&mut self, sample: Nanos) {
        self.add_many(sample, 1);
    }

    pub(crate) fn add_many(&mut self, sample: Nanos, times: u64) {
        let half = histogram(&mut self.halves[usize::from(sample.0 >= 0)]);
        // Only a size near 2^63, from a damaged file, is beyond the histogram.
        half.record_n(sample.0.unsigned_abs().min(1 << 61), times)
            .expect("the histogram grows to fit");
        self.widen(sample, sample);
        self.sum += i128::from(sample.0) * i128::from(times);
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
        other.range.inspect(|&(low, high)| self.widen(low, high));
        self.sum += other.sum;
    }

    pub(crate) fn min(&self) -> Option<Nanos> {
        self.range.map(|(min, _)| min)
    }

    pub(crate) fn max(&self) -> Option<Nanos> {
        self.range.map(|(_, max)| max)
    }

    fn counts(&self) -> [u64; 2] {
        self.halves.each_ref().map(|half| half.as_ref().map_or(0, Histogram::len))
    }

    /// The `rank`th smallest, counting from 1.
    fn at_rank(&self, rank: u64) -> i64 {
        let [negatives, _] = self.counts();
        let (half, rank, sign) = if rank <= negatives {
            (0, negatives + 1 - rank, -1)
        } else {
            (1, rank - negatives, 1)
        };
        let half = self.halves[half].as_ref().expect("the rank is within the count");
        sign * half
            .median_equivalent(half.value_at_quantile((rank as f64 - 0.5) / half.len() as f64))
            as i64
    }

    /// Percentiles are by nearest rank.
    pub(crate) fn distribution(&self) -> Distribution {
        let Some((min, max)) = self.range else { return Distribution::default() };
        let count: u64 = self.counts().iter().sum();
        let percentile = |&(statistic, thousandths): &(Statistic, u64)| match (count * thousandths)
            .div_ceil(1000)
        {
            1 => (statistic, min),
            rank if rank == count => (statistic, max),
            rank => (statistic, Nanos(self.at_rank(rank)).clamp(min, max)),
        };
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
        }
    }

    /// `None` if there are no samples.
    pub(crate) fn if_any(&self) -> Option<Distribution> {
        self.range.map(|_| self.distribution())
    }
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
}
