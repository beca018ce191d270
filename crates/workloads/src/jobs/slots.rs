//! The jobs in flight. Taking and freeing a slot cost the same at any capacity, and allocate nothing.

use std::collections::VecDeque;

use model::HostTime;
use model::rows::JobRow;

use crate::workload::JobId;

/// A job, and the time from which its slot was free for it.
pub(super) type Slotted = (JobRow, HostTime);

pub(super) struct Slots {
    jobs: Vec<Option<Slotted>>,
    /// The free slots with the times at which they were freed, earliest first. A job takes the
    /// first, so if that was freed after the job's release, no slot was free for it then.
    free: VecDeque<(usize, HostTime)>,
}

impl Slots {
    pub(super) fn new(count: usize) -> Self {
        let free = (0..count).map(|slot| (slot, HostTime(0))).collect();
        Self { jobs: vec![None; count], free }
    }

    /// Makes the slots free from `time`, before which no job is released.
    pub(super) fn open_at(&mut self, time: HostTime) {
        self.free.iter_mut().for_each(|(_, free_since)| *free_since = time);
    }

    pub(super) fn all_free(&self) -> bool {
        self.free.len() == self.jobs.len()
    }

    /// The slot that the next job will take.
    pub(super) fn next_free(&self) -> Option<usize> {
        self.free.front().map(|&(slot, _)| slot)
    }

    pub(super) fn insert(&mut self, job: JobRow) {
        let (slot, free_since) = self.free.pop_front().expect("a slot is free");
        self.jobs[slot] = Some((job, free_since));
    }

    /// Takes a job out. Its slot stays out of use until [`free`](Self::free).
    pub(super) fn remove(&mut self, job: JobId) -> Slotted {
        let slotted = self.jobs[job.slot].take().filter(|(row, _)| row.job == job.number);
        slotted.expect("a completion names a job in flight")
    }

    pub(super) fn free(&mut self, slot: usize, time: HostTime) {
        self.free.push_back((slot, time));
    }

    /// The jobs in flight in job order, and then `waiting`, each with the slot that it would take.
    pub(super) fn into_backlog(
        mut self,
        waiting: impl Iterator<Item = JobRow>,
    ) -> impl Iterator<Item = Slotted> {
        self.jobs.sort_unstable_by_key(|slotted| slotted.map(|(row, _)| row.job));
        let free_since = self.free.into_iter().map(|(_, time)| time);
        let free_since = free_since.chain(std::iter::repeat(HostTime::NEVER));
        self.jobs.into_iter().flatten().chain(waiting.zip(free_since))
    }
}
