//! The one rule for incomplete data: when the end of a trial makes a statistic a bound, and what a
//! bound can still decide. Sentences, expectations, comparisons and searches all go by it.

use model::Nanos;

use crate::variance::Variance;

/// How many times longer than any finished one an unfinished wait must be, to be a stall.
const STALL_FACTOR: u64 = 2;
/// A healthy task's queue holds a few jobs now and then. A backlog is more, and over a twentieth of its jobs.
const SHORT_QUEUE: u64 = 3;
const BACKLOG_SHARE: u64 = 20;

/// Whether a wait that the end of a trial cut short is too long to be one of the ordinary ones.
pub(crate) fn is_stall(wait: Nanos, longest_finished: Option<Nanos>) -> bool {
    longest_finished.is_none_or(|longest| wait > longest * STALL_FACTOR)
}

/// How the response times of overlapping jobs moved during a trial. A server has many requests in
/// flight at any moment, and holds none up, so only this tells whether it keeps up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Trend {
    /// Response times rose from the start of the trial to its end.
    rose_throughout: bool,
    /// They were still rising at its end.
    rose_at_end: bool,
}

impl Trend {
    /// `medians` are the median response times of the trial's sections, in order.
    pub(crate) fn of(medians: &[Nanos]) -> Self {
        const FEWEST_SECTIONS: usize = 5;
        let &[first, .., last] = medians else { return Self::default() };
        // Neighbouring sections differ mostly by chance, so each is held against one up to three later.
        let later = &medians[medians.len().saturating_sub(4).div_ceil(2).max(1)..];
        let mut rises = medians.iter().zip(later).map(|(&a, &b)| b > a + a / 20);
        Self {
            rose_at_end: rises.clone().next_back() == Some(true),
            rose_throughout: medians.len() >= FEWEST_SECTIONS
                && last > first + first / 2
                && rises.all(|rose| rose),
        }
    }
}

/// How a task's jobs stood at the end of one trial.
#[derive(Clone, Copy, Debug)]
pub(crate) struct JobsAtEnd {
    pub(crate) released: u64,
    /// The unfinished jobs. Of overlapping jobs, only those that had been in flight for longer than
    /// is usual for the task.
    pub(crate) overdue: u64,
    /// Jobs that the clock released while earlier jobs left no room for them.
    pub(crate) held_up: u64,
    pub(crate) longest_response: Option<Nanos>,
    /// The longest that an unfinished job had waited.
    pub(crate) longest_wait: Option<Nanos>,
    pub(crate) trend: Trend,
}

impl JobsAtEnd {
    fn has_backlog(self) -> bool {
        self.overdue > SHORT_QUEUE.max(self.released / BACKLOG_SHARE)
    }

    /// Whether the task fell ever further behind its releases: nearly every job was held up, or its
    /// response times kept rising.
    pub(crate) fn is_overloaded(self) -> bool {
        (self.released >= 5 && 10 * self.held_up >= 9 * (self.released - 1))
            || self.trend.rose_throughout
            || (self.trend.rose_at_end && self.has_backlog())
    }

    /// Whether more was left unfinished than the end of a trial explains. That end catches a job or
    /// so in flight however healthy the task is.
    pub(crate) fn is_starved(self) -> bool {
        self.longest_wait.is_some_and(|wait| {
            is_stall(wait, self.longest_response) || self.has_backlog() || self.is_overloaded()
        })
    }
}

/// Where the true value lies, given the measured one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Bound {
    #[default]
    Exact,
    /// The true value may be higher.
    Lower,
    /// The true value may be lower.
    Upper,
    /// The true value may be higher or lower, as when records are missing.
    Unknown,
}

impl Bound {
    pub fn new(may_be_lower: bool, may_be_higher: bool) -> Self {
        match (may_be_lower, may_be_higher) {
            (false, false) => Self::Exact,
            (false, true) => Self::Lower,
            (true, false) => Self::Upper,
            (true, true) => Self::Unknown,
        }
    }

    pub(crate) fn lower_if(is_lower: bool) -> Self {
        Self::new(false, is_lower)
    }

    pub fn may_be_higher(self) -> bool {
        matches!(self, Self::Lower | Self::Unknown)
    }

    pub fn may_be_lower(self) -> bool {
        matches!(self, Self::Upper | Self::Unknown)
    }
}

/// A metric's value, with all that is known of how far to trust it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub bound: Bound,
    /// It is a percentile for which the samples give no 95% upper confidence limit.
    pub too_few: bool,
    pub(crate) variance: Option<Variance>,
}

impl Estimate {
    pub(crate) fn exact(value: f64) -> Self {
        Self { value, ..Self::default() }
    }

    /// Its ratio to `baseline`. Two equal values give 1, even if both are 0.
    pub(crate) fn over(self, baseline: Self) -> Self {
        Self {
            value: if self.value == baseline.value { 1.0 } else { self.value / baseline.value },
            bound: Bound::new(
                self.bound.may_be_lower() || baseline.bound.may_be_higher(),
                self.bound.may_be_higher() || baseline.bound.may_be_lower(),
            ),
            too_few: self.too_few || baseline.too_few,
            variance: None,
        }
    }

    /// Whether the true value is within these inclusive limits. `None` if its bound leaves that open.
    pub fn is_within(self, min: Option<f64>, max: Option<f64>) -> Option<bool> {
        let (min, max) = (min.unwrap_or(f64::NEG_INFINITY), max.unwrap_or(f64::INFINITY));
        let least = if self.bound.may_be_lower() { f64::NEG_INFINITY } else { self.value };
        let most = if self.bound.may_be_higher() { f64::INFINITY } else { self.value };
        match () {
            () if min <= least && most <= max => Some(true),
            () if most < min || least > max => Some(false),
            () => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use Bound::*;

    use super::*;

    fn ten(bound: Bound) -> Estimate {
        Estimate { bound, ..Estimate::exact(10.0) }
    }

    #[test]
    fn a_bound_decides_only_on_its_closed_side() {
        let limits = [(Some(5.0), None), (Some(15.0), None), (None, Some(15.0)), (None, Some(5.0))];
        let verdicts = |bound| limits.map(|(min, max)| ten(bound).is_within(min, max));
        assert_eq!(verdicts(Exact), [Some(true), Some(false), Some(true), Some(false)]);
        assert_eq!(verdicts(Lower), [Some(true), None, None, Some(false)]);
        assert_eq!(verdicts(Upper), [None, Some(false), Some(true), None]);
        assert_eq!(verdicts(Unknown), [None; 4]);
    }

    #[test]
    fn a_ratio_to_a_lower_bound_is_an_upper_bound_and_two_zeros_are_equal() {
        assert_eq!(ten(Exact).over(ten(Lower)).bound, Upper);
        assert_eq!(ten(Lower).over(ten(Lower)).bound, Unknown);
        let zero = Estimate::exact(0.0);
        assert_eq!(zero.over(zero).value, 1.0);
        assert_eq!(ten(Exact).over(zero).is_within(None, Some(1e9)), Some(false));
    }
}
