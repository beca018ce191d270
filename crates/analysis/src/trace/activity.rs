//! When a task was at work, by the best evidence that its kind records.

use anyhow::{Context, Result};
use itertools::Either;
use model::clock::ClockMap;
use model::rows::{IntervalRow, JobRow, PageRow};
use model::run::{Recording, TaskRun, Trial};
use model::{GpuTime, HostTime, Nanos};
use records::{Row, RunFolder};

use super::Span;
use super::job_order::InJobOrder;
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
    /// From one of a program's lines of progress to the next.
    Progress,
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

    /// Whether several of its jobs run at once, so that they can complete in any order.
    pub(crate) fn has_overlapping_jobs(&self) -> bool {
        self.task.records == Recording::Requests
    }

    /// Its jobs in the order of their numbers, which is that of their releases.
    pub fn jobs(&self) -> Result<impl Iterator<Item = JobRow> + use<>> {
        Ok(match self.has_overlapping_jobs() {
            true => Either::Left(InJobOrder::new(self.rows()?, self.rows()?)),
            false => Either::Right(self.rows()?),
        })
    }

    /// Hands `take` each of its [`jobs`](Self::jobs), and returns how many rows there were.
    pub(crate) fn read_jobs(&self, take: impl FnMut(JobRow)) -> Result<u64> {
        match self.has_overlapping_jobs() {
            true => Ok(self.jobs()?.map(take).fold(0, |rows, ()| rows + 1)),
            false => self.read(take),
        }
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
            None if self.task.records == Recording::Progress => SpanKind::Progress,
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
            SpanKind::Progress => {
                let mut last = None;
                self.read(|line: JobRow| {
                    let time = line.done - self.trial.start;
                    if line.finished
                        && let Some(before) = last.replace(time)
                    {
                        take((before, time));
                    }
                })
            }
            _ => {
                // Time in which several jobs are in flight is given to the earliest of them.
                let (mut free, start) = (HostTime(i64::MIN), self.trial.start);
                self.read_jobs(|job| {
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
