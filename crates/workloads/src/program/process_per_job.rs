//! An unmodified program, each run of which is a job.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use anyhow::{Result, ensure};
use model::rows::JobRow;
use model::{GpuTime, HostTime, Nanos};
use processes::Pid;
use processes::mps::Control;
use processes::session::{self, Leftovers};
use testbench::StopFlag;
use testbench::time::now;

use super::{GRACE, POLL_INTERVAL, Program};
use crate::workload::{Completion, JobId, JobOutcome, Workload};

pub(crate) struct ProcessPerJob {
    program: Program,
    stop: StopFlag,
    job: JobId,
    /// Whether a run has been seen among the MPS clients, once one has been started.
    joined: Option<Arc<AtomicBool>>,
    /// The thread that is ending what the latest run left behind.
    cleanup: Option<JoinHandle<()>>,
}

impl ProcessPerJob {
    pub(crate) fn new(program: Program, stop: StopFlag) -> Self {
        Self { program, stop, job: JobId::default(), joined: None, cleanup: None }
    }

    fn await_cleanup(&mut self) {
        let _ = self.cleanup.take().map(JoinHandle::join);
    }
}

fn look_for_client(mps: Control, stop: StopFlag) -> Arc<AtomicBool> {
    let joined = Arc::<AtomicBool>::default();
    let seen = joined.clone();
    thread::spawn(move || {
        while !stop.is_raised() && !seen.load(Ordering::Acquire) {
            thread::sleep(2 * POLL_INTERVAL);
            seen.store(mps.serves(&session::members(Pid::this())), Ordering::Release);
        }
    });
    joined
}

impl Workload for ProcessPerJob {
    fn submit(&mut self, job: JobId, _gate: Option<GpuTime>) -> Result<()> {
        self.job = job;
        self.program.start()?;
        if let (Some(mps), None) = (&self.program.mps, &self.joined) {
            self.joined = Some(look_for_client(mps.clone(), self.stop.clone()));
        }
        Ok(())
    }

    fn poll(&mut self, _end: HostTime, _next_due: Option<HostTime>) -> Result<Option<Completion>> {
        if self.stop.is_raised() {
            let stopped = Completion::new(self.job, JobOutcome::Stopped, now());
            return self.program.end_and_check().map(|()| Some(stopped));
        }
        if self.program.check_exit(POLL_INTERVAL)?.is_none() {
            return Ok(None);
        }
        Ok(Some(Completion::new(self.job, JobOutcome::Finished, now())))
    }

    /// What a run left in the background would contend with the next job unrecorded, so its grace
    /// ends halfway to that job. Another thread does the waiting, so that no release is late for it.
    fn clean_up_job(&mut self, next: Option<&JobRow>) -> Option<HostTime> {
        let guard = self.program.guard.take();
        let follows_at_once = next.is_some_and(|job| !job.scheduled);
        if let Some(leftovers) = Leftovers::find() {
            let grace = next.map_or(GRACE, |job| {
                GRACE.min(((job.release - now()).max(Nanos::ZERO) / 2).to_duration())
            });
            let mps = self.program.mps.clone();
            self.cleanup = Some(thread::spawn(move || {
                leftovers.end(mps.as_ref(), grace);
                drop(guard);
            }));
        }
        // A job with no schedule is released only once it can start, so it can wait for the kill.
        follows_at_once.then(|| {
            self.await_cleanup();
            now()
        })
    }

    /// A run of someone's program may have effects, so there is no extra one.
    fn warm_up(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    fn check_jobs(&mut self) -> Result<()> {
        ensure!(
            self.joined.as_ref().is_none_or(|joined| joined.load(Ordering::Acquire)),
            self.program.not_under_mps()
        );
        Ok(())
    }

    fn end_program(&mut self) -> Result<()> {
        self.await_cleanup();
        self.program.end();
        Ok(())
    }
}
