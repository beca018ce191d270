//! Tallying the intervals in which tasks held a device: slices, gaps and switches.

use itertools::Itertools;
use model::clock::ClockMap;
use model::rows::{IntervalRow, PageRow};
use model::run::{Recording, TaskRun, Trial};
use model::{GpuTime, Nanos};

use crate::bounds::is_stall;
use crate::distribution::Samples;
use crate::{Distribution, TurnSummary};

/// Lengths are differences of the device's own stamps, so the clock mapping's error is not in them.
#[derive(Clone, Default)]
pub(crate) struct TurnTally {
    running: Nanos,
    waiting: Nanos,
    slices: Samples,
    gaps: Samples,
    /// The longest gap so far, including those that are still in its sections.
    longest_gap: Option<Nanos>,
    /// The shortest stall that the end of a trial cut short.
    cut_gap: Option<Nanos>,
    first_start: Option<GpuTime>,
    previous: Option<IntervalRow>,
}

impl TurnTally {
    /// `end` is the end of the point. What follows it shows tasks stopping, not contending.
    /// The gap before the row goes to `section`, and comes back with [`merge_gaps`](Self::merge_gaps).
    pub(crate) fn add(&mut self, row: IntervalRow, end: GpuTime, section: &mut Self) {
        self.first_start.get_or_insert(row.start);
        if !row.first && !row.last && row.end <= end {
            self.slices.add(row.end - row.start);
        }
        let before =
            self.previous.replace(row).filter(|before| !row.first && before.index + 1 == row.index);
        if let Some(before) = before.filter(|before| before.end < end) {
            self.wait(before.end, row.start, end, row.start <= end)
                .inspect(|&gap| section.gaps.add(gap));
        }
    }

    /// Adds running time. It is separate from [`add`](Self::add), since one interval may reach over several tallies.
    pub(crate) fn add_running(&mut self, from: GpuTime, to: GpuTime, end: GpuTime) {
        self.running += to.min(end) - from.min(end);
    }

    /// Counts the wait for its first turn, for a task that is one job released at `release`.
    pub(crate) fn add_first_wait(&mut self, release: GpuTime, end: GpuTime) {
        // Less than this is a launch, and no gap.
        const LAUNCH: Nanos = Nanos::millis(1);
        let first_start = self.first_start.unwrap_or(GpuTime(u64::MAX));
        if first_start.min(end) - release > LAUNCH {
            self.wait(release, first_start, end, false).inspect(|&gap| self.gaps.add(gap));
        }
    }

    /// A wait that is no `ordinary` gap counts as one only if it is the longest: starvation must show.
    fn wait(&mut self, from: GpuTime, to: GpuTime, end: GpuTime, ordinary: bool) -> Option<Nanos> {
        let length = to.min(end) - from;
        self.waiting += length;
        let counts = ordinary || self.longest_gap < Some(length);
        if to > end && is_stall(length, self.longest_gap) {
            self.cut_gap.get_or_insert(length);
        }
        self.longest_gap = self.longest_gap.max(Some(length));
        counts.then_some(length)
    }

    pub(crate) fn merge_gaps(&mut self, section: &Self) {
        self.gaps.merge(&section.gaps);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.running += other.running;
        self.waiting += other.waiting;
        self.slices.merge(&other.slices);
        self.gaps.merge(&other.gaps);
        self.cut_gap = self.cut_gap.into_iter().chain(other.cut_gap).min();
    }

    pub(crate) fn summary(&self, threshold_ns: Nanos, window: Nanos) -> TurnSummary {
        TurnSummary {
            threshold_ns,
            running_ns: self.running,
            waiting_ns: self.waiting,
            running_share: (window > Nanos::ZERO)
                .then(|| (self.running.as_secs() / window.as_secs()).min(1.0)),
            slice_ns: self.slices.if_any(),
            gap_ns: self
                .cut_gap
                .into_iter()
                .fold(self.gaps.distribution(), Distribution::censored_from),
        }
    }
}

/// Turns a watched copy's pages into the intervals in which it was moving.
pub(crate) struct PageIntervals {
    threshold: Nanos,
    /// The open interval, its job and its last page.
    open: Option<(IntervalRow, u64, u32)>,
}

impl PageIntervals {
    pub(crate) fn new(threshold: Nanos) -> Self {
        Self { threshold, open: None }
    }

    /// Returns the interval that this page closes, if it closes one.
    pub(crate) fn add(&mut self, row: &PageRow, clock: &ClockMap) -> Option<IntervalRow> {
        let time = row.seen_by_gpu.or(row.seen_by_cpu.map(|time| clock.to_gpu(time)))?;
        // Dropped rows end the series as the end of a job does, so that they never pass for a gap.
        let follows =
            self.open.is_some_and(|(_, job, page)| job == row.job && page + 1 == row.page);
        if let Some((interval, _, page)) =
            self.open.as_mut().filter(|(open, ..)| follows && time - open.end <= self.threshold)
        {
            (interval.end, *page) = (interval.end.max(time), row.page);
            return None;
        }
        let index = self.open.map_or(0, |(open, ..)| open.index + 1);
        let next = IntervalRow { index, start: time, end: time, first: !follows, last: false };
        self.open
            .replace((next, row.job, row.page))
            .map(|(closed, ..)| IntervalRow { last: !follows, ..closed })
    }

    pub(crate) fn close(self) -> Option<IntervalRow> {
        self.open.map(|(open, ..)| IntervalRow { last: true, ..open })
    }
}

/// The monitors whose hand-overs are context switches and nothing else, by their number in the trial.
///
/// They are all the compute tasks on their GPU, each in a context of its own; or all the tasks that
/// may run on their core. If two devices have such monitors, the point has no switch time.
pub(crate) fn switching_monitors(trial: &Trial) -> Option<Vec<usize>> {
    let place =
        |task: &TaskRun| (task.facts.gpu, task.facts.core.filter(|_| task.facts.gpu.is_none()));
    let has_unpinned_task = trial.tasks.iter().any(|task| place(task) == (None, None));
    let computing = trial
        .tasks
        .iter()
        .enumerate()
        .filter(|(_, task)| task.records != Recording::Copies || task.facts.sms.is_some());
    let places = computing.into_group_map_by(|(_, task)| place(task));
    let fit = places.into_iter().filter(|((gpu, _), tasks)| {
        let apart = if gpu.is_some() {
            tasks.iter().map(|(_, task)| task.process).all_unique() && !tasks[0].1.facts.mps
        } else {
            !has_unpinned_task
        };
        tasks.len() > 1 && apart && tasks.iter().all(|(_, task)| task.records == Recording::Turns)
    });
    Some(fit.exactly_one().ok()?.1.into_iter().map(|(index, _)| index).collect())
}

/// From each monitor's last stamp to the next monitor's first. Negative if they ran at once.
///
/// A monitor cannot see another's turn that is within its `threshold`. The two intervals then overlap
/// by that turn, and there is no last stamp to measure from.
pub(crate) fn switches(
    monitors: Vec<impl IntoIterator<Item = IntervalRow>>,
    threshold: Nanos,
    end: GpuTime,
    mut take: impl FnMut(GpuTime, Nanos),
) {
    let mut turns = monitors
        .into_iter()
        .enumerate()
        .map(|(monitor, rows)| rows.into_iter().map(move |row| (monitor, row)))
        .kmerge_by(|a, b| a.1.start < b.1.start)
        .take_while(|(_, row)| row.start <= end);
    let Some((mut from, mut before)) = turns.next() else { return };
    for (to, after) in turns {
        let switch = after.start - before.end;
        let counts = match switch < Nanos::ZERO {
            true => before.end.min(after.end) - after.start > threshold,
            // A launch or an exit is no switch.
            false => !(before.last || after.first),
        };
        if from != to && counts {
            take(after.start, switch);
        }
        if after.end >= before.end {
            (from, before) = (to, after);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn switches(monitors: &[Vec<IntervalRow>], threshold: Nanos, end: GpuTime) -> Samples {
        let mut samples = Samples::default();
        super::switches(monitors.to_vec(), threshold, end, |_, switch| samples.add(switch));
        samples
    }
    use crate::Statistic::*;

    fn job(intervals: &[(u64, u64)]) -> Vec<IntervalRow> {
        let row = |(index, &(start, end)): (usize, &(u64, u64))| IntervalRow {
            index: index as u64,
            start: GpuTime(start),
            end: GpuTime(end),
            first: index == 0,
            last: index + 1 == intervals.len(),
        };
        intervals.iter().enumerate().map(row).collect()
    }

    fn summary(rows: Vec<IntervalRow>, end: u64) -> TurnSummary {
        let (mut tally, mut section) = (TurnTally::default(), TurnTally::default());
        for row in rows {
            tally.add_running(row.start, row.end, GpuTime(end));
            tally.add(row, GpuTime(end), &mut section);
        }
        tally.merge_gaps(&section);
        tally.summary(Nanos(1), Nanos(end as i64))
    }

    #[test]
    fn slices_leave_out_the_first_and_last_interval_and_all_after_the_end() {
        let turns = summary(job(&[(0, 30), (100, 200), (300, 400), (450, 460), (470, 480)]), 420);
        assert_eq!(
            turns.slice_ns.map(|slices| (slices.count, slices.get(Min))),
            Some((2, Some(Nanos(100))))
        );
        assert_eq!((turns.gap_ns.count, turns.gap_ns.get(Min)), (2, Some(Nanos(70))));
        assert_eq!((turns.running_ns, turns.waiting_ns), (Nanos(230), Nanos(190)));
    }

    #[test]
    fn a_gap_that_lasts_to_the_end_is_not_hidden() {
        let gaps = summary(job(&[(0, 10), (1_010, 1_020)]), 1_000).gap_ns;
        assert!(gaps.get(Max) == Some(Nanos(990)) && gaps.lower_bound.contains(&Max));
    }

    #[test]
    fn an_ordinary_gap_that_the_end_cuts_short_makes_no_bound() {
        let gaps = summary(job(&[(0, 10), (100, 110), (300, 310)]), 205).gap_ns;
        assert!(gaps.get(Max) == Some(Nanos(95)) && gaps.lower_bound.is_empty());
    }

    #[test]
    fn starvation_from_the_start_is_a_gap_and_a_launch_is_not() {
        let gaps = |rows: Vec<IntervalRow>| {
            let (mut tally, end) = (TurnTally::default(), GpuTime(9_000_000));
            rows.into_iter().for_each(|row| tally.add(row, end, &mut TurnTally::default()));
            tally.add_first_wait(GpuTime(0), end);
            let turns = tally.summary(Nanos(1), Nanos::millis(9));
            (turns.waiting_ns, turns.gap_ns.get(Max), turns.gap_ns.lower_bound.contains(&Max))
        };
        assert_eq!(gaps(job(&[(8_000, 9_000_000)])), (Nanos::ZERO, None, false));
        assert_eq!(
            gaps(job(&[(7_000_000, 9_000_000)])),
            (Nanos::millis(7), Some(Nanos::millis(7)), false)
        );
        assert_eq!(gaps(Vec::new()), (Nanos::millis(9), Some(Nanos::millis(9)), true));
    }

    #[test]
    fn neither_dropped_rows_nor_the_time_between_jobs_make_a_gap() {
        let mut rows = job(&[(0, 10), (20, 30), (40, 50)]);
        rows.remove(1);
        rows.push(IntervalRow { index: 3, ..job(&[(80, 90)])[0] });
        assert_eq!(summary(rows, 100).gap_ns.count, 0);
    }

    #[test]
    fn pages_make_intervals_that_break_at_pauses_but_not_at_dropped_rows() {
        let arrivals = [
            (0, 0, 10),
            (0, 1, 14),
            (0, 2, 12),
            (0, 3, 100),
            (0, 4, 105),
            (0, 9, 300),
            (1, 0, 302),
        ];
        let mut pages = PageIntervals::new(Nanos(20));
        let row = |(job, page, time)| PageRow {
            job,
            page,
            seen_by_cpu: None,
            seen_by_gpu: Some(GpuTime(time)),
        };
        let mut found: Vec<_> = arrivals
            .iter()
            .filter_map(|&page| pages.add(&row(page), &ClockMap::IDENTITY))
            .collect();
        found.extend(pages.close());
        let found: Vec<_> =
            found.iter().map(|row| (row.start.0, row.end.0, row.first, row.last)).collect();
        assert_eq!(
            found,
            [
                (10, 14, true, false),
                (100, 105, false, true),
                (300, 300, true, true),
                (302, 302, true, true)
            ]
        );
    }

    #[test]
    fn a_switch_runs_from_one_monitor_to_the_next() {
        let turns =
            [job(&[(0, 100), (240, 340), (454, 500)]), job(&[(130, 233), (347, 447), (520, 530)])];
        let found = switches(&turns, Nanos(10), GpuTime(600)).distribution();
        assert_eq!(
            (found.count, found.get(Min), found.get(Max)),
            (3, Some(Nanos(7)), Some(Nanos(7)))
        );
        let overlapping = [job(&[(0, 100)]), job(&[(60, 90)])];
        let found = switches(&overlapping, Nanos(10), GpuTime(600)).distribution();
        assert_eq!(found.get(Min), Some(Nanos(-40)));
    }

    #[test]
    fn a_turn_too_short_to_be_seen_is_no_switch_and_hides_none() {
        // The second monitor has a brief turn at 150, and another at 395 just before its long one.
        let turns = [
            job(&[(0, 10), (100, 200), (314, 400), (507, 600)]),
            job(&[(20, 93), (150, 152), (207, 307), (395, 500), (610, 620)]),
        ];
        let found = switches(&turns, Nanos(10), GpuTime(700)).distribution();
        assert_eq!(
            (found.count, found.get(Min), found.get(Max)),
            (4, Some(Nanos(7)), Some(Nanos(7)))
        );
    }
}
