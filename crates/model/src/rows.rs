//! The rows that tasks record. Device stamps are stored raw, and mapped to host time when read.

use crate::{GpuTime, HostTime};

/// One job, finished or not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JobRow {
    pub job: u64,
    /// The nominal release, from which the response time runs.
    pub release: HostTime,
    /// When the host handed it to the device; `None` if it never got that far.
    pub issue: Option<HostTime>,
    /// When the host saw it complete or, if it did not, when the point ended.
    pub done: HostTime,
    pub finished: bool,
    /// Released by the clock, rather than by the completion of the job before it.
    pub scheduled: bool,
    /// An earlier job of the same task had not completed by its release.
    pub held_up: bool,
    pub device_start: Option<GpuTime>,
    pub device_end: Option<GpuTime>,
    /// SM cycles of the first thread, or summed over the blocks. They run on through preemption.
    pub cycles: Option<u64>,
    /// Iterations of the first thread, or accesses or elements summed over the threads.
    /// For a line of progress, how many jobs it stands for.
    pub work: Option<u64>,
    /// When the first byte of a request's reply body arrived, or the end of a reply that has none.
    pub first_byte: Option<HostTime>,
    /// Why it ended without doing its work: an HTTP status, or one of the codes in [`failure`].
    pub failure: Option<u32>,
}

/// Why a job failed, where no HTTP status says.
pub mod failure {
    /// No connection could be made.
    pub const REFUSED: u32 = 1;
    pub const TIMED_OUT: u32 = 2;
    /// The connection broke, or the reply was not HTTP.
    pub const BROKEN: u32 = 3;
}

impl JobRow {
    /// A job that has been released and no more.
    pub fn released(job: u64, release: HostTime) -> Self {
        Self {
            job,
            release,
            issue: None,
            done: release,
            finished: false,
            scheduled: true,
            held_up: false,
            device_start: None,
            device_end: None,
            cycles: None,
            work: None,
            first_byte: None,
            failure: None,
        }
    }
}

/// A stretch in which a task's first thread ran without a break.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntervalRow {
    /// Counts up by one; a jump marks dropped rows.
    pub index: u64,
    pub start: GpuTime,
    pub end: GpuTime,
    /// It began with its job, not after a gap.
    pub first: bool,
    /// It ended with its job, not at a gap.
    pub last: bool,
}

/// One block of one kernel. Its stamps run on through preemption.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BlockRow {
    pub job: u64,
    /// Its place in a sequence; 0 outside one.
    pub step: u32,
    pub block: u32,
    pub sm: u32,
    pub start: GpuTime,
    pub end: GpuTime,
}

/// When one page of a copy arrived, on the clock of whoever watched it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PageRow {
    pub job: u64,
    pub page: u32,
    pub seen_by_cpu: Option<HostTime>,
    pub seen_by_gpu: Option<GpuTime>,
}

/// One NVML sample of a GPU. What the GPU does not report is `None`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TelemetryRow {
    pub time: HostTime,
    pub sm_clock_mhz: Option<u32>,
    pub memory_clock_mhz: Option<u32>,
    pub power_mw: Option<u32>,
    pub temperature_c: Option<u32>,
    /// The percentage of its last period in which any kernel was running.
    pub utilization: Option<u32>,
    /// NVML's bit mask of the reasons why the clock is held down.
    pub throttle_reasons: Option<u64>,
}

impl TelemetryRow {
    pub fn throttles(&self) -> impl Iterator<Item = &'static str> + use<> {
        throttles(self.throttle_reasons.unwrap_or(0))
    }
}

/// The reasons in NVML's mask for which the clock is held down against the user's wishes.
pub fn throttles(mask: u64) -> impl Iterator<Item = &'static str> {
    const BITS: [(u64, &str); 5] = [
        (0x04, "power cap"),
        (0x08, "hardware slowdown"),
        (0x20, "software thermal slowdown"),
        (0x40, "hardware thermal slowdown"),
        (0x80, "power brake"),
    ];
    BITS.into_iter().filter(move |(bit, _)| mask & bit != 0).map(|(_, reason)| reason)
}

/// Rows on their way from a task to a file.
#[derive(Debug, Default)]
pub struct Rows {
    pub jobs: Vec<JobRow>,
    pub intervals: Vec<IntervalRow>,
    pub blocks: Vec<BlockRow>,
    pub pages: Vec<PageRow>,
}

impl Rows {
    /// Moves every row of `other` to the end of these.
    pub fn append(&mut self, other: &mut Self) {
        self.jobs.append(&mut other.jobs);
        self.intervals.append(&mut other.intervals);
        self.blocks.append(&mut other.blocks);
        self.pages.append(&mut other.pages);
    }

    /// Keeps the room that the rows took.
    pub fn clear(&mut self) {
        self.jobs.clear();
        self.intervals.clear();
        self.blocks.clear();
        self.pages.clear();
    }
}
