//! Tallying a program's lines of progress.

use model::rows::JobRow;
use model::{HostTime, Nanos};

use crate::JobSummary;
use crate::bounds::is_stall;
use crate::presence::Presence;

#[derive(Clone, Default)]
pub(crate) struct ProgressTally {
    jobs: u64,
    /// The time in which those jobs were done.
    time: Nanos,
    /// Two lines were seen in one trial, which is the least that gives a rate.
    has_rate: bool,
    starved: bool,
    /// When the first and the last line came.
    lines: Option<(HostTime, HostTime)>,
    longest_gap: Option<Nanos>,
}

impl ProgressTally {
    /// Adds a line to this tally and to its `section`. The first line only marks where counting begins.
    pub(crate) fn add(&mut self, line: &JobRow, section: &mut Self) {
        let before = self.lines;
        self.lines = Some((before.map_or(line.done, |(first, _)| first), line.done));
        let Some((_, last)) = before else { return };
        self.longest_gap = self.longest_gap.max(Some(line.done - last));
        for tally in [self, section] {
            tally.jobs = tally.jobs.saturating_add(line.work.unwrap_or(0));
            tally.time += line.done - last;
            tally.has_rate = true;
        }
    }

    /// Ends a trial in which the task could run from `release` until `ended`. If it had stalled,
    /// its silence counts against its rate.
    pub(crate) fn close(&mut self, release: HostTime, ended: HostTime, last_section: &mut Self) {
        let silent_from = self.lines.filter(|_| self.has_rate).map_or(release, |(_, last)| last);
        let silence = (ended - silent_from).max(Nanos::ZERO);
        self.starved = is_stall(silence, self.longest_gap);
        if self.starved {
            last_section.has_rate = self.has_rate;
            last_section.time += silence;
            self.time += silence;
        }
    }

    /// A program that took long over its first line was not yet at work.
    pub(crate) fn presence(&self, release: HostTime, ended: HostTime) -> Presence {
        let began = self.lines.zip(self.longest_gap).map(|((first, _), gap)| first - gap * 2);
        let from = began.map_or(release, |began| began.max(release));
        Presence { window: (from, ended), until: ended, longest_pause: None }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.jobs = self.jobs.saturating_add(other.jobs);
        self.time += other.time;
        self.has_rate |= other.has_rate;
        self.starved |= other.starved;
    }

    /// `window` is the time for which the task could run.
    pub(crate) fn summary(&self, window: Nanos) -> JobSummary {
        let has_rate = self.has_rate && self.time > Nanos::ZERO;
        JobSummary {
            jobs: self.jobs,
            jobs_per_s: has_rate.then(|| self.jobs as f64 / self.time.as_secs()),
            starved: self.starved,
            counted_share: has_rate.then(|| self.time.as_secs() / window.as_secs()),
            ..JobSummary::default()
        }
    }
}
