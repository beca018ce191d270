//! What each candidate has scored, and which to build on.

use indexmap::IndexMap;
use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;

use super::space::{Mix, Space};

/// What a candidate must add for each further contender, and for not being proven, to rank above another.
const MARGIN: f64 = 1.03;
/// The trials that prove one.
const CONFIRMATIONS: usize = 3;
/// Each place in the ranking is built on this much less often than the one above.
const DECAY: f64 = 0.6;
const PARENTS: usize = 8;
/// Steps in a row that find nothing new, after which the space is taken to be exhausted.
const PATIENCE: usize = 2000;

/// The empty mix stands for the file's own contenders.
#[derive(Default)]
pub(super) struct Ranking(IndexMap<Mix, Entry>);

#[derive(Default)]
struct Entry {
    /// The least that it has measured, so that no lucky trial stands; and that attempt's number.
    least: Option<(f64, usize)>,
    trials: usize,
}

impl Ranking {
    /// One that fails, now or later, is out.
    pub(super) fn note(&mut self, mix: &Mix, measured: Option<(f64, usize)>) {
        let entry = self.0.entry(mix.clone()).or_default();
        entry.least = match entry.trials {
            0 => measured,
            _ => entry.least.zip(measured).map(|(old, new)| if new.0 < old.0 { new } else { old }),
        };
        entry.trials += 1;
    }

    /// The worst first, each with its attempt's number and its trials.
    fn ranked(&self) -> impl Iterator<Item = (&Mix, usize, usize)> {
        let scored = self.0.iter().filter_map(|(mix, entry)| {
            let (slowdown, attempt) = entry.least?;
            Some((
                slowdown
                    / MARGIN
                        .powi(mix.len().max(1) as i32 + i32::from(entry.trials < CONFIRMATIONS)),
                (mix, attempt, entry.trials),
            ))
        });
        scored.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, own)| own)
    }

    pub(super) fn unconfirmed_leader(&self) -> Option<Mix> {
        self.ranked()
            .next()
            .filter(|&(.., trials)| trials < CONFIRMATIONS)
            .map(|(mix, ..)| mix.clone())
    }

    /// The attempt of the worst that was measured more than once, if any was.
    pub(super) fn winner(&self) -> Option<usize> {
        self.ranked().find_or_first(|&(.., trials)| trials > 1).map(|(_, attempt, _)| attempt)
    }

    /// Every pair of the three strongest that has not been tried.
    pub(super) fn pairs(&self) -> Vec<Mix> {
        let strongest = self
            .ranked()
            .filter_map(|(mix, ..)| mix.iter().exactly_one().ok())
            .take(3)
            .collect_vec();
        let pairs = strongest
            .into_iter()
            .combinations_with_replacement(2)
            .map(|pair| pair.into_iter().cloned().sorted().collect());
        pairs.filter(|pair: &Mix| !self.0.contains_key(pair)).collect()
    }

    /// One that has not been tried. Only the best of each set of resources is built on, so that
    /// the variations of one do not crowd out the rest.
    pub(super) fn next(&self, space: &Space, random: &mut impl Rng) -> Option<Mix> {
        let all = self.ranked().map(|(mix, ..)| mix).filter(|mix| !mix.is_empty());
        let parents = all.unique_by(|mix| space.resource(mix)).take(PARENTS).collect_vec();
        let places = (0..parents.len()).collect_vec();
        (0..PATIENCE).find_map(|tries| {
            let &place = places.choose_weighted(random, |&place| DECAY.powi(place as i32)).ok()?;
            // Once the nearest are used up, go further.
            let steps = 1 + tries / 20 % 4;
            let mix = (0..steps)
                .fold(parents[place].clone(), |mix, _| space.step(&mix, &parents, random));
            (!self.0.contains_key(&mix)).then_some(mix)
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::super::space::VictimPlacement;
    use super::*;

    /// The harm doubles with each of three values that the profile does not try.
    fn search(seed: u64) -> (Vec<Mix>, f64) {
        let (space, mut ranking) = (Space::new(VictimPlacement::OwnSms, 16, 2), Ranking::default());
        let harm = |mix: &Mix| {
            let of_task = |keys: &model::worst::TaskTable| match keys.get("hot") {
                Some(hot) => {
                    [*hot == "32B", keys["item"] == 8, keys["op"] == "copy"]
                        .iter()
                        .map(|&is| if is { 2.0 } else { 1.0 })
                        .product::<f64>()
                        * 2.0
                }
                None => 1.0,
            };
            space.tasks(mix).iter().map(of_task).fold(1.0, f64::max)
        };
        let (mut tried, mut random) = (space.profile(), ChaCha8Rng::seed_from_u64(seed));
        for attempt in 0..150 {
            if attempt == tried.len() {
                tried.push(ranking.next(&space, &mut random).unwrap());
            }
            ranking.note(&tried[attempt], Some((harm(&tried[attempt]), attempt)));
        }
        let best = harm(ranking.ranked().next().unwrap().0);
        (tried, best)
    }

    #[test]
    fn the_search_climbs_to_a_peak_repeats_nothing_and_follows_its_seed() {
        for seed in 0..20 {
            let (tried, best) = search(seed);
            assert!(best == 16.0 && tried.iter().all_unique(), "{seed}: {best}");
        }
        assert!(search(1).0 == search(1).0 && search(1).0 != search(2).0);
    }

    #[test]
    fn a_lucky_trial_does_not_stand() {
        let (mixes, mut ranking) =
            (Space::new(VictimPlacement::OwnSms, 16, 2).profile(), Ranking::default());
        for (attempt, (mix, slowdown)) in [(0, 9.0), (1, 5.0), (0, 2.0)].into_iter().enumerate() {
            ranking.note(&mixes[mix], Some((slowdown, attempt)));
        }
        assert_eq!(ranking.ranked().map(|(_, attempt, _)| attempt).collect_vec(), [1, 2]);
        assert_eq!(
            (ranking.unconfirmed_leader().as_ref(), ranking.winner()),
            (Some(&mixes[1]), Some(2))
        );
        ranking.note(&mixes[1], Some((4.0, 3)));
        assert_eq!(ranking.winner(), Some(3));
    }
}
