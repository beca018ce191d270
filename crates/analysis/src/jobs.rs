//! Tallying a task's jobs.

use std::collections::BTreeMap;

use model::clock::ClockMap;
use model::rows::JobRow;
use model::run::{Recording, TaskRun};
use model::{HostTime, Nanos};

use crate::bounds::{JobsAtEnd, Trend};
use crate::distribution::Samples;
use crate::presence::Presence;
use crate::{Distribution, Failure, JobSummary, Statistic};

#[derive(Clone, Default)]
pub(crate) struct JobTally {
    jobs: u64,
    unfinished: u64,
    failures: BTreeMap<Failure, u64>,
    held_up: u64,
    /// Jobs that finished, failed, or were past their deadline.
    decided: u64,
    misses: u64,
    miss_run: u64,
    longest_miss_run: u64,
    release_error: Samples,
    start_delay: Samples,
    first_bytes: Samples,
    responses: Samples,
    /// How long the unfinished jobs had waited.
    waits: Samples,
    /// The time from each failed job's release to the end of the trial, by when it had still not done its work.
    failed_waits: Samples,
    last_job: u64,
    pub(crate) back_to_back: bool,
    starved: bool,
    overloaded: bool,
    /// The first and the last release.
    releases: Option<(HostTime, HostTime)>,
    last_completion: Option<HostTime>,
    longest_pause: Option<(HostTime, HostTime)>,
    /// When the task took up the first of its unfinished jobs.
    unfinished_from: Option<HostTime>,
}

impl JobTally {
    /// Adds the next row, in job order, to this tally and to its `section` of the trial. Its times,
    /// which are most of the cost, go only to the section, and come back with [`merge_times`](Self::merge_times).
    pub(crate) fn add(
        &mut self,
        row: &JobRow,
        task: &TaskRun,
        clock: &ClockMap,
        section: &mut Self,
    ) {
        // In a long backlog, a job that was never issued also stands for those since the row before it.
        let is_thinned = self.unfinished > 0 && !row.finished && row.issue.is_none();
        let jobs = if is_thinned { row.job.saturating_sub(self.last_job).max(1) } else { 1 };
        let is_late = task.deadline_ns.map(|deadline| row.done - row.release > deadline);
        let missed = is_late.is_some_and(|is_late| is_late || row.failure.is_some());
        self.follow(row, jobs, missed);
        self.count(row, jobs, missed);
        section.count(row, jobs, missed);
        section.add_times(row, task, clock);
    }

    /// Keeps what depends on the order of the jobs.
    fn follow(&mut self, row: &JobRow, jobs: u64, missed: bool) {
        self.last_job = row.job;
        self.releases = Some((self.releases.map_or(row.release, |(first, _)| first), row.release));
        let longest_pause = self.longest_pause.map_or(Nanos::ZERO, |(from, to)| to - from);
        if let Some(idle) = self.last_completion.filter(|_| self.unfinished == 0)
            && row.release - idle > longest_pause
        {
            self.longest_pause = Some((idle, row.release));
        }
        if row.finished {
            self.last_completion = self.last_completion.max(Some(row.done));
        } else {
            self.unfinished_from.get_or_insert(row.release);
        }
        self.miss_run = if missed { self.miss_run + jobs } else { 0 };
        self.longest_miss_run = self.longest_miss_run.max(self.miss_run);
    }

    fn count(&mut self, row: &JobRow, jobs: u64, missed: bool) {
        self.jobs += jobs;
        self.back_to_back |= !row.scheduled;
        self.held_up += jobs * u64::from(row.held_up);
        self.decided += jobs * u64::from(missed || row.finished);
        self.misses += jobs * u64::from(missed);
        if !row.finished {
            self.waits.add_many(row.done - row.release, jobs);
            self.unfinished += jobs;
        } else if let Some(code) = row.failure {
            *self.failures.entry(Failure(code)).or_default() += 1;
        }
    }

    fn add_times(&mut self, row: &JobRow, task: &TaskRun, clock: &ClockMap) {
        if let Some(issue) = row.issue.filter(|_| row.scheduled && !task.gated && !row.held_up) {
            self.release_error.add(issue - row.release);
        }
        if row.finished && row.failure.is_some() {
            let ended = task.outcome.map_or(row.done, |outcome| outcome.ended.max(row.done));
            return self.failed_waits.add(ended - row.release);
        }
        if row.finished {
            self.responses.add(row.done - row.release);
        }
        if let Some(start) = row.device_start {
            self.start_delay.add(clock.to_host(start) - row.release);
        }
        if let Some(first_byte) = row.first_byte {
            self.first_bytes.add(first_byte - row.release);
        }
    }

    pub(crate) fn merge_times(&mut self, other: &Self) {
        self.release_error.merge(&other.release_error);
        self.start_delay.merge(&other.start_delay);
        self.first_bytes.merge(&other.first_bytes);
        self.responses.merge(&other.responses);
        self.failed_waits.merge(&other.failed_waits);
    }

    fn failed(&self) -> u64 {
        self.failures.values().sum()
    }

    /// Jobs that did their work.
    fn succeeded(&self) -> u64 {
        self.jobs - self.unfinished - self.failed()
    }

    pub(crate) fn at_end(&self) -> JobsAtEnd {
        JobsAtEnd {
            released: self.jobs,
            overdue: self.unfinished,
            held_up: self.held_up,
            longest_response: self.responses.max(),
            longest_wait: self.waits.max(),
            trend: Trend::default(),
        }
    }

    /// As [`at_end`](Self::at_end), for jobs that overlap. One in flight is overdue once it has waited
    /// longer than the p90 of the first fifth to finish, which came before any backlog was long.
    pub(crate) fn at_end_of_overlapping<'a>(
        &self,
        sections: impl Iterator<Item = &'a Self>,
    ) -> JobsAtEnd {
        let (mut early, mut early_count, mut medians) = (Samples::default(), 0, Vec::new());
        for section in sections {
            if 5 * early_count < self.succeeded() {
                early.merge(&section.responses);
                early_count += section.succeeded();
            }
            medians.extend(section.responses.distribution().get(Statistic::P50));
        }
        let usual = early.distribution().get(Statistic::P90);
        JobsAtEnd {
            overdue: usual.map_or(self.unfinished, |usual| self.waits.count_above(usual)),
            trend: if self.back_to_back { Trend::default() } else { Trend::of(&medians) },
            ..self.at_end()
        }
    }

    /// Ends the rows of one trial, or of a section of one, given how the whole trial ended.
    ///
    /// A healthy task's unfinished jobs are left out of its response times, except one that has
    /// already taken longer than any other. A failed job never finishes, so it ranks behind all that did.
    pub(crate) fn close(&mut self, at_end: JobsAtEnd) {
        (self.starved, self.overloaded) = (at_end.is_starved(), at_end.is_overloaded());
        if !self.starved {
            let longest = std::mem::take(&mut self.waits).max();
            longest
                .filter(|_| longest > at_end.longest_response)
                .inspect(|&wait| self.responses.add(wait));
        }
        self.failed_waits
            .raise_to(at_end.longest_response.max(at_end.longest_wait).unwrap_or_default());
    }

    /// The end of the time over which its throughput is taken, in a trial that ended at `ended`. The
    /// time that a healthy task spent on its unfinished jobs is left out, as they are.
    pub(crate) fn throughput_end(&self, ended: HostTime) -> HostTime {
        let unfinished_from = self.unfinished_from.filter(|_| !self.starved);
        unfinished_from.and(unfinished_from.max(self.last_completion)).unwrap_or(ended)
    }

    /// For a task that could run from `release` until `ended`.
    pub(crate) fn presence(&self, release: HostTime, ended: HostTime) -> Presence {
        // An ordinary gap between releases is no absence, before the first job or after the last.
        let (first, last) =
            self.releases.filter(|_| !self.back_to_back).unwrap_or((release, release));
        let gap = (last - first) / (self.jobs as i64 - 1).max(1);
        let from = release.max(first - gap);
        Presence {
            window: (from, ended),
            until: ended.max(last + gap),
            longest_pause: self.longest_pause,
        }
    }

    pub(crate) fn has_finished_any(&self) -> bool {
        self.jobs > self.unfinished
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.unfinished += other.unfinished;
        for (&failure, count) in &other.failures {
            *self.failures.entry(failure).or_default() += count;
        }
        self.held_up += other.held_up;
        self.decided += other.decided;
        self.misses += other.misses;
        self.longest_miss_run = self.longest_miss_run.max(other.longest_miss_run);
        self.merge_times(other);
        self.waits.merge(&other.waits);
        self.back_to_back |= other.back_to_back;
        self.starved |= other.starved;
        self.overloaded |= other.overloaded;
    }

    /// `window` is the time over which throughput is taken. If its process was `lost`, nothing is
    /// known of the jobs that it had not finished.
    pub(crate) fn summary(&self, task: &TaskRun, window: Nanos, lost: bool) -> JobSummary {
        let jobs_per_s = (window > Nanos::ZERO).then(|| self.succeeded() as f64 / window.as_secs());
        // The jobs that waited longest are the ones with no stamp.
        let without_the_slowest = |all: Distribution| {
            let has_no_fastest = all.lower_bound.contains(&Statistic::Min);
            all.bounded(|statistic, _| statistic != Statistic::Min || has_no_fastest)
        };
        let unless =
            |missing: bool| move |all| if missing { without_the_slowest(all) } else { all };
        let judged = task.deadline_ns.filter(|_| self.decided > 0);
        let failed =
            Some(self.failed()).filter(|&failed| failed > 0 || task.records == Recording::Requests);
        let first_bytes = self.first_bytes.with_unfinished(&[&self.failed_waits]);
        let responses = self.responses.with_unfinished(&[&self.waits, &self.failed_waits]);
        JobSummary {
            jobs: self.jobs,
            unfinished_jobs: (!lost).then_some(self.unfinished),
            failed_jobs: failed,
            failure_ratio: failed
                .filter(|_| self.jobs > 0)
                .map(|failed| failed as f64 / self.jobs as f64),
            failures: self.failures.clone(),
            held_up_jobs: self.held_up,
            scheduled: !self.back_to_back,
            deadline_ns: task.deadline_ns,
            deadlines: task.deadline_ns.map(|_| self.decided),
            deadline_misses: judged.map(|_| self.misses),
            miss_ratio: judged.map(|_| self.misses as f64 / self.decided as f64),
            longest_miss_run: judged.map(|_| self.longest_miss_run),
            release_error_ns: self.release_error.if_any(),
            start_delay_ns: self.start_delay.if_any().map(unless(lost || self.starved)),
            first_byte_ns: first_bytes.map(unless(lost || self.starved)),
            response_ns: responses.map(unless(lost)),
            jobs_per_s,
            bytes_per_s: jobs_per_s
                .zip(task.facts.bytes_per_job)
                .map(|(rate, bytes)| rate * bytes as f64),
            starved: self.starved,
            overloaded: self.overloaded,
            counted_share: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Statistic::*;

    /// Jobs with a deadline of 100 ns that took `finished`, then ones that had waited `unfinished`.
    fn summary(finished: &[i64], unfinished: &[i64]) -> JobSummary {
        let task = TaskRun { deadline_ns: Some(Nanos(100)), ..TaskRun::default() };
        let (mut tally, mut section) = (JobTally::default(), JobTally::default());
        for (job, &took) in finished.iter().chain(unfinished).enumerate() {
            let released = JobRow::released(job as u64, HostTime(0));
            tally.add(
                &JobRow { done: HostTime(took), finished: job < finished.len(), ..released },
                &task,
                &ClockMap::IDENTITY,
                &mut section,
            );
        }
        tally.merge_times(&section);
        tally.close(tally.at_end());
        tally.summary(&task, Nanos::secs(2), false)
    }

    #[test]
    fn an_unfinished_job_is_a_miss_only_once_past_its_deadline() {
        let jobs = summary(&[50, 101, 100, 150], &[300, 200, 99]);
        assert_eq!((jobs.jobs, jobs.unfinished_jobs, jobs.jobs_per_s), (7, Some(3), Some(2.0)));
        assert_eq!((jobs.deadline_misses, jobs.longest_miss_run), (Some(4), Some(3)));
        assert_eq!(jobs.deadlines, Some(6));
        assert_eq!(summary(&[], &[99]).deadline_misses, None, "no deadline had come");
    }

    #[test]
    fn a_starved_job_makes_the_tail_a_lower_bound_and_leaves_the_median() {
        let response = summary(&[10, 20, 30, 40], &[5_000]).response_ns.unwrap();
        assert_eq!(response.get(Max), Some(Nanos(5_000)));
        assert_eq!(response.lower_bound, [P90, P99, P999, Max, Mean]);
    }

    #[test]
    fn a_task_that_never_finished_has_only_lower_bounds() {
        assert_eq!(
            summary(&[], &[70]).response_ns.unwrap().lower_bound,
            [Min, P50, P90, P99, P999, Max, Mean]
        );
    }

    #[test]
    fn a_partial_wait_never_passes_for_the_median_of_a_few_jobs() {
        let response = summary(&[400], &[100]).response_ns.unwrap();
        assert_eq!((response.get(P50), response.count), (Some(Nanos(400)), 1));
    }

    #[test]
    fn the_jobs_in_flight_at_the_end_of_a_healthy_run_change_no_statistic() {
        let without = summary(&[40; 100], &[]).response_ns.unwrap();
        for in_flight in [&[7][..], &[40], &[30, 20, 10]] {
            let jobs = summary(&[40; 100], in_flight);
            let response = jobs.response_ns.unwrap();
            assert!(!jobs.starved && response.lower_bound.is_empty());
            assert_eq!(response.values, without.values);
        }
        assert!(summary(&[40; 50], &[40, 30, 20, 10]).starved, "a backlog is not healthy");
    }

    #[test]
    fn a_job_in_flight_that_is_already_the_slowest_is_not_hidden() {
        assert_eq!(summary(&[40; 100], &[70]).response_ns.unwrap().get(Max), Some(Nanos(70)));
    }
}
