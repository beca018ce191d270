//! What the job loop asks of a workload.

use anyhow::Result;
use kernels::abi::Report;
use model::rows::JobRow;
use model::{GpuTime, HostTime, Nanos};
use testbench::StopFlag;
use testbench::time::wait_until;

/// A job's end.
pub(crate) struct Done {
    /// When the host saw it.
    pub(crate) seen: HostTime,
    /// The device's own account, where the kind gives one. A figure of 0 is one that it lacks.
    pub(crate) report: Option<Report>,
}

/// Work that is ready to run as jobs. `submit` and `poll` are the timed path.
pub(crate) trait Workload {
    /// Waits with no job in flight, as [`wait_until`] does. Fails if the work has failed meanwhile.
    fn idle_until(&mut self, until: HostTime, spin: Nanos, stop: &StopFlag) -> Result<HostTime> {
        Ok(wait_until(until, spin, stop))
    }

    /// Queues one job, to start no sooner than `gate` if there is one.
    fn submit(&mut self, gate: Option<GpuTime>) -> Result<()>;

    /// The oldest job's end, or `None` if it has not come. This may wait, but not long past `end`
    /// or the raising of the stop flag.
    fn poll(&mut self, end: HostTime) -> Result<Option<Done>>;

    /// Clears up after a completed job, without delaying a `next` job that has a schedule. If it
    /// delayed one that has none, returns when that could begin.
    fn tidy(&mut self, _next: Option<&JobRow>) -> Option<HostTime> {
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

    /// After the last job: fails if the jobs were not what was asked for.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }

    /// Once every task of the trial has stopped: ends its program, if it has one, and fails if that did.
    fn end_program(&mut self) -> Result<()> {
        Ok(())
    }
}
