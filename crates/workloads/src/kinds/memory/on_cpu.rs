//! The same traffic from one CPU thread.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result};
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use super::traffic::{Layout, Memory, Op, Pattern};
use crate::cpu::{self, CpuWork, JobClock};
use crate::setup::Setup;
use crate::timing::generator;
use crate::workload::Workload;

/// What one access touches. Relaxed loads and stores are plain ones that no compiler will drop.
trait Item: Default + 'static {
    fn get(&self) -> u64;
    fn set(&self, value: u64);
    fn add(&self);
    fn swap(&self);
}

macro_rules! atomic_item {
    ($atomic:ty, $word:ty) => {
        impl Item for $atomic {
            fn get(&self) -> u64 {
                self.load(Relaxed).into()
            }
            fn set(&self, value: u64) {
                self.store(value as $word, Relaxed);
            }
            fn add(&self) {
                self.fetch_add(1, Relaxed);
            }
            fn swap(&self) {
                let _ = self.compare_exchange(0, black_box(0), Relaxed, Relaxed);
            }
        }
    };
}
atomic_item!(AtomicU32, u32);
atomic_item!(AtomicU64, u64);

/// Two neighbouring words.
impl Item for [AtomicU64; 2] {
    fn get(&self) -> u64 {
        self[0].get() & self[1].get()
    }
    fn set(&self, value: u64) {
        self.iter().for_each(|word| word.set(value));
    }
    fn add(&self) {
        self.iter().for_each(Item::add);
    }
    fn swap(&self) {
        self.iter().for_each(Item::swap);
    }
}

pub(super) fn build(memory: &Memory, setup: &mut Setup) -> Result<Box<dyn Workload>> {
    let l2 = || {
        testbench::host::l2_bytes()
            .context("Linux does not give this CPU's L2 size: give `size` in bytes")
    };
    let (layout, random) = (memory.layout(l2)?, &mut generator(setup.trial.seed));
    setup.facts.bytes_per_job = Some(memory.bytes_per_job(&layout));
    Ok(match memory.item {
        4 => cpu::workload(
            setup,
            cpu::DEFAULT_THRESHOLD,
            Walker::<AtomicU32>::new(memory, layout, random)?,
        ),
        8 => cpu::workload(
            setup,
            cpu::DEFAULT_THRESHOLD,
            Walker::<AtomicU64>::new(memory, layout, random)?,
        ),
        _ => cpu::workload(
            setup,
            cpu::DEFAULT_THRESHOLD,
            Walker::<[AtomicU64; 2]>::new(memory, layout, random)?,
        ),
    })
}

struct Walker<T> {
    pattern: Pattern,
    op: Op,
    layout: Layout,
    from: Vec<T>,
    /// Empty, except in a copy.
    to: Vec<T>,
    slot: u64,
    key: u64,
}

impl<T: Item> Walker<T> {
    fn new(memory: &Memory, layout: Layout, random: &mut impl Rng) -> Result<Self> {
        let spacing = layout.slot_bytes as usize / size_of::<T>();
        let items = |count: usize| -> Result<Vec<T>> {
            let mut items = Vec::new();
            items.try_reserve_exact(count).with_context(|| {
                format!("there is no room for {} bytes", count * size_of::<T>())
            })?;
            // Written, so that every page is real.
            items.resize_with(count, || black_box(T::default()));
            Ok(items)
        };
        let from = items(layout.slots as usize * spacing)?;
        if memory.pattern == Pattern::Chase {
            let mut order: Vec<u64> = (0..layout.slots).collect();
            order.shuffle(random);
            order
                .iter()
                .zip(order.iter().cycle().skip(1))
                .for_each(|(&slot, &next)| from[slot as usize * spacing].set(next));
        }
        let to = items(if memory.op == Op::Copy { from.len() } else { 0 })?;
        Ok(Self {
            pattern: memory.pattern,
            op: memory.op,
            layout,
            from,
            to,
            slot: 0,
            key: random.random(),
        })
    }

    /// Generic over the access, so that the loop holds no choice of operation.
    fn walk(&mut self, visits: u64, access: impl Fn(&[T], &[T], usize)) {
        let (from, to, slots) = (self.from.as_slice(), self.to.as_slice(), self.layout.slots);
        match self.pattern {
            Pattern::Sequential => {
                let mut left = visits;
                while left > 0 {
                    let end = slots.min(self.slot + left);
                    (self.slot..end).for_each(|slot| access(from, to, slot as usize));
                    (left, self.slot) = (left - (end - self.slot), end % slots);
                }
            }
            Pattern::Chase => {
                let spacing = self.layout.slot_bytes as usize / size_of::<T>();
                self.slot =
                    (0..visits).fold(self.slot, |slot, _| from[slot as usize * spacing].get());
            }
            Pattern::Random | Pattern::Hotspot => {
                for _ in 0..visits {
                    self.key = self.key.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                    access(from, to, ((u128::from(self.key) * u128::from(slots)) >> 64) as usize);
                }
            }
        }
    }

    fn visit(&mut self, visits: u64) {
        match self.op {
            Op::Read => self.walk(visits, |from, _, at| _ = from[at].get()),
            Op::Write => self.walk(visits, |from, _, at| from[at].set(1)),
            Op::Copy => self.walk(visits, |from, to, at| to[at].set(from[at].get())),
            Op::Cas => self.walk(visits, |from, _, at| from[at].swap()),
            Op::Add => self.walk(visits, |from, _, at| from[at].add()),
        }
    }
}

impl<T: Item> CpuWork for Walker<T> {
    fn run(&mut self, clock: &mut JobClock) -> Option<u64> {
        // Well within the gap threshold, even if every access misses the caches.
        let stride = if self.pattern == Pattern::Sequential { 1024 } else { 128 };
        let mut done = 0;
        while done < self.layout.visits {
            clock.tick()?;
            let visits = stride.min(self.layout.visits - done);
            self.visit(visits);
            done += visits;
        }
        Some(done)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::super::{Place, Size};
    use super::*;

    /// Over 12,800 bytes, which is 1,600 items or 100 lines.
    fn traffic(pattern: Pattern, op: Op) -> Walker<AtomicU64> {
        let (size, location, shape) = (Size::Bytes(12_800), Place::Device, Default::default());
        let memory = Memory {
            endless: false,
            size,
            pattern,
            op,
            item: 8,
            tile: 1,
            aligned: true,
            location,
            hot: 128,
            accesses: None,
            repeats: 1,
            l1: false,
            shape,
        };
        Walker::new(&memory, memory.layout(|| unreachable!()).unwrap(), &mut generator([1; 4]))
            .unwrap()
    }

    fn contents(items: &[AtomicU64]) -> Vec<u64> {
        items.iter().map(Item::get).collect()
    }

    #[test]
    fn a_sequential_walk_goes_on_from_where_it_was_and_wraps() {
        let mut adds = traffic(Pattern::Sequential, Op::Add);
        [1_000, 700].into_iter().for_each(|visits| adds.visit(visits));
        assert_eq!(contents(&adds.from), [vec![2; 100], vec![1; 1_500]].concat());

        let mut copy = traffic(Pattern::Sequential, Op::Copy);
        copy.from.iter().zip(1..).for_each(|(item, value)| item.set(value));
        copy.visit(copy.layout.visits);
        assert_eq!(contents(&copy.to), contents(&copy.from));
    }

    #[test]
    fn random_accesses_spread_evenly_and_a_hotspot_keeps_to_its_line() {
        for (pattern, items) in [(Pattern::Random, 1_600), (Pattern::Hotspot, 16)] {
            let mut adds = traffic(pattern, Op::Add);
            assert_eq!((adds.from.len(), adds.layout.visits), (items, 1_600));
            adds.visit(400 * items as u64);
            assert!(contents(&adds.from).iter().all(|count| (300..500).contains(count)));
        }
    }

    #[test]
    fn a_chase_visits_every_line_once_in_a_pass() {
        let mut chase = traffic(Pattern::Chase, Op::Read);
        let mut hop = |_| {
            chase.visit(1);
            chase.slot
        };
        assert_eq!((0..100).map(&mut hop).collect::<HashSet<_>>().len(), 100);
    }
}
