//! Tallying a task's jobs.

use model::Nanos;
use model::clock::ClockMap;
use model::rows::JobRow;
use model::run::TaskRun;

use crate::distribution::Samples;
use crate::{Distribution, JobSummary, Statistic};

#[derive(Clone, Default)]
pub(crate) struct JobTally {
    jobs: u64,
    unfinished: u64,
    held_up: u64,
    misses: u64,
    miss_run: u64,
    longest_miss_run: u64,
    release_error: Samples,
    start_delay: Samples,
    response: Samples,
    slowest_finished: Option<Nanos>,
    /// The shortest and the longest that an unfinished job had waited.
    unfinished_waits: Option<(Nanos, Nanos)>,
    starved: bool,
}

impl JobTally {
    pub(crate) fn add(&mut self, row: &JobRow, task: &TaskRun, clock: &ClockMap) {
        let response = row.done - row.release;
        self.jobs += 1;
        self.held_up += u64::from(row.held_up);
        self.response.add(response);
        if row.finished {
            self.slowest_finished = self.slowest_finished.max(Some(response));
        } else {
            self.unfinished += 1;
            self.note_waits((response, response));
        }

        let missed = task.deadline_ns.is_some_and(|deadline| response > deadline);
        self.misses += u64::from(missed);
        self.miss_run = if missed { self.miss_run + 1 } else { 0 };
        self.longest_miss_run = self.longest_miss_run.max(self.miss_run);

        if let Some(issue) = row.issue.filter(|_| row.scheduled && !task.gated && !row.held_up) {
            self.release_error.add(issue - row.release);
        }
        if let Some(start) = row.device_start {
            self.start_delay.add(clock.to_host(start) - row.release);
        }
    }

    fn note_waits(&mut self, (low, high): (Nanos, Nanos)) {
        self.unfinished_waits = Some(
            self.unfinished_waits.map_or((low, high), |(min, max)| (min.min(low), max.max(high))),
        );
    }

    /// Ends one trial's rows.
    ///
    /// The end of a point catches a job or so in flight however healthy the task is. It was
    /// starved if more than 1 in 100 were caught, or if one had waited longer than any that finished.
    pub(crate) fn close(&mut self) {
        let too_many = self.unfinished > (self.jobs / 100).max(1);
        self.starved =
            too_many || self.unfinished_waits.map(|(_, longest)| longest) > self.slowest_finished;
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.unfinished += other.unfinished;
        self.held_up += other.held_up;
        self.misses += other.misses;
        self.longest_miss_run = self.longest_miss_run.max(other.longest_miss_run);
        self.release_error.merge(&other.release_error);
        self.start_delay.merge(&other.start_delay);
        self.response.merge(&other.response);
        other.unfinished_waits.inspect(|&waits| self.note_waits(waits));
        self.starved |= other.starved;
    }

    fn response(&self) -> Option<Distribution> {
        let mut response = self.response.if_any()?;
        if let Some((shortest, _)) = self.unfinished_waits {
            // A statistic below every unfinished job's wait stands however long those would have taken.
            let touched = |&(&statistic, &value): &(&Statistic, &Nanos)| match statistic {
                Statistic::Min => value == shortest,
                Statistic::Mean => self.starved,
                _ => self.starved && value + value / 10_000 >= shortest,
            };
            response.lower_bound =
                response.values.iter().filter(touched).map(|(&statistic, _)| statistic).collect();
        }
        Some(response)
    }

    /// `window` is the time from its first release to its end.
    pub(crate) fn summary(&self, task: &TaskRun, window: Nanos) -> JobSummary {
        let jobs_per_s =
            (window > Nanos::ZERO).then(|| (self.jobs - self.unfinished) as f64 / window.as_secs());
        let mut start_delay_ns = self.start_delay.if_any();
        // The jobs that waited longest to start are the ones that never did.
        if let Some(delay) = start_delay_ns.as_mut().filter(|_| self.starved) {
            delay.lower_bound = delay
                .values
                .keys()
                .copied()
                .filter(|&statistic| statistic != Statistic::Min)
                .collect();
        }
        JobSummary {
            jobs: self.jobs,
            unfinished_jobs: self.unfinished,
            held_up_jobs: self.held_up,
            deadline_ns: task.deadline_ns,
            deadline_misses: task.deadline_ns.map(|_| self.misses),
            longest_miss_run: task.deadline_ns.map(|_| self.longest_miss_run),
            release_error_ns: self.release_error.if_any(),
            start_delay_ns,
            response_ns: self.response(),
            jobs_per_s,
            bytes_per_s: jobs_per_s
                .zip(task.facts.bytes_per_job)
                .map(|(rate, bytes)| rate * bytes as f64),
            starved: self.starved,
        }
    }
}

#[cfg(test)]
mod tests {
    use model::HostTime;

    use super::*;
    use crate::Statistic::*;

    /// Jobs with a deadline of 100 ns that took `finished`, then ones that had waited `unfinished`.
    fn summary(finished: &[i64], unfinished: &[i64]) -> JobSummary {
        let task = TaskRun { deadline_ns: Some(Nanos(100)), ..TaskRun::default() };
        let mut tally = JobTally::default();
        for (job, &took) in finished.iter().chain(unfinished).enumerate() {
            let released = JobRow::released(job as u64, HostTime(0));
            tally.add(
                &JobRow { done: HostTime(took), finished: job < finished.len(), ..released },
                &task,
                &ClockMap::IDENTITY,
            );
        }
        tally.close();
        tally.summary(&task, Nanos::secs(2))
    }

    #[test]
    fn an_unfinished_job_is_a_miss_only_once_past_its_deadline() {
        let jobs = summary(&[50, 101, 100, 150], &[300, 200, 99]);
        assert_eq!((jobs.jobs, jobs.unfinished_jobs, jobs.jobs_per_s), (7, 3, Some(2.0)));
        assert_eq!((jobs.deadline_misses, jobs.longest_miss_run), (Some(4), Some(3)));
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
    fn the_job_in_flight_at_the_end_of_a_healthy_run_taints_only_the_minimum() {
        let jobs = summary(&[40; 50], &[7]);
        assert!(!jobs.starved);
        assert_eq!(jobs.response_ns.unwrap().lower_bound, [Min]);
        assert!(summary(&[40; 50], &[30, 20]).starved, "a backlog is not healthy");
    }
}
