//! When a task's jobs are released.

use model::Nanos;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use settings::{Json, Keys, Node, Origin, Period, Positive, Setting, Value, schema};

use crate::Files;
use crate::trace::{Trace, TraceSpec};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Arrivals {
    /// Each job is released as the last completes.
    #[default]
    BackToBack,
    Periodic(Period),
    /// The gaps are exponential, with this mean.
    Poisson(Period),
    /// At these times after the task's `release`.
    Traced(Trace),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The time from the start of the point to the first job.
    pub release: Nanos,
    pub arrivals: Arrivals,
    pub jitter: Nanos,
    pub deadline: Option<Nanos>,
    /// How many jobs; `None` for as many as the point has time for.
    pub jobs: Option<u64>,
    /// No job is released after this time from the start of the point.
    pub until: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Release {
    /// This long after the start of the point.
    At(Nanos),
    AfterPrevious,
}

/// The value of `arrivals`.
enum Pattern {
    Periodic,
    Poisson,
    Traced(TraceSpec),
}

impl Setting for Pattern {
    fn read(value: &Value) -> Result<Self, String> {
        match value {
            Value::Text(text) => Ok(match text.trim().to_lowercase().as_str() {
                "periodic" => Self::Periodic,
                "poisson" => Self::Poisson,
                _ => Self::Traced(TraceSpec::plain(text.clone())),
            }),
            Value::Table(_) => Node::new(value.clone(), Origin::File(0))
                .keys(ARRIVALS.as_ref())
                .and_then(TraceSpec::read)
                .map(Self::Traced)
                .map_err(|error| error.message),
            _ => value.mismatch("text in quotes, or a table with a `file`"),
        }
    }

    fn schema() -> Json {
        schema::either([String::schema(), TraceSpec::schema()])
    }
}

fn trace_error(keys: &Keys, cause: &str) -> settings::Error {
    keys.error(ARRIVALS, format!("`{ARRIVALS}`: {cause}"))
}

settings::keys! {
    pub(crate) KEYS:
    RELEASE: Nanos = "release", "From the start to the first job";
    PERIOD: Period = "period", "Between releases, or their rate, such as 30Hz";
    DEADLINE: Positive<Nanos> = "deadline", "From a job's release";
    JOBS: Positive<u64> = "jobs", "How many";
    pub(crate) UNTIL: Nanos = "until", "From the start. No job is released after it";
    ARRIVALS: Pattern = "arrivals", "periodic, poisson, a file of release times, or a table that names a trace";
    JITTER: Nanos = "jitter", "Each release is delayed by a random time below this";
}

impl Timing {
    pub(crate) fn read(
        keys: &mut Keys,
        endless: bool,
        files: &mut Files,
    ) -> settings::Result<Self> {
        let no_jobs = endless.then_some("this task runs to the end, so it has no jobs");
        let release = keys.get(RELEASE)?.unwrap_or_default();
        let pattern = keys.get_unless(ARRIVALS, no_jobs)?;
        let is_traced = matches!(pattern, Some(Pattern::Traced(_)));
        let no_period =
            no_jobs.or(is_traced.then_some("the file of release times takes its place"));
        let period = keys.get_unless(PERIOD, no_period)?;
        let mut jobs = keys.get_unless(JOBS, no_jobs)?.map(|Positive(jobs)| jobs);

        let needs_period = |word| keys.error(ARRIVALS, format!("{word} arrivals need a `period`"));
        let arrivals = match (pattern, period) {
            (Some(Pattern::Traced(TraceSpec { source, tick })), _) => {
                let scan = files.trace(&source).map_err(|cause| trace_error(keys, &cause))?;
                let (rows, jobs) = (scan.rows, *jobs.get_or_insert(scan.rows));
                if jobs > rows {
                    let cause = format!("`jobs` is more than the {rows} release times given");
                    return Err(keys.error(JOBS, cause));
                }
                Arrivals::Traced(Trace::new(scan, tick, jobs))
            }
            (Some(Pattern::Poisson), Some(period)) => Arrivals::Poisson(period),
            (_, Some(period)) => Arrivals::Periodic(period),
            (Some(Pattern::Poisson), None) => return Err(needs_period("poisson")),
            (Some(Pattern::Periodic), None) => return Err(needs_period("periodic")),
            (None, None) => Arrivals::BackToBack,
        };
        let unscheduled = (arrivals == Arrivals::BackToBack)
            .then_some("it needs a `period` or a file of release times");
        let jitter = keys.get_unless(JITTER, no_jobs.or(unscheduled))?.unwrap_or_default();
        if matches!(arrivals, Arrivals::Periodic(period) if jitter > period.rounded()) {
            return Err(keys
                .error(JITTER, "`jitter` is longer than `period`, which would reorder the jobs"));
        }
        let deadline = keys
            .get_unless(DEADLINE, no_jobs)?
            .map(|Positive(deadline)| deadline)
            .or(period.map(Period::rounded));
        let until = keys.get_unless(UNTIL, no_jobs)?;
        if until.is_some_and(|until| until <= release) {
            return Err(
                keys.conflict(UNTIL, "`until` is not after `release`, so the task would never run")
            );
        }
        Ok(Self { release, arrivals, jitter, deadline, jobs, until })
    }

    /// Keeps of a trace only what a trial of this `duration` can reach, and fails if that is too
    /// much for so many `copies` of the task. `keys` are those that it was read from.
    pub fn cut_trace(
        &mut self,
        duration: Option<Nanos>,
        copies: u64,
        keys: &Keys,
    ) -> settings::Result<()> {
        let Arrivals::Traced(trace) = &mut self.arrivals else { return Ok(()) };
        let end = duration.into_iter().chain(self.until).min().map(|end| end - self.release);
        trace.cut(end, copies).map_err(|cause| trace_error(keys, &cause))
    }

    /// The most jobs that it releases, if there is a limit on their number.
    fn most_jobs(&self) -> Option<u64> {
        match &self.arrivals {
            Arrivals::Traced(trace) => self.jobs.into_iter().chain([trace.count()]).min(),
            _ => self.jobs,
        }
    }

    /// Whether its jobs come to an end by themselves.
    pub fn is_finite(&self) -> bool {
        self.jobs.is_some() || self.until.is_some()
    }

    /// About when the last job is released, if there is a last.
    pub fn last_release(&self) -> Option<Nanos> {
        let before_it = self.most_jobs()? - 1;
        let offset = match &self.arrivals {
            Arrivals::BackToBack => Nanos::ZERO,
            Arrivals::Periodic(period) | Arrivals::Poisson(period) => period.times(before_it),
            Arrivals::Traced(trace) => trace.time(before_it),
        };
        Some(self.release + offset)
    }

    /// Every release, in order. None depends on how the jobs before it fared.
    pub(crate) fn releases(&self, seed: [u64; 4]) -> impl Iterator<Item = Release> {
        let mut random = generator(seed);
        let (mut arrival, mut latest) = (Nanos::ZERO, Nanos::ZERO);
        let all = (0..self.most_jobs().unwrap_or(u64::MAX)).map(move |job| {
            arrival = match &self.arrivals {
                Arrivals::Traced(trace) => trace.time(job),
                _ if job == 0 => Nanos::ZERO,
                Arrivals::BackToBack => return Release::AfterPrevious,
                Arrivals::Periodic(period) => period.times(job),
                Arrivals::Poisson(mean) => {
                    arrival
                        + Nanos(
                            (mean.rounded().0 as f64 * random.sample::<f64, _>(rand_distr::Exp1))
                                .ceil() as i64,
                        )
                }
            };
            let delay =
                if self.jitter > Nanos::ZERO { random.random_range(0..self.jitter.0) } else { 0 };
            latest = latest.max(arrival + Nanos(delay));
            Release::At(self.release + latest)
        });
        all.take_while(|release| !matches!((release, self.until), (&Release::At(time), Some(until)) if time >= until))
    }
}

/// A generator that gives the same numbers for the same seed, on any machine.
pub(crate) fn generator(seed: [u64; 4]) -> ChaCha8Rng {
    ChaCha8Rng::from_seed(bytemuck::cast(seed.map(u64::to_le_bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = Nanos::millis(1);

    fn times(arrivals: Arrivals, jitter: Nanos, seed: u64, count: usize) -> Vec<Nanos> {
        let timing = Timing { release: MS * 7, arrivals, jitter, ..Timing::default() };
        let offset = |release| match release {
            Release::At(time) => time - MS * 7,
            Release::AfterPrevious => panic!("unscheduled"),
        };
        timing.releases([seed, 0, 0, 0]).take(count).map(offset).collect()
    }

    #[test]
    fn periodic_releases_are_exact_after_an_hour() {
        let period = Nanos(3_600_001);
        assert_eq!(
            times(Arrivals::Periodic(period.into()), Nanos::ZERO, 0, 1_000_001)[1_000_000],
            Nanos(3_600_001_000_000)
        );
    }

    #[test]
    fn releases_at_a_rate_do_not_drift() {
        let rate = Arrivals::Periodic(settings::units::period("30Hz").unwrap());
        let hour = times(rate, Nanos::ZERO, 0, 108_001);
        assert_eq!(hour[..4], [0, 33_333_333, 66_666_667, 100_000_000].map(Nanos));
        assert_eq!(hour[108_000], Nanos::secs(3600));
    }

    #[test]
    fn jitter_delays_each_release_without_adding_up() {
        let jittered = times(Arrivals::Periodic(MS.into()), MS / 2, 1, 10_000);
        let delays: Vec<_> =
            jittered.iter().zip(0..).map(|(&time, job)| (time - MS * job).0).collect();
        assert!(delays.iter().all(|delay| (0..500_000).contains(delay)));
        assert!((delays.iter().sum::<i64>() / 10_000 - 250_000).abs() < 5_000);
    }

    #[test]
    fn poisson_gaps_are_exponential_and_follow_the_seed() {
        let poisson = |seed| times(Arrivals::Poisson(MS.into()), Nanos::ZERO, seed, 20_001);
        let drawn = poisson(1);
        assert!((drawn[20_000].as_millis() / 20_000.0 - 1.0).abs() < 0.03);
        let above_the_mean = drawn.windows(2).filter(|pair| pair[1] - pair[0] > MS).count();
        assert!((above_the_mean as f64 / 20_000.0 - (-1f64).exp()).abs() < 0.015);
        assert_eq!(drawn, poisson(1));
        assert_ne!(drawn, poisson(2));
    }
}
