//! When a task was at work, by the best evidence that its kind records.

use anyhow::{Context, Result};
use model::clock::ClockMap;
use model::rows::{IntervalRow, JobRow, PageRow};
use model::run::{Recording, TaskRun, Trial};
use model::{GpuTime, HostTime, Nanos};
use records::{Row, RunFolder};

use super::Span;
use crate::turns::PageIntervals;

/// What a span stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    /// The task ran without a break.
    Running,
    /// The task's pages were arriving.
    Copying,
    /// From a job's first instruction to its last, preemption included.
    OnDevice,
    /// From a job's issue until the host saw it end, waiting included.
    InFlight,
    /// From a job's release until the host saw it end.
    Response,
}

/// One task's records in one trial.
#[derive(Clone, Copy)]
pub struct TaskRecords<'a> {
    folder: &'a RunFolder,
    number: usize,
    index: usize,
    pub trial: &'a Trial,
    pub task: &'a TaskRun,
    pub clock: &'a ClockMap,
}

impl<'a> TaskRecords<'a> {
    pub fn all(folder: &'a RunFolder, number: usize, trial: &'a Trial) -> Result<Vec<Self>> {
        (0..trial.tasks.len()).map(|index| Self::new(folder, number, trial, index)).collect()
    }

    pub(crate) fn new(
        folder: &'a RunFolder,
        number: usize,
        trial: &'a Trial,
        index: usize,
    ) -> Result<Self> {
        let task = &trial.tasks[index];
        let clock = trial
            .clock(task)
            .with_context(|| format!("run.json has no clock for `{}`", task.name))?;
        Ok(Self { folder, number, index, trial, task, clock })
    }

    /// Hands `take` each row that can be read, and returns how many there were.
    pub fn read<R: Row>(&self, take: impl FnMut(R)) -> Result<u64> {
        self.folder.read(self.number, self.index, take)
    }

    /// The rows of [`read`](Self::read), as an iterator.
    pub fn rows<R: Row>(&self) -> Result<impl Iterator<Item = R> + use<R>> {
        self.folder.rows(self.number, self.index)
    }

    /// The time from the trial's start to a device stamp.
    pub fn at(&self, stamp: GpuTime) -> Nanos {
        self.clock.to_host(stamp) - self.trial.start
    }

    pub fn arrival(&self, page: &PageRow) -> Option<HostTime> {
        page.seen_by_cpu.or(page.seen_by_gpu.map(|stamp| self.clock.to_host(stamp)))
    }

    pub fn evidence(&self) -> Result<SpanKind> {
        Ok(match self.task.facts.threshold_ns {
            Some(_) if self.task.records == Recording::Copies => SpanKind::Copying,
            Some(_) => SpanKind::Running,
            None => match self
                .rows::<JobRow>()?
                .next()
                .and_then(|job| job.device_start.and(job.device_end))
            {
                Some(_) => SpanKind::OnDevice,
                None => SpanKind::InFlight,
            },
        })
    }

    /// Hands `take` the spans of its [`evidence`](Self::evidence), in order.
    pub fn activity(&self, mut take: impl FnMut(Span)) -> Result<()> {
        let mut interval = |row: IntervalRow| take((self.at(row.start), self.at(row.end)));
        match self.evidence()? {
            SpanKind::Running => self.read(interval),
            SpanKind::Copying => {
                let mut pages =
                    PageIntervals::new(self.task.facts.threshold_ns.unwrap_or_default());
                let read = self.read(|row: PageRow| {
                    pages.add(&row, self.clock).into_iter().for_each(&mut interval)
                });
                pages.close().into_iter().for_each(interval);
                read
            }
            SpanKind::OnDevice => self.read(|job: JobRow| {
                job.device_start
                    .zip(job.device_end)
                    .into_iter()
                    .for_each(|(from, to)| take((self.at(from), self.at(to))));
            }),
            _ => {
                // A job that was queued ahead is not at work until the one before it has ended.
                let (mut free, start) = (HostTime(i64::MIN), self.trial.start);
                self.read(|job: JobRow| {
                    if let Some(from) =
                        job.issue.map(|issue| issue.max(free)).filter(|&from| from < job.done)
                    {
                        take((from - start, job.done - start));
                        free = job.done;
                    }
                })
            }
        }
        .map(drop)
    }
}
