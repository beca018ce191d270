//! The contenders that a search chooses from, and the steps from one choice to the next.

use itertools::Itertools;
use model::worst::TaskTable;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use serde_json::{Value, json};

/// Where the victim runs, as far as that decides who can be its neighbour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum VictimPlacement {
    /// With the core that it is pinned to.
    Cpu(Option<usize>),
    OwnSms,
    OwnContext,
    /// Other kernels' blocks run on its SMs.
    SharedSms,
}

/// Contenders that press on one resource. A key whose value is a list has a choice, the first by default.
struct Family {
    resource: &'static str,
    keys: TaskTable,
}

/// A family's number, and a value for each of its keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Contender(usize, Vec<usize>);

/// Contenders that run together, in order.
pub(super) type Mix = Vec<Contender>;

pub(super) struct Space {
    families: Vec<Family>,
    placement: VictimPlacement,
    /// The most contenders in a mix.
    pub(super) most: usize,
}

fn cpu_families(core: Option<usize>, cores: usize) -> Vec<(&'static str, Value)> {
    let counts = |most: usize| {
        [most, most / 2, 1].map(|count| count.max(1)).into_iter().dedup().collect_vec()
    };
    let memory = |sizes: [&str; 3], patterns: [&str; 2]| {
        json!({ "kind": "memory", "device": "cpu", "size": sizes, "pattern": patterns, "op": ["write", "copy", "read"],
            "count": counts((cores - 1).min(8)), "process": "contenders" })
    };
    let spinners = match core {
        Some(core) => json!({ "kind": "spin", "device": "cpu", "cpu": core, "count": [1, 2] }),
        None => {
            json!({ "kind": "spin", "device": "cpu", "count": counts(cores.min(64)), "process": "contenders" })
        }
    };
    vec![
        ("CPU memory", memory(["64MiB", "128MiB", "32MiB"], ["sequential", "random"])),
        ("CPU caches", memory(["4MiB", "16MiB", "1MiB"], ["random", "sequential"])),
        ("CPU time", spinners),
    ]
}

/// Kernels run to the end, since a victim that is stalled gets through in the gap between two. Those
/// that reach across partitions come first, in case the budget does not last.
fn gpu_families(placement: VictimPlacement) -> Vec<(&'static str, Value)> {
    let compute =
        |unit| json!({ "kind": "compute", "unit": unit, "ilp": [4, 8, 2, 1], "endless": true });
    let memory = |keys: Value| {
        let mut all = json!({ "kind": "memory", "item": [16, 4, 8], "endless": true });
        keys.as_object().into_iter().flatten().for_each(|(key, value)| all[key] = value.clone());
        all
    };
    let copy = |direction| json!({ "kind": "copy", "direction": direction, "size": ["64MiB", "512MiB", "4MiB", "64KiB"], "pinned": [true, false] });
    let mut all = vec![
        (
            "one L2 line",
            memory(
                json!({ "pattern": "hotspot", "op": ["write", "copy", "read", "add", "cas"], "size": "1MiB",
            "hot": ["128B", "32B", "16B", "64B", "512B", "4KiB"], "item": [4, 8, 16], "tile": [1, 2, 8, 32] }),
            ),
        ),
        (
            "DRAM",
            memory(
                json!({ "pattern": ["sequential", "random"], "op": ["copy", "write", "read"], "size": "8xL2", "tile": [32, 2, 1] }),
            ),
        ),
        (
            "bus, from kernels",
            memory(
                json!({ "location": "pinned", "pattern": ["sequential", "random"], "op": ["read", "write"], "size": "16MiB", "tile": [32, 1] }),
            ),
        ),
        ("copy engines, to", copy("to")),
        ("copy engines, from", copy("from")),
        (
            "L1",
            memory(
                json!({ "pattern": "random", "l1": true, "size": ["0.1xL2", "64KiB"], "tile": [32, 1] }),
            ),
        ),
        (
            "L2",
            memory(
                json!({ "pattern": "random", "op": ["write", "read", "copy", "add"], "size": ["0.25xL2", "1xL2", "1MiB"], "tile": [1, 2, 32] }),
            ),
        ),
        ("issue slots", compute("fp32")),
        ("FP64 pipeline", compute("fp64")),
        ("integer pipeline", compute("int")),
        ("special functions", compute("sfu")),
        ("tensor cores", compute("tensor")),
        ("shared memory", compute("shared")),
        ("launch path", json!({ "kind": "spin", "iterations": 1, "launch": ["direct", "graph"] })),
    ];
    if placement == VictimPlacement::OwnContext {
        all.push((
            "context switch",
            json!({ "kind": "compute", "shared": ["100%", "40%"], "endless": true }),
        ));
    }
    all
}

/// A share of the room that its blocks take, which `Space::tasks` turns into a geometry.
const LOAD: &str = "load";

fn choices(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

impl Space {
    pub(super) fn new(placement: VictimPlacement, cores: usize, most: usize) -> Self {
        let all = match placement {
            VictimPlacement::Cpu(core) => cpu_families(core, cores),
            _ => gpu_families(placement)
                .into_iter()
                .chain(cpu_families(None, cores).into_iter().take(1))
                .collect(),
        };
        let family = |(resource, keys): (_, Value)| {
            let mut keys: TaskTable = serde_json::from_value(keys).expect("each is a table");
            if keys.contains_key("endless") {
                keys.insert(LOAD.into(), json!([1.0, 0.5, 0.25]));
            }
            Family { resource, keys }
        };
        Self { families: all.into_iter().map(family).collect(), placement, most }
    }

    /// Each family's default.
    pub(super) fn profile(&self) -> Vec<Mix> {
        let default = |(number, family): (usize, &Family)| {
            vec![Contender(number, vec![0; family.keys.len()])]
        };
        self.families.iter().enumerate().map(default).collect()
    }

    /// Each family's default, with each other value of one key in turn.
    #[cfg(test)]
    pub(super) fn each_choice(&self) -> Vec<Mix> {
        let mut all = Vec::new();
        for (number, family) in self.families.iter().enumerate() {
            for (key, value) in family.keys.values().enumerate() {
                all.extend((0..choices(value).len()).map(|pick| {
                    let mut picks = vec![0; family.keys.len()];
                    picks[key] = pick;
                    vec![Contender(number, picks)]
                }));
            }
        }
        all
    }

    pub(super) fn resource(&self, mix: &Mix) -> String {
        mix.iter().map(|Contender(family, _)| self.families[*family].resource).join(" + ")
    }

    /// The keys of its tasks. Their kernels never end, so the room is divided for all to be resident.
    /// On the victim's SMs they have 512 threads at most, and so half the registers: one that took all
    /// the room would keep out any victim.
    pub(super) fn tasks(&self, mix: &Mix) -> Vec<TaskTable> {
        let kernels = mix.iter().filter(|own| self.families[own.0].keys.contains_key(LOAD)).count();
        let task = |Contender(family, picks): &Contender| {
            let picked = self.families[*family].keys.iter().zip(picks);
            let mut keys: TaskTable = picked
                .map(|((key, value), &pick)| (key.clone(), choices(value)[pick].clone()))
                .collect();
            if let Some(load) = keys.shift_remove(LOAD).and_then(|load| load.as_f64()) {
                let share = (1000.0 * load / kernels as f64).floor() / 1000.0;
                // Small blocks make an SM set aside enough shared memory for a victim's small blocks.
                let (blocks, threads) = match self.placement {
                    VictimPlacement::SharedSms => {
                        (format!("{}x", (8.0 * share).floor().max(1.0)), 64)
                    }
                    VictimPlacement::OwnContext => (format!("{load} waves"), 256),
                    _ => (format!("{share} waves"), 256),
                };
                keys.extend([("blocks".into(), blocks.into()), ("threads".into(), threads.into())]);
            }
            keys
        };
        mix.iter().map(task).collect()
    }

    /// One step from `mix`: another value for a key, or a contender more or fewer. `strong` are to draw from.
    pub(super) fn step(&self, mix: &Mix, strong: &[&Mix], random: &mut impl Rng) -> Mix {
        let (mut mix, place) = (mix.clone(), random.random_range(0..mix.len()));
        match random.random_range(0..10) {
            0 if mix.len() > 1 => drop(mix.remove(place)),
            1 | 2 if self.most > 1 => {
                if mix.len() >= self.most {
                    mix.remove(place);
                }
                mix.extend(strong.choose(random).and_then(|other| other.choose(random)).cloned());
            }
            _ => {
                let Contender(family, picks) = &mut mix[place];
                let counts = self.families[*family].keys.values().map(|value| choices(value).len());
                if let Some(&(key, count)) =
                    counts.enumerate().filter(|&(_, count)| count > 1).collect_vec().choose(random)
                {
                    picks[key] = (picks[key] + random.random_range(1..count)) % count;
                }
            }
        }
        mix.sort();
        mix
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn no_mix_has_over_512_threads_on_a_shared_sm_or_has_too_many_contenders() {
        let space = Space::new(VictimPlacement::SharedSms, 16, 3);
        let (profile, mut random) = (space.profile(), rand_chacha::ChaCha8Rng::seed_from_u64(0));
        let (mut mix, mut largest) = (profile[0].clone(), 0);
        for _ in 0..2000 {
            mix = space.step(&mix, &profile.iter().collect_vec(), &mut random);
            let per_sm = |keys: &TaskTable| {
                keys.get("blocks")?.as_str()?.strip_suffix('x')?.parse::<u32>().ok()
            };
            assert!(
                space.tasks(&mix).iter().filter_map(per_sm).sum::<u32>() * 64 <= 512,
                "{mix:?}"
            );
            largest = largest.max(mix.len());
        }
        assert_eq!(largest, 3);
    }
}
