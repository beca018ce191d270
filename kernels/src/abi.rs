//! The host's side of the structures in `job.cuh`, which describes them.

use bytemuck::{Pod, Zeroable};

/// Launch `n` reports into slot `n % REPORT_SLOTS`, so no more than this may be in flight.
pub const REPORT_SLOTS: usize = 8;
/// In an interval's tag: it began with the kernel.
pub const FIRST_INTERVAL: u32 = 1;
/// In an interval's tag: it ended with the kernel.
pub const LAST_INTERVAL: u32 = 2;
/// The monitor's watching thread, and a thread of another warp to relay the stop flag.
pub const MONITOR_THREADS: u32 = 33;
/// Multiply-adds in one iteration of the spinner.
pub const SPIN_STEPS: u64 = 8;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Entry {
    pub start: u64,
    pub end: u64,
    pub sequence: u64,
    pub tag: u32,
    pub check: u32,
}

impl Entry {
    pub fn new(sequence: u64, start: u64, end: u64, tag: u32) -> Self {
        let terms = [end.wrapping_mul(3), sequence.wrapping_mul(5), tag.into()];
        let mixed = terms.into_iter().fold(start, u64::wrapping_add);
        Self { start, end, sequence, tag, check: !((mixed ^ (mixed >> 32)) as u32) }
    }

    /// False for a slot that is still empty, or that the GPU is part of the way through writing.
    pub fn is_whole(&self) -> bool {
        *self == Self::new(self.sequence, self.start, self.end, self.tag)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Ring {
    pub entries: u64,
    pub mask: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct State {
    pub launches: u64,
    pub intervals: u64,
    pub cycles: u64,
    pub work: u64,
    pub stop: u32,
    pub finished_blocks: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Report {
    pub start: u64,
    pub cycles: u64,
    pub work: u64,
    pub value: u64,
    pub end: u64,
    pub stopped: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Job {
    pub stop: u64,
    pub state: u64,
    pub reports: u64,
    pub intervals: Ring,
    pub blocks: Ring,
    pub limit: u64,
}

/// Accesses that a thread of `memory.cu` makes in one run.
pub const RUN_LENGTH: u64 = 16;

/// The argument of the kernels in `memory.cu`, which describes it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Walk {
    pub from: u64,
    pub to: u64,
    pub slots: u64,
    pub slot_bytes: u64,
    pub visits: u64,
    pub tile: u32,
    pub random: u32,
}

/// What `hold` in `harness.cu` saw.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Reading {
    pub cycles: u64,
    pub ns: u64,
    pub gave_up: u64,
}

const _: () = assert!(
    size_of::<Job>() == 64
        && size_of::<Entry>() == 32
        && size_of::<State>() == 40
        && size_of::<Report>() == 48
);
