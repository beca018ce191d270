//! One task's records in one or more trials, and how it compares with its solo run.

use anyhow::Result;
use model::rows::{BlockRow, IntervalRow, JobRow, PageRow};
use model::run::{TaskRun, Trial};
use model::{GpuTime, HostTime, Nanos};
use records::RunFolder;

use crate::jobs::JobTally;
use crate::trace::TaskRecords;
use crate::turns::{PageIntervals, TurnTally};
use crate::{Slowdown, Statistic, TaskSummary};

#[derive(Clone, Default)]
pub(crate) struct Tally {
    jobs: JobTally,
    turns: TurnTally,
    /// From its first release to its end.
    window: Nanos,
    dropped: u64,
    lost: bool,
    /// The most in one trial.
    sms_used: usize,
}

impl Tally {
    /// Adds each row to the tally that it belongs in, where `cuts` are the times between one tally
    /// and the next. Returns how many rows there were, and the time of the last.
    fn fill(
        records: &TaskRecords,
        tallies: &mut [Self],
        cuts: &[HostTime],
    ) -> Result<(u64, HostTime)> {
        let (TaskRecords { task, clock, .. }, end) = (*records, end_of(records));
        let mut last_seen = HostTime(0);
        let job_rows = records.read(|row: JobRow| {
            // Every unfinished job is done at the same moment, the end.
            let time = if row.finished { row.done } else { row.release };
            tallies[cuts.partition_point(|&cut| cut <= time)].jobs.add(&row, task, clock);
            last_seen = last_seen.max(row.done);
        })?;
        // A section with no job has a throughput too.
        let back_to_back = tallies.iter().any(|tally| tally.jobs.back_to_back);
        for tally in &mut *tallies {
            tally.jobs.back_to_back = back_to_back;
            tally.jobs.close();
        }
        let cuts: Vec<_> = cuts.iter().map(|&cut| clock.to_gpu(cut)).collect();
        let mut add = |row: IntervalRow| {
            let [first, last] =
                [row.start, row.end].map(|at| cuts.partition_point(|&cut| cut <= at));
            let mut from = row.start;
            for (tally, &cut) in tallies.iter_mut().zip(&cuts).take(last).skip(first) {
                tally.turns.add_running(std::mem::replace(&mut from, cut), cut, end);
            }
            tallies[last].turns.add_running(from, row.end, end);
            tallies[last].turns.add(row, end);
            last_seen = last_seen.max(clock.to_host(row.end));
        };
        let interval_rows = records.read(&mut add)?;
        let mut pages = PageIntervals::new(task.facts.threshold_ns.unwrap_or_default());
        let page_rows =
            records.read(|row: PageRow| pages.add(&row, clock).into_iter().for_each(&mut add))?;
        pages.close().into_iter().for_each(add);
        Ok((job_rows + interval_rows + page_rows, last_seen))
    }

    /// Its time cut into `count` equal parts. None, if it is not known when it ended.
    pub(crate) fn read_sections(records: &TaskRecords, count: usize) -> Result<Vec<Self>> {
        let Some(outcome) = records.task.outcome else { return Ok(Vec::new()) };
        let from = records.trial.start + records.task.release_ns;
        let window = ((outcome.ended - from) / count as i64).max(Nanos(1));
        let mut tallies = vec![Self { window, ..Self::default() }; count];
        let cuts: Vec<_> = (1..count as u64).map(|place| from + window * place).collect();
        Self::fill(records, &mut tallies, &cuts)?;
        Ok(tallies)
    }

    pub(crate) fn read(
        folder: &RunFolder,
        number: usize,
        trial: &Trial,
        index: usize,
    ) -> Result<Self> {
        let records @ TaskRecords { task, clock, .. } =
            TaskRecords::new(folder, number, trial, index)?;
        let (mut tally, end) = (Self::default(), end_of(&records));
        let (rows, last_seen) = Self::fill(&records, std::slice::from_mut(&mut tally), &[])?;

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
        tally.window = (ended - (trial.start + task.release_ns)).max(Nanos::ZERO);
        tally.dropped = task.outcome.map_or(0, |outcome| outcome.dropped_records) + unreadable;
        tally.lost = task.outcome.is_none() || unreadable > 0;
        if task.endless && task.facts.threshold_ns.is_some() && !tally.lost {
            tally.turns.add_first_wait(clock.to_gpu(trial.start + task.release_ns), end);
        }
        Ok(tally)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.jobs.merge(&other.jobs);
        self.turns.merge(&other.turns);
        self.window += other.window;
        self.dropped += other.dropped;
        self.lost |= other.lost;
        self.sms_used = self.sms_used.max(other.sms_used);
    }

    pub(crate) fn summary(&self, task: &TaskRun, alone: Option<&Self>) -> TaskSummary {
        let mut summary = TaskSummary {
            group: task.group.clone(),
            kind: task.kind.clone(),
            open_ended: task.open_ended,
            victim: task.victim,
            on_gpu: task.facts.gpu.is_some(),
            dropped_records: self.dropped,
            whole: self.dropped == 0 && !self.lost,
            sms: task.facts.sms,
            sms_asked: task.facts.sms_asked,
            sms_used: Some(self.sms_used).filter(|&used| used > 0),
            sms_are: task.facts.sms_are,
            numa_node: task.facts.numa_node,
            iterations: task.facts.iterations,
            jobs: (!task.endless).then(|| self.jobs.summary(task, self.window, self.lost)),
            turns: task
                .facts
                .threshold_ns
                .map(|threshold| self.turns.summary(threshold, self.window)),
            slowdown: None,
            alone: alone.map(|alone| Box::new(alone.summary(task, None))),
        };
        summary.slowdown = summary.alone.as_deref().map(|alone| slowdown(&summary, alone));
        summary
    }
}

fn end_of(TaskRecords { task, clock, .. }: &TaskRecords) -> GpuTime {
    task.outcome.map_or(GpuTime(u64::MAX), |outcome| clock.to_gpu(outcome.ended))
}

fn ratio(over: f64, under: f64) -> Option<f64> {
    Some(over / under).filter(|ratio| ratio.is_finite())
}

fn slowdown(beside: &TaskSummary, alone: &TaskSummary) -> Slowdown {
    let rate = |task: &TaskSummary| match &task.jobs {
        Some(jobs) => jobs.jobs_per_s,
        None => task.turns.as_ref()?.running_share,
    };
    let throughput = rate(alone).zip(rate(beside)).and_then(|(alone, beside)| ratio(alone, beside));
    let mut slowdown = Slowdown { throughput, ..Slowdown::default() };

    let [Some(beside), Some(alone)] =
        [beside, alone].map(|task| task.jobs.as_ref()?.response_ns.as_ref())
    else {
        return slowdown;
    };
    [slowdown.p50, slowdown.p99, slowdown.max] = [Statistic::P50, Statistic::P99, Statistic::Max]
        .map(|statistic| {
            // Over a lower bound, the ratio would bound nothing.
            if alone.lower_bound.contains(&statistic) {
                return None;
            }
            if beside.lower_bound.contains(&statistic) {
                slowdown.lower_bound.push(statistic);
            }
            if beside.too_few.contains(&statistic) || alone.too_few.contains(&statistic) {
                slowdown.too_few.push(statistic);
            }
            ratio(beside.get(statistic)?.as_secs(), alone.get(statistic)?.as_secs())
        });
    slowdown
}
