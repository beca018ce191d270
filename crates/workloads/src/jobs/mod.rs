//! The timed path: release each job, see it complete, record it.

mod slots;

use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, Result, ensure};
use kernels::abi::Report;
use model::clock::ClockMap;
use model::rows::JobRow;
use model::{GpuTime, HostTime, Nanos};
use processes::SharedCount;
use serde::{Deserialize, Serialize};
use testbench::StopFlag;
use testbench::time::{now, wait_until};

use crate::gpu::GATE_LEAD;
use crate::recorder::Recorder;
use crate::timing::Release;
use crate::workload::{Capacity, Completion, JobId, JobOutcome, Workload};
use crate::{Lockstep, TaskSpec, TrialInputs};
use slots::{Slots, Slotted};

/// How long before a release a spinning task stops sleeping: more than a late wake-up takes.
const SPIN_BEFORE_RELEASE: Nanos = Nanos::millis(20);

/// When a task runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Window {
    pub start: HostTime,
    pub end: HostTime,
    /// Maps a release to the GPU's time, for gated launches.
    pub clock: ClockMap,
}

/// The most time that it could take to go through a task's backlog once the task has stopped.
/// Fails if the jobs come so fast that this could take longer than the trial did.
pub(crate) fn backlog_time(spec: &TaskSpec, trial: &TrialInputs) -> Result<Nanos> {
    const SAMPLE: u64 = 4096;
    const LEAST_GAP: Nanos = Nanos(100);
    /// Drawing one release takes less than this, even on a crowded core.
    const PER_JOB: Nanos = Nanos::micros(1);
    let timing = &spec.timing;
    let (Some(horizon), Some(Release::At(last))) =
        (trial.horizon, timing.releases(trial.seed).nth(SAMPLE as usize))
    else {
        return Ok(Nanos::ZERO);
    };
    let gap = ((last - timing.release) / SAMPLE as i64).max(Nanos(1));
    let span = timing.until.map_or(horizon, |until| until.min(horizon)) - timing.release;
    let jobs = (span.unsigned() / gap.unsigned()).min(timing.jobs.unwrap_or(u64::MAX));
    ensure!(
        jobs <= horizon.unsigned() / LEAST_GAP.unsigned(),
        "a job every {gap} is more than can be counted: give a `period` of at least {LEAST_GAP}, or none to run the jobs back to back"
    );
    Ok(PER_JOB * jobs)
}

pub(crate) struct JobLoop<'a> {
    spec: &'a TaskSpec,
    seed: [u64; 4],
    stop: &'a StopFlag,
    recorder: Recorder<JobRow>,
    capacity: Capacity,
    slots: Slots,
    /// How many jobs the workload has still to report the completion of.
    pending: usize,
    completed: u64,
    /// When a slot was last freed.
    last_done: HostTime,
    /// The jobs that the tasks in lockstep have completed between them, and how many tasks those are.
    lockstep: Option<(SharedCount, u64)>,
}

impl<'a> JobLoop<'a> {
    pub(crate) fn new(
        spec: &'a TaskSpec,
        trial: &TrialInputs,
        stop: &'a StopFlag,
        recorder: Recorder<JobRow>,
        capacity: Capacity,
    ) -> Result<Self> {
        let capacity = if spec.lockstep { Capacity::ONE } else { capacity };
        let open = || {
            let Lockstep { tasks, count_file } =
                trial.lockstep.as_ref().context("`lockstep` needs a trial")?;
            anyhow::Ok((SharedCount::open(count_file)?, *tasks))
        };
        let lockstep = spec.lockstep.then(open).transpose()?;
        Ok(Self {
            spec,
            seed: trial.seed,
            stop,
            recorder,
            capacity,
            slots: Slots::new(capacity.in_flight()),
            pending: 0,
            completed: 0,
            last_done: HostTime(0),
            lockstep,
        })
    }

    /// Waits until the tasks in lockstep with it have completed as many jobs. The next job is released then.
    fn await_lockstep(&mut self, is_last: bool, end: HostTime, spins: bool) {
        const POLL_INTERVAL: Nanos = Nanos::micros(50);
        let Some((count, tasks)) = &self.lockstep else { return };
        count.word().fetch_add(1, SeqCst);
        while !is_last
            && count.word().load(SeqCst) < self.completed * tasks
            && self.last_done < end
            && !self.stop.is_raised()
        {
            self.last_done = if spins {
                now()
            } else {
                wait_until(now() + POLL_INTERVAL, Nanos::ZERO, self.stop)
            };
        }
    }

    /// Runs until the jobs are done, the window ends or the flag is raised, and returns that time.
    pub(crate) fn run(mut self, work: &mut dyn Workload, window: Window) -> Result<HostTime> {
        let Window { start, end, clock } = window;
        let (spec, gated) = (self.spec, self.spec.is_gated());
        let lead = if gated { GATE_LEAD } else { Nanos::ZERO };
        let spins = spec.spins();
        let spin = if spins { SPIN_BEFORE_RELEASE } else { Nanos::ZERO };

        self.slots.open_at(start + spec.timing.release);
        let row = |(release, job)| match release {
            Release::At(offset) => JobRow::released(job, start + offset),
            Release::AfterPrevious => {
                JobRow { scheduled: false, ..JobRow::released(job, HostTime(0)) }
            }
        };
        let jobs = if spec.kind.is_endless() { 1 } else { usize::MAX };
        let mut upcoming = spec.timing.releases(self.seed).zip(0..).take(jobs).map(row).peekable();

        let ended = loop {
            let is_past = spec.timing.until.is_some_and(|until| self.last_done >= start + until);
            let next = upcoming.peek().copied().filter(|job| job.scheduled || !is_past);
            if next.is_none() && self.slots.all_free() {
                return Ok(self.last_done.max(start));
            }
            let next = next.filter(|job| job.release < end);
            let due = next.map_or(end, |job| job.release - lead);
            let time =
                if self.slots.all_free() { work.idle_until(due, spin, self.stop)? } else { now() };
            if time >= end || self.stop.is_raised() {
                // `time` may be from before a long preemption, whose releases must still count.
                break now().min(end);
            }
            let next_with_slot = next.zip(self.slots.next_free());
            if let Some((job, slot)) = next_with_slot.filter(|_| time >= due) {
                let gate = (gated && job.scheduled).then(|| clock.to_gpu(job.release));
                work.submit(JobId { number: job.job, slot }, gate)?;
                self.slots.insert(JobRow { issue: Some(time), ..job });
                self.pending += 1;
                upcoming.next();
            } else if let Some(completion) = work.poll(end, next_with_slot.map(|_| due))? {
                self.pending -= 1;
                let Completion { job, outcome, seen, .. } = completion;
                if outcome == JobOutcome::Stopped || seen > end || self.stop.was_raised_by(seen) {
                    break seen.min(end);
                }
                self.record_completed(completion);
                self.last_done = work.clean_up_job(next.as_ref()).unwrap_or(seen);
                self.await_lockstep(next.is_none(), end, spins);
                self.slots.free(job.slot, self.last_done);
            }
        };

        self.stop.raise();
        while self.pending > 0 {
            self.pending -= usize::from(work.poll(end, None)?.is_some());
        }
        self.record_unfinished(upcoming, ended);
        Ok(ended)
    }

    /// Records a job that finished or failed. Either way it has an end, so its row is `finished`.
    fn record_completed(&mut self, completion: Completion) {
        let Completion { job, outcome, seen, report, first_byte } = completion;
        let row = with_release(self.slots.remove(job), self.capacity, self.last_done);
        let field = |pick: fn(Report) -> u64| report.map(pick).filter(|&value| value > 0);
        self.recorder.record(JobRow {
            done: seen,
            finished: outcome != JobOutcome::Stopped,
            first_byte,
            failure: if let JobOutcome::Failed(failure) = outcome { Some(failure) } else { None },
            device_start: field(|report| report.start).map(GpuTime),
            device_end: field(|report| report.end).map(GpuTime),
            cycles: field(|report| report.cycles),
            work: field(|report| report.work),
            ..row
        });
        self.completed += 1;
    }

    /// Records, in job order, the jobs that had been released by `ended` and had not completed.
    ///
    /// An overloaded task can leave millions. Past the first few thousand, ever fewer get a row, which
    /// then stands for those since the row before. A job that was submitted always gets one, as do
    /// the last and the last to miss.
    fn record_unfinished(mut self, upcoming: impl Iterator<Item = JobRow>, ended: HostTime) {
        const ROWS_PER_DOUBLING: u64 = 4096;
        let is_running = |place| match self.capacity {
            Capacity::Queued(_) => place == 0,
            Capacity::Concurrent(jobs) => place < jobs as u64,
        };
        let released = |((job, _), place): &(Slotted, u64)| match job.scheduled {
            true => job.release < ended,
            false => is_running(*place) && job.issue.is_some(),
        };
        let deadline = self.spec.timing.deadline;
        let missed = |job: &JobRow| deadline.is_some_and(|deadline| ended - job.release > deadline);
        let mut backlog =
            self.slots.into_backlog(upcoming).zip(0..).take_while(released).peekable();
        while let Some((slotted @ (job, _), place)) = backlog.next() {
            let stride = 1 << (place / ROWS_PER_DOUBLING).max(1).ilog2();
            if place % stride == 0
                || job.issue.is_some()
                || backlog.peek().is_none_or(|((next, _), _)| missed(next) != missed(&job))
            {
                let job = with_release(slotted, self.capacity, self.last_done);
                self.recorder.record_blocking(JobRow {
                    done: ended,
                    held_up: job.held_up || !is_running(place),
                    ..job
                });
            }
        }
    }
}

/// Fills in what depends on when there was room for the job to run: whether a scheduled job was
/// held up, and when any other was released. A queued job has room once the one before it is done.
fn with_release((job, free_since): Slotted, capacity: Capacity, last_done: HostTime) -> JobRow {
    let had_room = match capacity {
        Capacity::Queued(_) => last_done,
        Capacity::Concurrent(_) => free_since,
    };
    match job.scheduled {
        true => JobRow { held_up: had_room > job.release, ..job },
        false => JobRow { release: had_room, ..job },
    }
}

#[cfg(test)]
mod tests {
    use model::rows::Rows;

    use super::*;
    use crate::kinds::spin::{Length, Spin};
    use crate::recorder::CAPACITY;
    use crate::{Arrivals, Kind, Timing};

    const MS: Nanos = Nanos::millis(1);

    /// What a script sees when it is polled.
    struct Poll<'a> {
        start: HostTime,
        stop: &'a StopFlag,
        /// In the order of submission.
        in_flight: Vec<JobId>,
        next_due: Option<HostTime>,
    }

    impl Poll<'_> {
        fn complete(
            &mut self,
            number: u64,
            outcome: JobOutcome,
            seen: HostTime,
        ) -> Option<Completion> {
            let place = self.in_flight.iter().rposition(|job| job.number == number).unwrap();
            Some(Completion::new(self.in_flight.remove(place), outcome, seen))
        }

        fn finish(&mut self, number: u64, after_start: Nanos) -> Option<Completion> {
            self.complete(number, JobOutcome::Finished, self.start + after_start)
        }

        fn stop_oldest(&mut self) -> Option<Completion> {
            self.complete(self.in_flight[0].number, JobOutcome::Stopped, now())
        }
    }

    struct Scripted<'a, F>(Poll<'a>, F);

    impl<F: FnMut(&mut Poll) -> Option<Completion>> Workload for Scripted<'_, F> {
        fn submit(&mut self, job: JobId, _: Option<GpuTime>) -> Result<()> {
            self.0.in_flight.push(job);
            Ok(())
        }
        fn poll(&mut self, _: HostTime, next_due: Option<HostTime>) -> Result<Option<Completion>> {
            self.0.next_due = next_due;
            Ok(self.1(&mut self.0))
        }
        fn warm_up(&mut self) -> Result<bool> {
            Ok(false)
        }
        fn reset(&mut self) -> Result<()> {
            Ok(())
        }
    }

    fn every(period: Nanos) -> Arrivals {
        Arrivals::Periodic(period.into())
    }

    /// The rows of a task that started five seconds ago, so that no release before then is waited for.
    fn run(
        capacity: Capacity,
        arrivals: Arrivals,
        jobs: u64,
        script: impl FnMut(&mut Poll) -> Option<Completion>,
    ) -> Vec<JobRow> {
        let kind = Kind::Spin(Spin { length: Length::Iterations(1), shape: Default::default() });
        let spec = TaskSpec {
            timing: Timing { arrivals, jobs: Some(jobs), ..Timing::default() },
            ..TaskSpec::new("a", "cpu".parse().unwrap(), kind)
        };
        let (start, stop) = (now() - Nanos::secs(5), StopFlag::on_host());
        let (recorder, mut reader) =
            Recorder::new(CAPACITY, JobRow::released(0, start), |rows| &mut rows.jobs);
        let poll = Poll { start, stop: &stop, in_flight: Vec::new(), next_due: None };
        let window = Window { start, end: HostTime::NEVER, clock: ClockMap::IDENTITY };
        JobLoop::new(&spec, &TrialInputs::standalone(None), &stop, recorder, capacity)
            .unwrap()
            .run(&mut Scripted(poll, script), window)
            .unwrap();
        let mut rows = Rows::default();
        reader.drain(&mut rows);
        rows.jobs
    }

    /// Finishes each job named at that many milliseconds after the start, and then stops the rest.
    fn finishing(ends: &[(u64, u64)]) -> impl FnMut(&mut Poll) -> Option<Completion> {
        let mut ends = ends.iter();
        move |poll| match ends.next() {
            Some(&(job, millis)) => poll.finish(job, MS * millis),
            None => poll.stop_oldest(),
        }
    }

    fn column<T>(jobs: &[JobRow], field: impl Fn(&JobRow) -> T) -> Vec<T> {
        jobs.iter().map(field).collect()
    }

    /// Five jobs, of which the last was released a second ago. The flag rises as the first is polled.
    fn stopped_in_first_job(seen: fn(HostTime) -> HostTime) -> Vec<JobRow> {
        run(Capacity::ONE, every(Nanos::secs(1)), 5, |poll| {
            poll.stop.raise();
            poll.complete(0, JobOutcome::Finished, seen(poll.start))
        })
    }

    fn finished(jobs: &[JobRow]) -> Vec<bool> {
        jobs.iter().map(|job| job.finished).collect()
    }

    #[test]
    fn a_task_held_up_until_it_is_stopped_keeps_the_jobs_released_meanwhile() {
        let jobs = stopped_in_first_job(|start| start + Nanos::millis(1));
        assert_eq!(finished(&jobs), [true, false, false, false, false]);
        assert_eq!(jobs[0].done - jobs[0].release, Nanos::millis(1));
        assert!(jobs[1].done - jobs[1].release >= Nanos::secs(4));
    }

    #[test]
    fn a_job_seen_after_the_stop_is_unfinished() {
        assert_eq!(finished(&stopped_in_first_job(|_| now())), [false; 5]);
    }

    #[test]
    fn a_concurrent_job_is_held_up_only_if_no_slot_was_free_at_its_release() {
        let ends = [(1, 15), (2, 35), (3, 38), (4, 45), (0, 50)];
        let jobs = run(Capacity::Concurrent(2), every(MS * 10), 5, finishing(&ends));
        assert_eq!(column(&jobs, |job| job.job), [1, 2, 3, 4, 0]);
        assert_eq!(column(&jobs, |job| job.held_up), [false, false, true, false, false]);
        assert_eq!(
            column(&jobs, |job| job.done - job.release),
            [5, 15, 8, 5, 50].map(Nanos::millis)
        );
    }

    #[test]
    fn a_queued_job_is_held_up_by_the_one_before_it_though_it_had_a_slot() {
        let jobs =
            run(Capacity::Queued(8), every(MS * 10), 5, finishing(&[(0, 15), (1, 18), (2, 25)]));
        assert_eq!(finished(&jobs), [true, true, true, false, false]);
        assert_eq!(column(&jobs, |job| job.held_up), [false, true, false, false, true]);
    }

    #[test]
    fn concurrent_jobs_with_no_schedule_are_each_released_as_a_slot_is_freed() {
        let jobs =
            run(Capacity::Concurrent(2), Arrivals::BackToBack, 9, finishing(&[(1, 3), (0, 7)]));
        assert_eq!(column(&jobs, |job| job.job), [1, 0, 2, 3]);
        assert_eq!(finished(&jobs), [true, true, false, false]);
        assert_eq!(
            column(&jobs, |job| job.release - jobs[1].release),
            [0, 0, 3, 7].map(Nanos::millis)
        );
    }

    #[test]
    fn a_failed_job_has_an_end_and_the_task_goes_on() {
        let jobs = run(Capacity::ONE, every(MS), 3, |poll| {
            poll.complete(poll.in_flight[0].number, JobOutcome::Failed(503), now())
        });
        assert_eq!(finished(&jobs), [true; 3]);
        assert_eq!(column(&jobs, |job| job.failure), [Some(503); 3]);
    }

    #[test]
    fn poll_is_told_of_the_next_release_only_while_a_slot_is_free() {
        let hour = Nanos::secs(3600);
        for (slots, expected) in [(1, None), (2, Some(hour))] {
            run(Capacity::Concurrent(slots), every(hour), 2, |poll| {
                assert_eq!(poll.next_due.map(|due| due - poll.start), expected);
                poll.stop_oldest()
            });
        }
    }

    #[test]
    fn thousands_left_in_flight_are_recorded_last_and_in_job_order() {
        const SLOTS: u64 = 10_000;
        // The newest job always completes, so that one slot is used again and again.
        let ends = Vec::from_iter((SLOTS - 1..SLOTS + 99).map(|job| (job, 1000)));
        let capacity = Capacity::Concurrent(SLOTS as usize);
        let ends = [&ends[..], &[(0, 1000)]].concat();
        let jobs = run(capacity, every(Nanos::micros(1)), SLOTS + 102, finishing(&ends));
        let (ended, left) = jobs.split_at(ends.len());
        assert!(ended.iter().all(|job| job.finished) && left.iter().all(|job| !job.finished));
        assert!(left.iter().map(|job| job.job).eq((1..SLOTS - 1).chain(SLOTS + 99..SLOTS + 102)));
        assert!(left.iter().all(|job| job.held_up == (job.job >= SLOTS)));
    }
}
