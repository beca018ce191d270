//! The figures by which two runs are compared.

use model::Nanos;

use super::{Figure, Unit};
use crate::{Distribution, Statistic, TaskSummary};

/// How far the launch path's time differs from one process to the next, which one run cannot show.
const LAUNCH_ALLOWANCE: Nanos = Nanos::micros(2);

pub(super) struct Metric {
    pub(super) name: &'static str,
    pub(super) unit: Unit,
    pub(super) more_is_better: bool,
    pub(super) allowance: Nanos,
    /// From a few samples, it can be many times as great by chance.
    pub(super) is_erratic: bool,
    pub(super) of: fn(&TaskSummary) -> Option<Figure>,
}

pub(super) fn statistic(of: Option<&Distribution>, which: Statistic) -> Option<Figure> {
    let doubt = of?.too_few.contains(&which).then_some("too few samples");
    Some(Figure {
        value: of?.get(which)?.0 as f64,
        flatters: of?.lower_bound.contains(&which),
        doubt,
    })
}

fn plain(value: Option<f64>) -> Option<Figure> {
    value.map(|value| Figure { value, flatters: false, doubt: None })
}

const fn time(
    name: &'static str,
    allowance: Nanos,
    of: fn(&TaskSummary) -> Option<Figure>,
) -> Metric {
    Metric { name, unit: Unit::Ns, more_is_better: false, allowance, is_erratic: true, of }
}

const fn amount(
    name: &'static str,
    unit: Unit,
    more_is_better: bool,
    of: fn(&TaskSummary) -> Option<Figure>,
) -> Metric {
    Metric { name, unit, more_is_better, allowance: Nanos::ZERO, is_erratic: false, of }
}

pub(super) const METRICS: &[Metric] = &[
    Metric {
        is_erratic: false,
        ..time("response_ns.p50", LAUNCH_ALLOWANCE, |task| {
            statistic(task.jobs.as_ref()?.response_ns.as_ref(), Statistic::P50)
        })
    },
    time("response_ns.p99", LAUNCH_ALLOWANCE, |task| {
        statistic(task.jobs.as_ref()?.response_ns.as_ref(), Statistic::P99)
    }),
    time("start_delay_ns.p50", LAUNCH_ALLOWANCE, |task| {
        statistic(task.jobs.as_ref()?.scheduled_start_delay(), Statistic::P50)
    }),
    amount("missed", Unit::Share, false, |task| plain(task.jobs.as_ref()?.missed_share())),
    amount("bytes_per_s", Unit::BytesPerS, true, |task| {
        plain(task.jobs.as_ref().filter(|jobs| !jobs.scheduled)?.bytes_per_s)
    }),
    amount("jobs_per_s", Unit::JobsPerS, true, |task| {
        plain(
            task.jobs
                .as_ref()
                .filter(|jobs| !jobs.scheduled && jobs.bytes_per_s.is_none())?
                .jobs_per_s,
        )
    }),
    amount("running_share", Unit::Share, true, |task| {
        plain(task.turns.as_ref().filter(|_| task.jobs.is_none())?.running_share)
    }),
    time("gap_ns.p50", Nanos::ZERO, |task| {
        statistic(
            task.turns.as_ref().filter(|_| task.jobs.is_none()).map(|turns| &turns.gap_ns),
            Statistic::P50,
        )
    }),
];
pub(super) const SWITCH: Metric = time("switch_ns.p50", Nanos::ZERO, |_| None);
