//! Every metric, with its unit and direction. Expectations, tables, plots and comparisons read them
//! from here, and a new metric is one more row of the table.

use std::fmt;

use model::Nanos;
use model::expect::Expectation;
use serde::Serialize;

use crate::variance::{MetricId, Variance};
use crate::{Bound, Distribution, Estimate, Measured, Ratio, Statistic, TaskSummary};
use Direction::{HigherIsBetter, LowerIsBetter, Neither};
use Source::{Count, Level, OfPoint, PointTimes, Slowdown, Times};

/// How far the launch path's time differs from one process to the next, which one run cannot show.
const LAUNCH_NOISE: Nanos = Nanos::micros(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Ns,
    JobsPerS,
    BytesPerS,
    /// From 0 to 1.
    Share,
    Percent,
    Count,
    /// Times a baseline.
    Ratio,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    LowerIsBetter,
    HigherIsBetter,
    Neither,
}

/// Where a summary holds a metric.
#[derive(Clone, Copy, Debug)]
enum Source {
    /// A task's total, which missing records can only lower.
    Count(fn(&TaskSummary) -> Option<f64>),
    /// Any other number of a task's records.
    Level(fn(&TaskSummary) -> Option<f64>),
    /// A number of a task that does not come from its records.
    Fact(fn(&TaskSummary) -> Option<f64>),
    Times(fn(&TaskSummary) -> Option<&Distribution>),
    Slowdown(Ratio),
    OfPoint(fn(&Measured) -> Option<f64>),
    PointTimes(fn(&Measured) -> Option<&Distribution>),
}

/// A number that summaries hold, by the name that `summary.json` and experiment files give it.
#[derive(Clone, Copy, Debug)]
pub struct Metric {
    name: &'static str,
    /// What sentences and axes call it.
    words: &'static str,
    pub unit: Unit,
    pub direction: Direction,
    source: Source,
    /// For a distribution: which statistic, or else its count.
    statistic: Option<Statistic>,
    /// It is read from a victim's solo run.
    alone: bool,
}

macro_rules! table {
    ($($constant:ident = $name:literal, $words:literal, $unit:ident, $direction:expr, $source:expr;)+) => {
        $(pub const $constant: Metric = Metric {
            name: $name,
            words: $words,
            unit: Unit::$unit,
            direction: $direction,
            source: $source,
            statistic: None,
            alone: false,
        };)+
        const TABLE: &[Metric] = &[$($constant),+];
    };
}

fn ns(time: Nanos) -> Option<f64> {
    Some(time.0 as f64)
}

table! {
    JOBS = "jobs", "jobs", Count, Neither, Count(|task| Some(task.jobs.as_ref()?.jobs as f64));
    UNFINISHED_JOBS = "unfinished_jobs", "unfinished jobs", Count, LowerIsBetter,
        Count(|task| Some(task.jobs.as_ref()?.unfinished_jobs? as f64));
    FAILED_JOBS = "failed_jobs", "failed jobs", Count, LowerIsBetter,
        Count(|task| Some(task.jobs.as_ref()?.failed_jobs? as f64));
    FAILURE_RATIO = "failure_ratio", "failure ratio", Share, LowerIsBetter,
        Level(|task| task.jobs.as_ref()?.failure_ratio);
    HELD_UP_JOBS = "held_up_jobs", "held-up jobs", Count, LowerIsBetter,
        Count(|task| Some(task.jobs.as_ref()?.held_up_jobs as f64));
    DEADLINES = "deadlines", "deadlines", Count, Neither,
        Count(|task| Some(task.jobs.as_ref()?.deadlines? as f64));
    DEADLINE_MISSES = "deadline_misses", "deadline misses", Count, LowerIsBetter,
        Count(|task| Some(task.jobs.as_ref()?.deadline_misses? as f64));
    MISS_RATIO = "miss_ratio", "miss ratio", Share, LowerIsBetter,
        Level(|task| task.jobs.as_ref()?.miss_ratio);
    LONGEST_MISS_RUN = "longest_miss_run", "longest run of misses", Count, LowerIsBetter,
        Level(|task| Some(task.jobs.as_ref()?.longest_miss_run? as f64));
    DROPPED_RECORDS = "dropped_records", "dropped records", Count, LowerIsBetter,
        Source::Fact(|task| Some(task.dropped_records as f64));
    SMS = "sms", "SMs", Count, Neither, Source::Fact(|task| task.sms.map(f64::from));
    SMS_ASKED = "sms_asked", "SMs asked for", Count, Neither,
        Source::Fact(|task| task.sms_asked.map(f64::from));
    SMS_USED = "sms_used", "SMs used", Count, Neither, Count(|task| Some(task.sms_used? as f64));
    RELEASE_ERROR = "release_error_ns", "release error", Ns, LowerIsBetter,
        Times(|task| task.jobs.as_ref()?.release_error_ns.as_ref());
    START_DELAY = "start_delay_ns", "start delay", Ns, LowerIsBetter,
        Times(|task| task.jobs.as_ref()?.start_delay_ns.as_ref());
    FIRST_BYTE = "first_byte_ns", "first byte", Ns, LowerIsBetter,
        Times(|task| task.jobs.as_ref()?.first_byte_ns.as_ref());
    RESPONSE = "response_ns", "response", Ns, LowerIsBetter,
        Times(|task| task.jobs.as_ref()?.response_ns.as_ref());
    SLOWDOWN_P50 = "slowdown.p50", "slowdown p50", Ratio, LowerIsBetter, Slowdown(Ratio::P50);
    SLOWDOWN_P99 = "slowdown.p99", "slowdown p99", Ratio, LowerIsBetter, Slowdown(Ratio::P99);
    SLOWDOWN_MAX = "slowdown.max", "slowdown max", Ratio, LowerIsBetter, Slowdown(Ratio::Max);
    SLOWDOWN_THROUGHPUT = "slowdown.throughput", "slowdown in throughput", Ratio, LowerIsBetter,
        Slowdown(Ratio::Throughput);
    JOBS_PER_S = "jobs_per_s", "throughput", JobsPerS, HigherIsBetter,
        Level(|task| task.jobs.as_ref()?.jobs_per_s);
    BYTES_PER_S = "bytes_per_s", "throughput", BytesPerS, HigherIsBetter,
        Level(|task| task.jobs.as_ref()?.bytes_per_s);
    THRESHOLD = "threshold_ns", "gap threshold", Ns, Neither,
        Source::Fact(|task| ns(task.turns.as_ref()?.threshold_ns));
    RUNNING = "running_ns", "running time", Ns, Neither,
        Count(|task| ns(task.turns.as_ref()?.running_ns));
    WAITING = "waiting_ns", "waiting time", Ns, LowerIsBetter,
        Count(|task| ns(task.turns.as_ref()?.waiting_ns));
    RUNNING_SHARE = "running_share", "running share", Share, HigherIsBetter,
        Level(|task| task.turns.as_ref()?.running_share);
    SLICE = "slice_ns", "slice", Ns, Neither, Times(|task| task.turns.as_ref()?.slice_ns.as_ref());
    GAP = "gap_ns", "gap", Ns, LowerIsBetter, Times(|task| Some(&task.turns.as_ref()?.gap_ns));
    CLOCK_ERROR = "clock_error_ns", "clock error", Ns, LowerIsBetter,
        OfPoint(|point| ns(point.clock_error_ns?));
    SWITCH = "switch_ns", "switch", Ns, LowerIsBetter, PointTimes(|point| point.switch_ns.as_ref());
    NVML_UTILIZATION = "nvml_utilization", "NVML utilization", Percent, Neither,
        OfPoint(|point| point.nvml_utilization.map(f64::from));
}

impl PartialEq for Metric {
    fn eq(&self, other: &Self) -> bool {
        (self.id(), self.alone) == (other.id(), other.alone)
    }
}

/// Its path in `summary.json`, after the task's name.
impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.alone { "alone." } else { "" }, self.name)?;
        match self.statistic {
            Some(statistic) => write!(f, ".{statistic}"),
            None if self.is_distribution() => write!(f, ".count"),
            None => Ok(()),
        }
    }
}

impl Metric {
    /// Every metric that a file may name.
    pub fn all() -> impl Iterator<Item = Self> {
        let beside = TABLE.iter().flat_map(|&row| {
            let count = Self { unit: Unit::Count, direction: Neither, ..row };
            let statistics = Statistic::ALL.iter().map(move |&statistic| row.at(statistic));
            let whole = if row.is_distribution() { count } else { row };
            [whole].into_iter().chain(statistics.filter(|own| own.is_distribution()))
        });
        let has_solo = |own: &Self| !own.is_of_point() && !matches!(own.source, Slowdown(_));
        beside.clone().chain(beside.filter(has_solo).map(Self::alone))
    }

    pub fn named(path: &str) -> Option<Self> {
        Self::all().filter(|own| path.contains(own.name)).find(|own| own.to_string() == path)
    }

    pub(crate) fn id(self) -> MetricId {
        (self.name, self.statistic)
    }

    /// One statistic of a distribution.
    pub const fn at(self, statistic: Statistic) -> Self {
        Self { statistic: Some(statistic), ..self }
    }

    /// The same metric, read from a victim's solo run.
    pub const fn alone(self) -> Self {
        Self { alone: true, ..self }
    }

    /// Whether it is of the whole point, and so has no task's name before it.
    pub fn is_of_point(self) -> bool {
        matches!(self.source, OfPoint(_) | PointTimes(_))
    }

    fn is_distribution(self) -> bool {
        matches!(self.source, Times(_) | PointTimes(_))
    }

    /// Its name in sentences and on axes, such as `response p99`.
    pub fn words(self) -> String {
        let alone = if self.alone { " alone" } else { "" };
        match self.statistic {
            Some(statistic) => format!("{} {statistic}{alone}", self.words),
            None if self.is_distribution() => format!("{} count{alone}", self.words),
            None => format!("{}{alone}", self.words),
        }
    }

    /// The least by which two measurements of it can differ for no reason.
    pub(crate) fn noise_floor(self) -> f64 {
        let includes_launch =
            [RESPONSE.name, START_DELAY.name, FIRST_BYTE.name].contains(&self.name);
        if includes_launch { LAUNCH_NOISE.0 as f64 } else { 0.0 }
    }

    /// Whether a few samples can make it many times as great by chance.
    pub(crate) fn is_sensitive_to_outliers(self) -> bool {
        self.is_distribution()
            && (self.name, self.statistic) != (RESPONSE.name, Some(Statistic::P50))
    }

    /// `None` if the task has no such number.
    pub fn of_task(self, task: &TaskSummary) -> Option<Estimate> {
        let own = if self.alone { task.alone.as_deref()? } else { task };
        let estimate = match self.source {
            Source::Fact(read) => return read(own).map(Estimate::exact),
            Count(read) | Level(read) => Estimate::exact(read(own)?),
            Times(read) => self.of_times(read(own)?)?,
            Slowdown(ratio) => return own.slowdown.as_ref()?.get(ratio),
            OfPoint(_) | PointTimes(_) => return None,
        };
        Some(self.qualify(estimate, own.has_all_records, &own.variances))
    }

    /// As [`of_task`](Self::of_task), except that a task which ran with no gap has gaps of no length.
    pub fn of_task_or_zero(self, task: &TaskSummary) -> Option<Estimate> {
        self.of_task(task).or_else(|| {
            let ran = Self { alone: self.alone, ..RUNNING }.of_task(task)?;
            (self.name == GAP.name && ran.value > 0.0)
                .then_some(Estimate { bound: ran.bound, ..Estimate::exact(0.0) })
        })
    }

    pub fn of_point(self, point: &Measured) -> Option<Estimate> {
        match self.source {
            OfPoint(read) => read(point).map(Estimate::exact),
            PointTimes(read) => {
                let estimate = self.of_times(read(point)?)?;
                Some(self.qualify(estimate, point.has_all_records(), &point.variances))
            }
            _ => None,
        }
    }

    fn of_times(self, times: &Distribution) -> Option<Estimate> {
        let Some(statistic) = self.statistic else {
            return Some(Estimate::exact(times.count as f64));
        };
        Some(Estimate {
            bound: Bound::lower_if(times.lower_bound.contains(&statistic)),
            too_few: times.too_few.contains(&statistic),
            ..Estimate::exact(ns(times.get(statistic)?)?)
        })
    }

    /// Adds its variance, and what missing records do to it.
    fn qualify(
        self,
        estimate: Estimate,
        has_all_records: bool,
        variances: &[(MetricId, Variance)],
    ) -> Estimate {
        let only_grows = matches!(self.source, Count(_))
            || (self.is_distribution() && matches!(self.statistic, None | Some(Statistic::Max)));
        let bound = match (has_all_records, only_grows) {
            (true, _) => estimate.bound,
            (false, true) => Bound::Lower,
            (false, false) => Bound::Unknown,
        };
        let variance = variances.iter().find(|(own, _)| *own == self.id()).map(|&(_, own)| own);
        Estimate { bound, variance, ..estimate }
    }
}

/// The unit of an expectation's value and limits. An `order` or an `overlap` is a length of time.
pub fn unit_of(expected: &Expectation) -> Unit {
    match expected.baselines.is_empty() {
        true => Metric::named(&expected.path).map_or(Unit::Ns, |metric| metric.unit),
        false => Unit::Ratio,
    }
}

/// Bytes a second if the task's jobs move a known number of them, or else jobs a second. A task with
/// no jobs gets through as much as the share of the time for which it runs.
pub fn throughput_of(task: &TaskSummary) -> Metric {
    match &task.jobs {
        Some(jobs) if jobs.bytes_per_s.is_some() => BYTES_PER_S,
        Some(_) => JOBS_PER_S,
        None => RUNNING_SHARE,
    }
}
