//! An unmodified program that runs throughout a trial. Each of its lines of progress ends a job.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Result, ensure};
use kernels::abi::Report;
use model::{GpuTime, HostTime};
use processes::{Pid, session};
use testbench::StopFlag;
use testbench::time::now;

use super::POLL_INTERVAL;
use super::watched::WatchedProgram;
use crate::workload::{Completion, JobId, JobOutcome, Workload};

pub(crate) struct ContinuousProgram {
    watched: WatchedProgram,
    stop: StopFlag,
    /// It should use a GPU, and has not been seen to yet.
    gpu_unconfirmed: bool,
    job: JobId,
    /// When its first job was submitted. Earlier lines are from set-up.
    began: Option<HostTime>,
    /// When it was last seen to be running.
    checked: HostTime,
}

impl ContinuousProgram {
    /// Takes over a program that is ready.
    pub(crate) fn new(watched: WatchedProgram, stop: StopFlag, on_gpu: bool) -> Self {
        let (job, checked) = (JobId::default(), now());
        Self { watched, stop, gpu_unconfirmed: on_gpu, job, began: None, checked }
    }

    fn check_uses_gpu(&self) -> Result<()> {
        let program = &self.watched.program;
        ensure!(
            session::members(Pid::this()).into_iter().any(may_have_loaded_driver),
            "{} uses no GPU: none of its processes has loaded the driver (libcuda.so); if that is intended, give it `device = \"cpu\"`",
            program.name
        );
        program.check_joined_mps()
    }
}

/// A process that hides its memory map is given the benefit of the doubt.
fn may_have_loaded_driver(pid: Pid) -> bool {
    match std::fs::read(format!("/proc/{pid}/maps")) {
        Ok(maps) => String::from_utf8_lossy(&maps).contains("/libcuda.so"),
        Err(error) => error.kind() == ErrorKind::PermissionDenied,
    }
}

impl Workload for ContinuousProgram {
    fn submit(&mut self, job: JobId, _gate: Option<GpuTime>) -> Result<()> {
        self.job = job;
        if self.began.is_none() {
            self.began = Some(now());
            self.watched.check_running(Duration::ZERO, "before the trial started")?;
        }
        Ok(())
    }

    fn poll(&mut self, _end: HostTime, _next_due: Option<HostTime>) -> Result<Option<Completion>> {
        if self.stop.is_raised() {
            return Ok(Some(Completion::new(self.job, JobOutcome::Stopped, now())));
        }
        // By the clock, since its children may go on printing after it has ended.
        if (now() - self.checked).to_duration() >= POLL_INTERVAL {
            self.checked = now();
            self.watched.check_running(Duration::ZERO, "during the trial")?;
        }
        let line = self.watched.next_progress(POLL_INTERVAL);
        Ok(line.filter(|line| Some(line.arrived) >= self.began).map(|line| {
            // The first line's jobs were partly done before the start, so it only marks a time.
            let work = if self.job.number == 0 { 0 } else { line.jobs };
            Completion::reported(self.job, line.arrived, Some(Report { work, ..Report::default() }))
        }))
    }

    /// A program may load the driver only once it has work, so one that has not is checked again at the end.
    fn warm_up(&mut self) -> Result<bool> {
        self.gpu_unconfirmed = self.gpu_unconfirmed && self.check_uses_gpu().is_err();
        Ok(false)
    }

    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    fn end_program(&mut self) -> Result<()> {
        let exit_delay = self.watched.program.exit_delay();
        self.watched.check_running(exit_delay, "during the trial")?;
        self.watched.check_progress_matched()?;
        if self.gpu_unconfirmed {
            self.check_uses_gpu()?;
        }
        self.watched.end()
    }
}
