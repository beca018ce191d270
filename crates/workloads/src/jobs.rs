//! The timed path: release each job, see it complete, record it.

use std::collections::VecDeque;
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

use crate::gpu::{GATE_LEAD, MAX_IN_FLIGHT, Wait};
use crate::kinds::AnyKind;
use crate::recorder::Recorder;
use crate::timing::Release;
use crate::workload::{Done, Workload};
use crate::{Arrivals, Lockstep, TaskSpec, TrialInputs};

/// How long before a release a spinning task stops sleeping: more than a late wake-up takes.
const SPIN_BEFORE_RELEASE: Nanos = Nanos::millis(20);

/// When a task runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Window {
    pub start: HostTime,
    pub end: HostTime,
    /// For gated launches.
    pub clock: ClockMap,
}

/// The most time that it could take to go through a task's backlog once the task has stopped.
/// Fails if the jobs come so fast that this could take longer than the trial did.
pub(crate) fn backlog_time(spec: &TaskSpec, trial: &TrialInputs) -> Result<Nanos> {
    const SAMPLE: u64 = 4096;
    const LEAST_GAP: Nanos = Nanos(100);
    /// Ample for drawing one release, even on a crowded core.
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
    in_flight: VecDeque<JobRow>,
    /// How many of those the device has still to complete.
    on_device: usize,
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
    ) -> Result<Self> {
        let in_flight = VecDeque::with_capacity(MAX_IN_FLIGHT);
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
            in_flight,
            on_device: 0,
            last_done: HostTime(0),
            lockstep,
        })
    }

    /// Waits until the tasks in lockstep with it have each completed `jobs`. The next job is released then.
    fn keep_step(&mut self, jobs: u64, is_last: bool, end: HostTime, spins: bool) {
        const NAP: Nanos = Nanos::micros(50);
        let Some((count, tasks)) = &self.lockstep else { return };
        count.word().fetch_add(1, SeqCst);
        while !is_last
            && count.word().load(SeqCst) < jobs * tasks
            && self.last_done < end
            && !self.stop.is_raised()
        {
            self.last_done =
                if spins { now() } else { wait_until(now() + NAP, Nanos::ZERO, self.stop) };
        }
    }

    fn depth(&self) -> usize {
        let contends = !self.spec.victim
            && self.spec.queue_ahead
            && self.lockstep.is_none()
            && self.spec.timing.arrivals == Arrivals::BackToBack;
        match self.spec.device.is_gpu()
            && !self.spec.kind.is_endless()
            && self.spec.kind.params().host_part().is_none()
        {
            true if contends => 2,
            true if self.spec.is_gated() && self.spec.timing.arrivals != Arrivals::BackToBack => {
                MAX_IN_FLIGHT
            }
            _ => 1,
        }
    }

    /// Runs until the jobs are done, the window ends or the flag is raised, and returns that time.
    pub(crate) fn run(mut self, work: &mut dyn Workload, window: Window) -> Result<HostTime> {
        let Window { start, end, clock } = window;
        let (spec, depth, gated) = (self.spec, self.depth(), self.spec.is_gated());
        let lead = if gated { GATE_LEAD } else { Nanos::ZERO };
        // A CPU task that spun before its release would load the very core under study.
        let spins = spec.device.is_gpu() && spec.gpu.wait == Wait::Spin;
        let spin = if spins { SPIN_BEFORE_RELEASE } else { Nanos::ZERO };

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
            if next.is_none() && self.in_flight.is_empty() {
                return Ok(self.last_done.max(start));
            }
            let next = next.filter(|job| job.release < end);
            let due = next.map_or(end, |job| job.release - lead);
            let time = if self.in_flight.is_empty() {
                work.idle_until(due, spin, self.stop)?
            } else {
                now()
            };
            if time >= end || self.stop.is_raised() {
                // `time` may be from before a long preemption, whose releases must still count.
                break now().min(end);
            }
            if let Some(job) = next.filter(|_| time >= due && self.in_flight.len() < depth) {
                work.submit((gated && job.scheduled).then(|| clock.to_gpu(job.release)))?;
                self.in_flight.push_back(JobRow { issue: Some(time), ..job });
                self.on_device += 1;
                upcoming.next();
            } else if let Some(done) = work.poll(end)? {
                self.on_device -= 1;
                let cut_short = done.report.is_some_and(|report| report.stopped != 0);
                if cut_short || done.seen > end || self.stop.was_raised_by(done.seen) {
                    break done.seen.min(end);
                }
                let completed = self.in_flight[0].job + 1;
                self.complete(done);
                self.last_done = work.tidy(next.as_ref()).unwrap_or(self.last_done);
                self.keep_step(completed, next.is_none(), end, spins);
            }
        };

        self.stop.raise();
        while self.on_device > 0 {
            self.on_device -= usize::from(work.poll(end)?.is_some());
        }
        self.abandon(upcoming, ended);
        Ok(ended)
    }

    /// Fills in what depends on the job before.
    fn follow(&self, job: JobRow) -> JobRow {
        match job.scheduled {
            true => JobRow { held_up: self.last_done > job.release, ..job },
            false => JobRow { release: self.last_done, ..job },
        }
    }

    fn complete(&mut self, Done { seen, report }: Done) {
        let job = self.in_flight.pop_front().expect("a job was in flight");
        let figure = |pick: fn(Report) -> u64| report.map(pick).filter(|&figure| figure > 0);
        self.recorder.record(JobRow {
            done: seen,
            finished: true,
            device_start: figure(|report| report.start).map(GpuTime),
            device_end: figure(|report| report.end).map(GpuTime),
            cycles: figure(|report| report.cycles),
            work: figure(|report| report.work),
            ..self.follow(job)
        });
        self.last_done = seen;
    }

    /// Records the jobs that had been released by `ended`, and had not completed.
    ///
    /// An overloaded task can leave millions. Past the first few thousand, ever fewer get a row, which
    /// then stands for those since the row before. The last, and the last to miss, always get one.
    fn abandon(&mut self, upcoming: impl Iterator<Item = JobRow>, ended: HostTime) {
        const ROWS_PER_DOUBLING: u64 = 4096;
        let submitted = std::mem::take(&mut self.in_flight);
        let released = |(job, place): &(JobRow, u64)| match job.scheduled {
            true => job.release < ended,
            false => *place == 0 && job.issue.is_some(),
        };
        let deadline = self.spec.timing.deadline;
        let missed = |job: &JobRow| deadline.is_some_and(|deadline| ended - job.release > deadline);
        let mut backlog =
            submitted.into_iter().chain(upcoming).zip(0..).take_while(released).peekable();
        while let Some((job, place)) = backlog.next() {
            let stride = 1 << (place / ROWS_PER_DOUBLING).max(1).ilog2();
            if place % stride == 0
                || backlog.peek().is_none_or(|(next, _)| missed(next) != missed(&job))
            {
                let job = self.follow(job);
                self.recorder.record_patiently(JobRow {
                    done: ended,
                    held_up: job.held_up || place > 0,
                    ..job
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use model::rows::Rows;

    use super::*;
    use crate::kinds::spin::{Length, Spin};
    use crate::recorder::CAPACITY;
    use crate::{Kind, Timing};

    /// Its closure says when each job was seen to end.
    struct Scripted<F>(F);

    impl<F: FnMut() -> HostTime> Workload for Scripted<F> {
        fn submit(&mut self, _: Option<GpuTime>) -> Result<()> {
            Ok(())
        }
        fn poll(&mut self, _: HostTime) -> Result<Option<Done>> {
            Ok(Some(Done { seen: self.0(), report: None }))
        }
        fn warm_up(&mut self) -> Result<bool> {
            Ok(false)
        }
        fn reset(&mut self) -> Result<()> {
            Ok(())
        }
    }

    /// Five jobs, of which the last was released a second ago. The flag rises as the first is polled.
    fn stopped_in_first_job(seen: fn(HostTime) -> HostTime) -> Vec<JobRow> {
        let kind = Kind::Spin(Spin { length: Length::Iterations(1), shape: Default::default() });
        let arrivals = Arrivals::Periodic(Nanos::secs(1).into());
        let spec = TaskSpec {
            timing: Timing { arrivals, jobs: Some(5), ..Timing::default() },
            ..TaskSpec::new("a", "cpu".parse().unwrap(), kind)
        };
        let (start, stop) = (now() - Nanos::secs(5), StopFlag::on_host());
        let (recorder, mut tap) =
            Recorder::new(CAPACITY, JobRow::released(0, start), |rows| &mut rows.jobs);
        let mut work = Scripted(|| {
            stop.raise();
            seen(start)
        });
        let window = Window { start, end: HostTime::NEVER, clock: ClockMap::IDENTITY };
        JobLoop::new(&spec, &TrialInputs::standalone(None), &stop, recorder)
            .unwrap()
            .run(&mut work, window)
            .unwrap();
        let mut rows = Rows::default();
        tap.drain(&mut rows);
        rows.jobs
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
}
