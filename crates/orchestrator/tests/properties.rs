//! Sweeps of many shapes.

use itertools::Itertools;
use jostle_orchestrator::{Plan, PointPlan, Source};
use model::run::Shard;
use proptest::collection::btree_set;
use proptest::prelude::*;
use proptest::sample::{Index, subsequence};

const KEYS: &[&str] = &["seed", "repeat", "a.count", "a.jobs", "b.iterations", "b.env.X"];
const TASKS: &str = "task = [{ name = 'a', kind = 'spin', iterations = 1, jobs = 9, victim = true }, { name = 'b', kind = 'spin' }]";

type Axes = Vec<(&'static str, Vec<u64>)>;

fn axes() -> impl Strategy<Value = Axes> {
    let values = || btree_set(1..5u64, 1..4).prop_map(Vec::from_iter).prop_shuffle();
    let keys = subsequence(KEYS, 0..5).prop_shuffle();
    keys.prop_flat_map(move |keys| keys.into_iter().map(|key| (Just(key), values())).collect_vec())
}

fn plan(axes: &Axes, overrides: &[String]) -> Plan {
    let sweep = axes.iter().map(|(key, values)| format!("{key} = {values:?}")).join("\n");
    Plan::new(&Source::from_text("f", &format!("{TASKS}\n[sweep]\n{sweep}")), overrides).unwrap()
}

/// The options that set point `number`, which counts in digits of which the last key's is the lowest.
fn options(axes: &Axes, mut number: usize) -> Vec<String> {
    let option = |(key, values): &(&str, Vec<u64>)| {
        let digit = number % values.len();
        number /= values.len();
        format!("{key}={}", values[digit])
    };
    axes.iter().rev().map(option).collect()
}

proptest! {
    #[test]
    fn each_point_is_the_file_with_its_values_set(axes in axes(), pick: Index) {
        let whole = plan(&axes, &[]);
        prop_assert_eq!(whole.points.len(), axes.iter().map(|(_, values)| values.len()).product::<usize>());
        let number = pick.index(whole.points.len());
        for swept in [&Vec::new(), &axes] {
            prop_assert_eq!(&plan(swept, &options(&axes, number)).points, &whole.points[number..=number]);
        }
    }

    #[test]
    fn the_shards_have_each_trial_once_between_them(axes in axes(), count in 1..7usize) {
        let whole = plan(&axes, &[]);
        let trials = |plan: &Plan| plan.trials().map(|trial| (trial.repeat, trial.point, trial.solo)).collect_vec();
        let shards = (0..count).map(|index| whole.clone().shard(format!("{index}/{count}").parse::<Shard>().unwrap()));
        prop_assert_eq!(shards.flat_map(|shard| trials(&shard)).sorted().collect_vec(), trials(&whole));
        let with_solo = |point: &PointPlan| 2 * point.repeat as usize;
        prop_assert_eq!(trials(&whole).len(), whole.points.iter().map(with_solo).sum::<usize>());
    }
}
