//! The slowest jobs, and where their time went.

use model::Nanos;
use model::rows::JobRow;

use super::{Span, SpanKind, TaskRecords, length};

/// One of a task's slowest jobs, with its response time broken down.
#[derive(Clone, Debug, PartialEq)]
pub struct WorstJob {
    /// Its task's place in the trial.
    pub task: usize,
    pub row: JobRow,
    /// From its release to its end.
    pub span: Span,
    /// The time from its release until the host issued it.
    pub late_release: Nanos,
    /// The rest of its response time, if it has device stamps and it finished.
    pub parts: Option<Parts>,
    /// Each other task that was at work meanwhile, and for how long.
    pub others: Vec<(usize, Nanos)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parts {
    pub waiting: Nanos,
    pub running: Nanos,
    /// False if `running` may include time for which it was preempted.
    pub running_is_pure: bool,
    /// The time from the job's last instruction until the host saw it end.
    pub being_seen: Nanos,
    /// From its first instruction to its last.
    on_device: Span,
}

/// Keeps the `count` slowest of `slowest` and `job`, in order.
#[inline]
pub(super) fn keep_if_slow(slowest: &mut Vec<JobRow>, job: JobRow, count: usize) {
    let response = |job: &JobRow| job.done - job.release;
    if slowest.get(count - 1).is_none_or(|last| response(&job) > response(last)) {
        slowest.insert(slowest.partition_point(|kept| response(kept) >= response(&job)), job);
        slowest.truncate(count);
    }
}

fn overlap(a: Span, b: Span) -> Nanos {
    length((a.0.max(b.0), a.1.min(b.1))).max(Nanos::ZERO)
}

impl WorstJob {
    pub(super) fn new(task: usize, row: JobRow, records: &TaskRecords) -> Self {
        let span @ (release, done) =
            (row.release - records.trial.start, row.done - records.trial.start);
        // A job may be queued before its release, and the two clocks differ by their error.
        let after = |time: Nanos, earlier: Nanos| time.max(earlier).min(done);
        let issue = row.issue.map_or(done, |issue| after(issue - records.trial.start, release));
        let parts =
            row.device_start.zip(row.device_end).filter(|_| row.finished).map(|(start, end)| {
                let start = after(records.at(start), issue);
                let end = after(records.at(end), start);
                Parts {
                    waiting: start - issue,
                    running: end - start,
                    running_is_pure: false,
                    being_seen: done - end,
                    on_device: (start, end),
                }
            });
        Self { task, row, span, late_release: issue - release, parts, others: Vec::new() }
    }
}

/// Adds up how much of each job one task's spans cover.
pub(super) struct Overlaps<'a> {
    jobs: &'a mut [WorstJob],
    task: usize,
    sums: Vec<Nanos>,
    /// The jobs before this one ended before any span still to come.
    first: usize,
}

impl<'a> Overlaps<'a> {
    /// `jobs` are in order of their releases.
    pub(super) fn new(jobs: &'a mut [WorstJob], task: usize) -> Self {
        Self { sums: vec![Nanos::ZERO; jobs.len()], jobs, task, first: 0 }
    }

    #[inline]
    pub(super) fn add(&mut self, span: Span) {
        while self.jobs.get(self.first).is_some_and(|job| job.span.1 <= span.0) {
            self.first += 1;
        }
        let ahead = self.jobs.iter().zip(&mut self.sums).skip(self.first);
        for (job, sum) in ahead.take_while(|(job, _)| job.span.0 < span.1) {
            let own = job.parts.filter(|_| job.task == self.task);
            *sum += overlap(span, own.map_or(job.span, |parts| parts.on_device));
        }
    }

    pub(super) fn finish(self, evidence: SpanKind) {
        for (job, sum) in self.jobs.iter_mut().zip(self.sums).filter(|&(_, sum)| sum > Nanos::ZERO)
        {
            match &mut job.parts {
                _ if job.task != self.task => job.others.push((self.task, sum)),
                // Its own gaps are time spent waiting.
                Some(parts) if matches!(evidence, SpanKind::Running | SpanKind::Copying) => {
                    let waiting = parts.waiting + parts.running - sum;
                    *parts = Parts { waiting, running: sum, running_is_pure: true, ..*parts };
                }
                _ => {}
            }
        }
    }
}
