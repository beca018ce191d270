//! How a victim fared beside the other tasks, against how it fared alone.

use crate::metrics::{Metric, RESPONSE, throughput_of};
use crate::{Bound, Estimate, Ratio, Slowdown, Statistic, TaskSummary, noise};

impl Ratio {
    /// The metric of `task` that it is a ratio of.
    pub fn metric(self, task: &TaskSummary) -> Metric {
        match self {
            Self::P50 => RESPONSE.at(Statistic::P50),
            Self::P99 => RESPONSE.at(Statistic::P99),
            Self::Max => RESPONSE.at(Statistic::Max),
            Self::Throughput => throughput_of(task),
        }
    }
}

impl TaskSummary {
    /// Adds a victim's solo run, and the slowdown against it.
    pub(crate) fn with_baseline(self, alone: Option<Self>) -> Self {
        let slowdown = alone.as_ref().map(|alone| Slowdown::between(&self, alone));
        Self { slowdown, alone: alone.map(Box::new), ..self }
    }
}

impl Slowdown {
    pub fn between(beside: &TaskSummary, alone: &TaskSummary) -> Self {
        let mut slowdown = Self::default();
        let ratios = [Ratio::P50, Ratio::P99, Ratio::Max, Ratio::Throughput];
        [slowdown.p50, slowdown.p99, slowdown.max, slowdown.throughput] =
            ratios.map(|ratio| slowdown.add(ratio, beside, alone));
        slowdown
    }

    /// Returns the value to store, if it is exact or a lower bound.
    fn add(&mut self, ratio: Ratio, beside: &TaskSummary, alone: &TaskSummary) -> Option<f64> {
        let metric = ratio.metric(beside);
        let (own, baseline) = (metric.of_task(beside)?, metric.of_task(alone)?);
        let estimate = match ratio {
            Ratio::Throughput if baseline.value == 0.0 => return None,
            // The task got nothing done, so its throughput is below the least that it could have shown.
            Ratio::Throughput if own.value == 0.0 => baseline.over(Estimate {
                value: beside.least_throughput?,
                bound: Bound::Upper,
                ..own
            }),
            Ratio::Throughput => baseline.over(own),
            _ => own.over(baseline),
        };
        self.estimates.push((ratio, estimate));
        if estimate.bound.may_be_lower() || !estimate.value.is_finite() {
            return None;
        }
        self.too_few.extend(estimate.too_few.then_some(ratio));
        match estimate.bound {
            Bound::Lower => self.lower_bound.push(ratio),
            _ if !noise::differ(metric, baseline, own) => self.within_noise.push(ratio),
            _ => {}
        }
        Some(estimate.value)
    }

    pub fn get(&self, ratio: Ratio) -> Option<Estimate> {
        self.estimates.iter().find(|(own, _)| *own == ratio).map(|&(_, estimate)| estimate)
    }
}
