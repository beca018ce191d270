//! The copies of one task, pooled.

use model::run::TaskRun;

use crate::TaskSummary;
use crate::metrics::{BYTES_PER_S, JOBS_PER_S, RUNNING_SHARE};
use crate::task::TaskTally;
use crate::variance::{MetricId, Variance};

/// It takes the same memory however many copies there are.
#[derive(Default)]
pub(crate) struct GroupTally {
    pooled: TaskTally,
    copies: usize,
    jobs_per_s: Option<f64>,
    bytes_per_s: Option<f64>,
    running_share: Option<f64>,
    /// Copies that run side by side are not independent samples, so a pooled metric is taken to be
    /// as uncertain as that of its least certain copy.
    variances: Vec<(MetricId, Variance)>,
    alone: Option<TaskSummary>,
}

impl GroupTally {
    /// Adds one more copy, whose own summary is `summary`.
    pub(crate) fn add(&mut self, copy: &TaskTally, summary: &TaskSummary) {
        self.pooled.pool(copy);
        self.copies += 1;
        let (jobs, turns) = (summary.jobs.as_ref(), summary.turns.as_ref());
        for (sum, own) in [
            (&mut self.jobs_per_s, jobs.and_then(|jobs| jobs.jobs_per_s)),
            (&mut self.bytes_per_s, jobs.and_then(|jobs| jobs.bytes_per_s)),
            (&mut self.running_share, turns.and_then(|turns| turns.running_share)),
        ] {
            *sum = sum.iter().copied().chain(own).reduce(|a, b| a + b);
        }
        for &(metric, variance) in &summary.variances {
            match self.variances.iter_mut().find(|(own, _)| *own == metric) {
                Some((_, kept)) if kept.square < variance.square => *kept = variance,
                Some(_) => {}
                None => self.variances.push((metric, variance)),
            }
        }
        if self.alone.is_none() {
            self.alone = summary.alone.as_deref().cloned();
        }
    }

    /// `copy` is any of the copies.
    pub(crate) fn summary(self, copy: &TaskRun) -> TaskSummary {
        let mut summary = self.pooled.summary(copy);
        (summary.copies, summary.variances) = (Some(self.copies), self.variances);
        // A solo run is of one copy, so the slowdown is taken before the throughputs are summed.
        let mut summary = summary.with_baseline(self.alone);
        if let Some(jobs) = &mut summary.jobs {
            (jobs.jobs_per_s, jobs.bytes_per_s) = (self.jobs_per_s, self.bytes_per_s);
        }
        if let Some(turns) = &mut summary.turns {
            turns.running_share = self.running_share;
        }
        let sums = [JOBS_PER_S, BYTES_PER_S, RUNNING_SHARE].map(|metric| metric.id());
        for (_, variance) in summary.variances.iter_mut().filter(|(id, _)| sums.contains(id)) {
            variance.square *= (self.copies as f64).powi(2);
        }
        summary
    }
}
