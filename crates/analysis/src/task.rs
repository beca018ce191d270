//! One task's records in one or more trials.

use anyhow::Result;
use itertools::Itertools;
use model::rows::{BlockRow, IntervalRow, PageRow};
use model::run::{Recording, TaskRun};
use model::{GpuTime, HostTime, Nanos};

use crate::Statistic::{P50, P90, P99};
use crate::TaskSummary;
use crate::jobs::JobTally;
use crate::metrics::{
    BYTES_PER_S, FAILURE_RATIO, FIRST_BYTE, GAP, JOBS_PER_S, MISS_RATIO, Metric, RESPONSE,
    RUNNING_SHARE, START_DELAY,
};
use crate::presence::Presence;
use crate::progress::ProgressTally;
use crate::trace::TaskRecords;
use crate::turns::{PageIntervals, TurnTally};
use crate::variance::{MetricId, SECTIONS, Variance};

/// The metrics whose noise is measured.
const WITH_VARIANCE: [Metric; 12] = [
    RESPONSE.at(P50),
    RESPONSE.at(P90),
    RESPONSE.at(P99),
    START_DELAY.at(P50),
    FIRST_BYTE.at(P50),
    FIRST_BYTE.at(P99),
    MISS_RATIO,
    FAILURE_RATIO,
    JOBS_PER_S,
    BYTES_PER_S,
    RUNNING_SHARE,
    GAP.at(P50),
];

/// The value of each of those metrics in one section or one repeat.
type Values = [Option<f64>; WITH_VARIANCE.len()];

#[derive(Clone, Default)]
pub(crate) struct TaskTally {
    jobs: JobTally,
    progress: ProgressTally,
    turns: TurnTally,
    /// The time from the task's first release to its end.
    window: Nanos,
    /// The part of `window` over which the throughput of its jobs is taken.
    job_window: Nanos,
    dropped: u64,
    lost: bool,
    /// The most SMs that its blocks used in one trial.
    sms_used: usize,
    sections: Vec<Values>,
    repeats: Vec<Values>,
    presences: Vec<Option<Presence>>,
}

impl TaskTally {
    /// Adds each row to this tally, and to the one of `sections` that it belongs in, where `cuts` are
    /// the times between them. Returns how many rows there were, and the time of the last.
    fn fill(
        &mut self,
        records: &TaskRecords,
        sections: &mut [Self],
        cuts: &[HostTime],
    ) -> Result<(u64, HostTime)> {
        let (TaskRecords { task, clock, .. }, end) = (*records, end_of(records));
        let mut last_seen = HostTime(0);
        let section_at = |time| cuts.partition_point(|&cut| cut <= time);
        let job_rows = records.read_jobs(|row| {
            last_seen = last_seen.max(row.done);
            if task.records != Recording::Progress {
                // Every unfinished job is done at the same moment, the end.
                let time = if row.finished { row.done } else { row.release };
                self.jobs.add(&row, task, clock, &mut sections[section_at(time)].jobs);
            } else if row.finished {
                self.progress.add(&row, &mut sections[section_at(row.done)].progress);
            }
        })?;
        sections.iter().for_each(|section| self.jobs.merge_times(&section.jobs));
        let at_end = match records.has_overlapping_jobs() {
            true => self.jobs.at_end_of_overlapping(sections.iter().map(|section| &section.jobs)),
            false => self.jobs.at_end(),
        };
        self.jobs.close(at_end);
        sections.iter_mut().for_each(|section| section.jobs.close(at_end));

        let cuts: Vec<_> = cuts.iter().map(|&cut| clock.to_gpu(cut)).collect();
        let (mut section, mut last_stamp) = (0, None);
        let mut add = |row: IntervalRow| {
            // Intervals come in order, so the section only ever moves on.
            let mut from = row.start;
            while let Some(&cut) = cuts.get(section).filter(|&&cut| cut <= row.end) {
                sections[section].turns.add_running(from.min(cut), cut, end);
                (from, section) = (from.max(cut), section + 1);
            }
            sections[section].turns.add_running(from, row.end, end);
            self.turns.add_running(row.start, row.end, end);
            self.turns.add(row, end, &mut sections[section].turns);
            last_stamp = last_stamp.max(Some(row.end));
        };
        let interval_rows = records.read(&mut add)?;
        let mut pages = PageIntervals::new(task.facts.threshold_ns.unwrap_or_default());
        let page_rows =
            records.read(|row: PageRow| pages.add(&row, clock).into_iter().for_each(&mut add))?;
        pages.close().into_iter().for_each(add);
        sections.iter().for_each(|section| self.turns.merge_gaps(&section.turns));
        let last_seen = last_stamp.map_or(last_seen, |stamp| last_seen.max(clock.to_host(stamp)));
        Ok((job_rows + interval_rows + page_rows, last_seen))
    }

    /// The tally of one trial.
    pub(crate) fn read(records: &TaskRecords) -> Result<Self> {
        let (TaskRecords { trial, task, clock, .. }, end) = (*records, end_of(records));
        let release = trial.start + task.release_ns;
        let length = task.outcome.map_or(Nanos::ZERO, |outcome| outcome.ended - release);
        let window = (length / SECTIONS as i64).max(Nanos(1));
        let mut sections = vec![Self { window, job_window: window, ..Self::default() }; SECTIONS];
        let cuts = (1..SECTIONS as u64).map(|place| release + window * place).collect_vec();
        let mut tally = Self::default();
        let (rows, last_seen) = tally.fill(records, &mut sections, &cuts)?;

        let mut sms = vec![false; 1 << 12];
        records.read(|block: BlockRow| {
            sms.get_mut(block.sm as usize).into_iter().for_each(|used| *used = true)
        })?;
        tally.sms_used = sms.into_iter().filter(|&used| used).count();

        let written = task
            .outcome
            .map_or(0, |outcome| outcome.job_rows + outcome.interval_rows + outcome.page_rows);
        let unreadable = written.saturating_sub(rows);
        // Rates are taken over the time that the surviving records cover.
        let ended =
            task.outcome.filter(|_| unreadable == 0).map_or(last_seen, |outcome| outcome.ended);
        tally.window = (ended - release).max(Nanos::ZERO);
        tally.job_window = (tally.jobs.throughput_end(ended) - release).max(Nanos::ZERO);
        tally.dropped = task.outcome.map_or(0, |outcome| outcome.dropped_records) + unreadable;
        tally.lost = task.outcome.is_none() || unreadable > 0;
        if task.endless && task.facts.threshold_ns.is_some() && !tally.lost {
            tally.turns.add_first_wait(clock.to_gpu(release), end);
        }
        let presence = if task.records == Recording::Progress {
            tally.progress.close(release, ended, &mut sections[SECTIONS - 1].progress);
            tally.progress.presence(release, ended)
        } else {
            tally.jobs.presence(release, ended)
        };
        tally.presences.push((!tally.lost).then_some(presence));
        if !tally.lost {
            tally.sections = sections.iter().map(|section| section.values(task)).collect();
        }
        Ok(tally)
    }

    fn values(&self, task: &TaskRun) -> Values {
        values_of(&self.summary(task))
    }

    /// Adds the counts and times of another repeat, or of another copy.
    pub(crate) fn pool(&mut self, other: &Self) {
        self.jobs.merge(&other.jobs);
        self.progress.merge(&other.progress);
        self.turns.merge(&other.turns);
        self.window += other.window;
        self.job_window += other.job_window;
        self.dropped += other.dropped;
        self.lost |= other.lost;
        self.sms_used = self.sms_used.max(other.sms_used);
    }

    /// Adds one more repeat, whose own summary is `summary`.
    pub(crate) fn merge(&mut self, other: &Self, summary: &TaskSummary) {
        self.pool(other);
        self.sections.extend(&other.sections);
        self.repeats.push(values_of(summary));
        self.presences.extend(&other.presences);
    }

    /// The summary, with no baseline and no slowdown yet.
    pub(crate) fn summary(&self, task: &TaskRun) -> TaskSummary {
        // A program that ran to the end had no job, any more than an endless kernel has.
        let has_jobs = !task.endless && (!task.open_ended || self.jobs.has_finished_any());
        let jobs = match task.records {
            Recording::Progress => Some(self.progress.summary(self.window)),
            _ => has_jobs.then(|| self.jobs.summary(task, self.job_window, self.lost)),
        };
        let least_done = match has_jobs {
            // The next line might have stood for any number of jobs.
            _ if task.records == Recording::Progress => None,
            true => Some(task.facts.bytes_per_job.unwrap_or(1) as f64),
            false => task.facts.threshold_ns.map(Nanos::as_secs),
        };
        let mut summary = TaskSummary {
            group: task.group.clone(),
            kind: task.kind.clone(),
            copies: None,
            server: None,
            records: task.records,
            open_ended: task.open_ended,
            victim: task.victim,
            on_gpu: task.facts.gpu.is_some(),
            dropped_records: self.dropped,
            has_all_records: self.dropped == 0 && !self.lost,
            sms: task.facts.sms,
            sms_asked: task.facts.sms_asked,
            sms_used: Some(self.sms_used).filter(|&used| used > 0),
            sms_are: task.facts.sms_are,
            numa_node: task.facts.numa_node,
            iterations: task.facts.iterations,
            blocks: task.facts.blocks,
            jobs,
            turns: task
                .facts
                .threshold_ns
                .map(|threshold| self.turns.summary(threshold, self.window)),
            slowdown: None,
            alone: None,
            least_throughput: least_done.map(|done| done / self.window.as_secs()),
            variances: Vec::new(),
            presences: self.presences.clone(),
        };
        if !self.sections.is_empty() {
            summary.variances = self.variances(values_of(&summary));
        }
        summary
    }

    fn variances(&self, whole: Values) -> Vec<(MetricId, Variance)> {
        let variance = |(place, metric): (usize, Metric)| {
            let [sections, repeats] = [&self.sections, &self.repeats]
                .map(|parts| parts.iter().filter_map(|values| values[place]).collect_vec());
            Some((metric.id(), Variance::of(whole[place]?, &sections, &repeats)?))
        };
        WITH_VARIANCE.into_iter().enumerate().filter_map(variance).collect()
    }
}

fn values_of(summary: &TaskSummary) -> Values {
    WITH_VARIANCE.map(|metric| Some(metric.of_task(summary)?.value))
}

fn end_of(TaskRecords { task, clock, .. }: &TaskRecords) -> GpuTime {
    task.outcome.map_or(GpuTime(u64::MAX), |outcome| clock.to_gpu(outcome.ended))
}
