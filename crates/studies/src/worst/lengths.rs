//! How long a search's trials are, given its victim and its budget.

use model::Nanos;
use model::worst::SearchStatistic;

/// About what a trial takes to set up, on workers that are running.
const SET_UP: Nanos = Nanos::millis(70);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Length {
    /// The most that the victim runs.
    pub(super) jobs: Option<u64>,
    /// For how long they are released.
    pub(super) span: Nanos,
    /// How long the last of them then have, before the trial is cut short.
    pub(super) patience: Nanos,
    pub(super) repeat: u32,
}

/// The victim, as it runs alone.
#[derive(Clone, Copy, Default)]
pub(super) struct Pace {
    pub(super) release: Nanos,
    pub(super) between_jobs: Nanos,
    pub(super) response: Nanos,
}

impl Length {
    /// Enough to find the victim's pace.
    pub(super) fn pilot(budget: Nanos) -> Self {
        Self {
            jobs: Some(5),
            span: (budget / 30).max(Nanos::millis(20)),
            patience: (budget / 4).max(Nanos::secs(1)),
            repeat: 1,
        }
    }

    /// As many jobs as `metric` needs, and as take 20 ms, but no more than leave time for 60 trials.
    pub(super) fn trial(budget: Nanos, metric: SearchStatistic, pace: Pace) -> Self {
        let within = |time: Nanos| time.unsigned() / pace.between_jobs.unsigned().max(1);
        let needed = if metric == SearchStatistic::P50 { 15 } else { 300 };
        let jobs = within(Nanos::millis(20)).max(needed).min(within(budget / 60)).max(1);
        Self {
            jobs: Some(jobs),
            span: (pace.between_jobs * jobs).max(Nanos::millis(150)),
            patience: (pace.response * 10).clamp(Nanos::millis(200), Self::pilot(budget).patience),
            repeat: 1,
        }
    }

    /// For the own run of a winner beside which a job takes `response`. Where its buffers and blocks
    /// fall changes the harm from trial to trial, so the time goes to many short repeats.
    pub(super) fn afresh(self, budget: Nanos, pace: Pace, response: Nanos) -> Self {
        const MOST_REPEATS: u64 = 30;
        let span = (response * 2).clamp(budget / 240, budget / 30).max(self.span);
        let once = Self { jobs: None, span, repeat: 1, ..self };
        let repeats = (budget * 3 / 10).unsigned() / once.cost_afresh(pace).unsigned();
        Self { repeat: repeats.clamp(1, MOST_REPEATS) as u32, ..once }
    }

    /// The contenders run to the end, and a solo run ends with its last job.
    pub(super) fn cost_afresh(self, pace: Pace) -> Nanos {
        ((pace.release + self.span + SET_UP) * 2 + self.patience + pace.response)
            * u64::from(self.repeat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trials_suit_the_victim_and_the_fresh_run_counts_its_release() {
        let (ms, minute) = (Nanos::millis, Nanos::secs(60));
        let pace = |release, job| Pace { release, between_jobs: job, response: job };
        let jobs = |metric, job| Length::trial(minute, metric, pace(ms(5), job)).jobs.unwrap();
        assert_eq!(
            [Nanos::micros(50), ms(10), ms(8000)].map(|job| jobs(SearchStatistic::P50, job)),
            [400, 15, 1]
        );
        assert_eq!([ms(1), ms(10)].map(|job| jobs(SearchStatistic::P99, job)), [300, 100]);

        let afresh =
            |pace| Length::trial(minute, SearchStatistic::P50, pace).afresh(minute, pace, ms(2));
        let (prompt, late) = (pace(ms(5), ms(1)), pace(ms(10_000), ms(1)));
        assert_eq!([prompt, late].map(|pace| afresh(pace).repeat), [21, 1]);
        assert_eq!(afresh(late).cost_afresh(late), ms(2 * (10_000 + 250 + 70) + 200 + 1));
    }
}
