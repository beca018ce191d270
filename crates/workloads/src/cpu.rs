//! Running a kind on a CPU core, under the real scheduler.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use anyhow::Result;
use kernels::abi::Report;
use model::rows::{IntervalRow, Rows};
use model::{GpuTime, HostTime, Nanos};
use testbench::StopFlag;
use testbench::time::now;

use crate::recorder::{CAPACITY, Recorder, RowReader};
use crate::setup::Setup;
use crate::workload::{Completion, JobId, Workload};

/// The gap threshold is above the cost of an interrupt, even in a virtual machine, and far
/// below a scheduler's slice.
pub(crate) const DEFAULT_THRESHOLD: Nanos = Nanos::micros(100);

/// A kind's job on the CPU.
pub(crate) trait CpuWork {
    /// Does one job, calling [`JobClock::tick`] often and leaving when that says so. Returns the
    /// work done if the job was completed.
    fn run(&mut self, clock: &mut JobClock) -> Option<u64>;

    fn set_iterations(&mut self, _iterations: u64) {}
}

/// A running job's view of the clock: it logs the gaps, and knows when to stop.
pub(crate) struct JobClock {
    threshold: Nanos,
    recorder: Recorder<IntervalRow>,
    stop: StopFlag,
    index: u64,
    start: HostTime,
    end: HostTime,
    interval_start: HostTime,
    last: HostTime,
    open: Arc<OpenInterval>,
}

/// The interval that a job is in, for the thread that drains its rows. The job only ever stores
/// to it, and so never waits for the reader.
#[derive(Default)]
#[repr(align(128))]
struct OpenInterval {
    index: AtomicU64,
    first: AtomicBool,
    start: AtomicU64,
    end: AtomicU64,
}

impl OpenInterval {
    fn begin(&self, index: u64, start: HostTime, first: bool) {
        self.start.store(start.as_cpu_stamp().0, Release);
        self.first.store(first, Release);
        self.index.store(index, Release);
    }

    /// Reads the fields in the opposite order to that of their writing. If they are then of
    /// different intervals, `start` is of the latest, and is not before `end`.
    fn read(&self) -> Option<IntervalRow> {
        let end = GpuTime(self.end.load(Acquire));
        let (index, first) = (self.index.load(Acquire), self.first.load(Acquire));
        let start = GpuTime(self.start.load(Acquire));
        (start < end).then_some(IntervalRow { index, start, end, first, last: false })
    }
}

struct IntervalReader {
    ended: Box<dyn RowReader>,
    open: Arc<OpenInterval>,
}

impl RowReader for IntervalReader {
    fn drain(&mut self, rows: &mut Rows) {
        self.ended.drain(rows);
    }

    fn dropped(&self) -> u64 {
        self.ended.dropped()
    }

    fn open_interval(&self) -> Option<IntervalRow> {
        self.open.read()
    }
}

impl JobClock {
    /// Reads the clock. Returns the time since the job began, or `None` if it must stop.
    #[inline]
    pub(crate) fn tick(&mut self) -> Option<Nanos> {
        let time = now();
        if time - self.last > self.threshold {
            self.log(false);
            self.interval_start = time;
            self.open.begin(self.index, time, false);
        }
        self.last = time;
        self.open.end.store(time.as_cpu_stamp().0, Release);
        (time < self.end && !self.stop.is_raised()).then_some(time - self.start)
    }

    fn log(&mut self, last: bool) {
        let (start, end) = (self.interval_start.as_cpu_stamp(), self.last.as_cpu_stamp());
        let first = self.interval_start == self.start;
        self.recorder.record(IntervalRow { index: self.index, start, end, first, last });
        self.index += 1;
    }
}

struct OnCpu<W> {
    work: W,
    clock: JobClock,
    job: JobId,
}

/// Makes `work` a workload whose gaps above `threshold` are logged.
pub(crate) fn workload(
    setup: &mut Setup,
    threshold: Nanos,
    work: impl CpuWork + 'static,
) -> Box<dyn Workload> {
    let filler =
        IntervalRow { index: 0, start: GpuTime(0), end: GpuTime(0), first: false, last: false };
    let (recorder, reader) = Recorder::new(CAPACITY, filler, |rows| &mut rows.intervals);
    let open = Arc::<OpenInterval>::default();
    setup.readers.push(Box::new(IntervalReader { ended: reader, open: open.clone() }));
    setup.facts.threshold_ns = Some(threshold);
    let (stop, zero) = (setup.stop.clone(), HostTime(0));
    let clock = JobClock {
        threshold,
        recorder,
        stop,
        index: 0,
        start: zero,
        end: zero,
        interval_start: zero,
        last: zero,
        open,
    };
    Box::new(OnCpu { work, clock, job: JobId::default() })
}

impl<W: CpuWork> Workload for OnCpu<W> {
    fn submit(&mut self, job: JobId, _gate: Option<GpuTime>) -> Result<()> {
        self.job = job;
        Ok(())
    }

    fn poll(&mut self, end: HostTime, _next_due: Option<HostTime>) -> Result<Option<Completion>> {
        let (clock, start) = (&mut self.clock, now());
        (clock.start, clock.interval_start, clock.last, clock.end) = (start, start, start, end);
        clock.open.begin(clock.index, start, true);
        let work = self.work.run(clock);
        clock.tick();
        clock.log(true);
        let report = Report {
            start: start.as_cpu_stamp().0,
            end: clock.last.as_cpu_stamp().0,
            work: work.unwrap_or(0),
            stopped: work.is_none().into(),
            cycles: 0,
            value: 0,
        };
        Ok(Some(Completion::reported(self.job, clock.last, Some(report))))
    }

    fn warm_up(&mut self) -> Result<bool> {
        self.poll(now() + Nanos::micros(100), None).map(|_| false)
    }

    fn reset(&mut self) -> Result<()> {
        self.clock.index = 0;
        self.clock.open.end.store(0, Release);
        Ok(())
    }

    fn set_iterations(&mut self, iterations: u64) -> Result<()> {
        self.work.set_iterations(iterations);
        Ok(())
    }
}
