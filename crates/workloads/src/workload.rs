//! What the job loop asks of a workload.

use anyhow::Result;
use kernels::abi::Report;
use model::rows::JobRow;
use model::{GpuTime, HostTime, Nanos};
use testbench::StopFlag;
use testbench::time::wait_until;

/// How many jobs may be in flight, which is from their submission to their completion.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Capacity {
    /// This many are queued, and they run one at a time, in order.
    Queued(usize),
    /// This many run at once, and they complete in any order.
    Concurrent(usize),
}

impl Capacity {
    pub(crate) const ONE: Self = Self::Queued(1);

    pub(crate) fn in_flight(self) -> usize {
        let (Self::Queued(jobs) | Self::Concurrent(jobs)) = self;
        jobs
    }
}

/// Names a job in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct JobId {
    /// Counts the task's jobs from 0.
    pub(crate) number: u64,
    /// An index below the workload's capacity, which no other job in flight has.
    pub(crate) slot: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum JobOutcome {
    Finished,
    /// It was cut short by the stop flag or the end of the window. This ends the task.
    Stopped,
    /// It ended without doing its work, as a refused request does. The task goes on. The number
    /// is its row's `failure`.
    Failed(u32),
}

/// A job's end.
pub(crate) struct Completion {
    pub(crate) job: JobId,
    pub(crate) outcome: JobOutcome,
    /// When the host saw it.
    pub(crate) seen: HostTime,
    /// The device's own account, where the kind gives one. A field that it lacks is 0.
    pub(crate) report: Option<Report>,
    /// When a reply's body began to arrive.
    pub(crate) first_byte: Option<HostTime>,
}

impl Completion {
    pub(crate) fn new(job: JobId, outcome: JobOutcome, seen: HostTime) -> Self {
        Self { job, outcome, seen, report: None, first_byte: None }
    }

    /// The end of a job that finished, unless its report says that it was stopped.
    pub(crate) fn reported(job: JobId, seen: HostTime, report: Option<Report>) -> Self {
        let stopped = report.is_some_and(|report| report.stopped != 0);
        let outcome = if stopped { JobOutcome::Stopped } else { JobOutcome::Finished };
        Self { report, ..Self::new(job, outcome, seen) }
    }
}

/// Work that is ready to run as jobs. `submit` and `poll` are the timed path.
pub(crate) trait Workload {
    fn capacity(&self) -> Capacity {
        Capacity::ONE
    }

    /// Called once every task of the trial is set up. Does the set-up that needs another task.
    fn before_start(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits with no job in flight, as [`wait_until`] does. Fails if the work has failed meanwhile.
    fn idle_until(&mut self, until: HostTime, spin: Nanos, stop: &StopFlag) -> Result<HostTime> {
        Ok(wait_until(until, spin, stop))
    }

    /// Queues one job, to start no sooner than `gate` if there is one.
    fn submit(&mut self, job: JobId, gate: Option<GpuTime>) -> Result<()>;

    /// The next completion, or `None` if there is none yet. Completions come in the order in which
    /// they were seen, and every job gets one, even after a stop. An error fails the whole task.
    ///
    /// This may wait, but not long past `end` or the raising of the stop flag. If a slot is free,
    /// `next_due` is when the next job is to be submitted, and waiting past it makes that job late.
    fn poll(&mut self, end: HostTime, next_due: Option<HostTime>) -> Result<Option<Completion>>;

    /// Cleans up after a completed job, without delaying a `next` job that has a schedule. If it
    /// delayed one that has none, returns when that could begin.
    fn clean_up_job(&mut self, _next: Option<&JobRow>) -> Option<HostTime> {
        None
    }

    /// Goes once through everything that a job does, so that the first real one pays for no
    /// loading, paging or symbol look-up.
    /// True if the result was also checked against the host's.
    fn warm_up(&mut self) -> Result<bool>;

    /// Forgets the jobs so far. None may be in flight.
    fn reset(&mut self) -> Result<()>;

    /// Sets a job's length, for the kinds that have `work`.
    fn set_iterations(&mut self, _iterations: u64) -> Result<()> {
        Ok(())
    }

    /// Called after the last job. Fails if the jobs did not run as was asked.
    fn check_jobs(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called once every task of the trial has stopped. Ends its program, if it has one, and fails
    /// if the program did.
    fn end_program(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Runs one job to its end, outside any schedule.
pub(crate) fn run_one_job(work: &mut dyn Workload) -> Result<Completion> {
    work.submit(JobId::default(), None)?;
    loop {
        if let Some(completion) = work.poll(HostTime::NEVER, None)? {
            return Ok(completion);
        }
    }
}
