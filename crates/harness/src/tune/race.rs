//! Finding the fastest of many candidates with few samples of the rest, and ranking them.

use analysis::median;
use anyhow::Result;
use itertools::Itertools;
use model::Nanos;
use model::bench::{SampleRow, Times};

use crate::Settings;
use crate::series::Series;

/// The timeout ends a race only once those still in it have this many samples.
const FEWEST_ROUNDS: usize = 16;

/// Where a candidate's median could lie. With too few samples for an interval, that is their range
/// and `slack` either side.
fn bounds(series: &Series, slack: f64) -> (f64, f64) {
    let times = series.times();
    median::interval(times).map(|(low, high)| (low.0 as f64, high.0 as f64)).unwrap_or_else(|| {
        let (min, max) = times.iter().minmax().into_option().expect("it has been sampled");
        (min.0 as f64 / (1.0 + slack), max.0 as f64 * (1.0 + slack))
    })
}

/// Samples the `live` candidates in turn, twice as often each round, and after each round drops
/// those that are clearly slower than the best.
pub(super) fn race(
    candidates: &mut [Series],
    live: &mut Vec<usize>,
    settings: &Settings,
    resolution: Nanos,
    mut sample: impl FnMut(usize) -> Result<SampleRow>,
) -> Result<()> {
    let is_done = |series: &Series| series.converged || series.spent >= settings.timeout;
    let out_of_time = |candidates: &[Series], rounds| {
        rounds >= FEWEST_ROUNDS
            && candidates.iter().map(|series| series.spent.0).sum::<i64>() >= settings.timeout.0
    };
    let (mut rounds, mut goal) = (0, 1);
    while !out_of_time(candidates, rounds)
        && !live.iter().all(|&candidate| is_done(&candidates[candidate]))
    {
        goal *= 2;
        while rounds < goal && !out_of_time(candidates, rounds) {
            for &candidate in live.iter() {
                if !is_done(&candidates[candidate]) {
                    candidates[candidate].take(|| sample(candidate))?;
                }
            }
            rounds += 1;
        }

        // How far samples of one candidate usually lie apart, which a few of its own cannot tell.
        let spreads = live
            .iter()
            .map(|&candidate| bounds(&candidates[candidate], 0.0))
            .map(|(low, high)| high / low.max(1.0) - 1.0);
        let spreads = spreads.sorted_by(f64::total_cmp).collect_vec();
        let slack = 2.0 * spreads[spreads.len() * 3 / 4];
        let best = live
            .iter()
            .map(|&candidate| bounds(&candidates[candidate], slack).1)
            .fold(f64::INFINITY, f64::min);
        live.retain(|&candidate| {
            bounds(&candidates[candidate], slack).0 <= best + resolution.0 as f64
        });

        for &candidate in live.iter() {
            let progress = candidates[candidate].progress(resolution);
            candidates[candidate].converged = progress.times.len() >= settings.min_samples
                && settings.criterion.is_met_in_race(&progress);
        }
    }
    Ok(())
}

/// Ranks times that are in order. Each shares the rank of the first one whose interval meets its own.
pub(super) fn ranks(sorted: &[Times]) -> Vec<usize> {
    let mut leader = 0;
    let rank = |(place, times): (usize, &Times)| {
        if times.p50_low.unwrap_or(times.min)
            > sorted[leader].p50_high.unwrap_or(sorted[leader].max)
        {
            leader = place;
        }
        leader + 1
    };
    sorted.iter().enumerate().map(rank).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// Made-up timings: candidate `n` is `n`% slower than the first, and one sample in 20 is preempted.
    #[test]
    fn the_best_survives_noise_and_the_rest_cost_few_samples() {
        let mut random = ChaCha8Rng::seed_from_u64(3);
        for noise in [0.002, 0.02] {
            let (mut found, mut taken) = (0, 0);
            for _ in 0..100 {
                let mut candidates: Vec<Series> = (0..100).map(|_| Series::default()).collect();
                let sample = |candidate: usize| {
                    taken += 1;
                    let time =
                        1e5 * (1.0 + candidate as f64 / 100.0 + random.random_range(-noise..noise));
                    let preempted = if random.random_ratio(1, 20) { 2e6 } else { 0.0 };
                    Ok(SampleRow {
                        time_ns: Nanos((time + preempted) as i64),
                        ..SampleRow::default()
                    })
                };
                let (mut live, settings) = (
                    (0..100).collect_vec(),
                    Settings { timeout: Nanos::secs(3600), ..Settings::default() },
                );
                race(&mut candidates, &mut live, &settings, Nanos(32), sample).unwrap();
                found += usize::from(live[0] == 0);
                assert!(live.iter().all(|&candidate| candidate < 5));
            }
            assert!(found >= 98 && taken < 100 * 100 * 20, "{found} found in {taken} samples");
        }
    }

    #[test]
    fn geometries_that_cannot_be_told_apart_share_a_rank() {
        let around = |middle: i64| {
            median::summarise(
                &[-2, 2].repeat(4).iter().map(|off| Nanos(middle + off)).collect_vec(),
            )
        };
        assert_eq!(ranks(&[100, 101, 104, 105, 106, 120].map(around)), [1, 1, 1, 4, 4, 6]);
    }
}
