//! Holding a run to its `[[expect]]` tables.

use anyhow::{Context, Result};
use itertools::Itertools;
use model::expect::{Expectation, Relation};
use model::run::Run;
use records::RunFolder;

use crate::metrics::Metric;
use crate::trace::TaskRecords;
use crate::{Estimate, PointSummary, Reading, Verdict, relations};

/// Reads one expectation's values from a run.
struct Reader<'a> {
    expected: &'a Expectation,
    run: &'a Run,
    folder: &'a RunFolder,
    points: &'a [PointSummary],
}

impl Reader<'_> {
    /// One reading for each copy of the task, or for each repeat of a relation. None at a skipped point.
    fn read(&self, index: usize) -> Result<Vec<Reading>> {
        let (point, Expectation { task, path, relation, .. }) =
            (&self.points[index], self.expected);
        let metric = || Metric::named(path).with_context(|| format!("there is no metric `{path}`"));
        Ok(match (relation, task) {
            // What was measured of it might pass, and the rest fail.
            _ if !point.complete => vec![Reading::new(index, None, None)],
            _ if point.skipped.is_some() => Vec::new(),
            (Some(relation), _) => self.read_relation(index, relation)?,
            (None, None) => vec![Reading::new(index, None, metric()?.of_point(&point.pooled))],
            (None, Some(wanted)) => {
                let (metric, tasks) = (metric()?, point.pooled.tasks.iter());
                tasks
                    .filter(|(name, task)| *name == wanted || task.group == *wanted)
                    .map(|(name, task)| {
                        Reading::new(index, Some(name), metric.of_task_or_zero(task))
                    })
                    .collect()
            }
        })
    }

    fn read_relation(&self, index: usize, relation: &Relation) -> Result<Vec<Reading>> {
        let has_all_records = self.points[index].pooled.has_all_records();
        let trials = self.run.trials.iter().enumerate();
        let measure = |(number, trial)| {
            let time =
                relations::measure(relation, &TaskRecords::all(self.folder, number, trial)?)?;
            let estimate =
                time.filter(|_| has_all_records).map(|time| Estimate::exact(time.0 as f64));
            Ok(Reading::new(index, None, estimate))
        };
        trials.filter(|(_, trial)| trial.point == index && !trial.solo).map(measure).collect()
    }

    /// The readings at these points, each over that at its baseline if it has one.
    fn readings(&self, indices: &[usize]) -> Result<Vec<Reading>> {
        let mut all = Vec::new();
        for &index in indices {
            let baseline = self.expected.baselines.get(&index);
            let baseline = baseline.map(|&baseline| self.read(baseline)).transpose()?;
            all.extend(self.read(index)?.into_iter().map(|own| {
                let Some(baseline) = &baseline else { return own };
                let under = baseline.iter().find(|other| other.task == own.task);
                let ratio = || Some(own.estimate?.over(under?.estimate?));
                Reading::new(index, own.task.as_ref(), ratio())
            }));
        }
        Ok(all)
    }
}

/// The verdict, with the reading that comes closest to a limit or passes it furthest.
pub(crate) fn judge(
    expected: &Expectation,
    run: &Run,
    folder: &RunFolder,
    points: &[PointSummary],
) -> Result<Verdict> {
    let reader = Reader { expected, run, folder, points };
    let (readings, controls) =
        (reader.readings(&expected.points)?, reader.readings(&expected.controls)?);
    let Expectation { min, max, .. } = *expected;
    let is_within = |reading: &Reading| reading.estimate?.is_within(min, max);
    // A reading that is known to be outside the limits is worse than one that may be.
    let order = |reading: &Reading| match is_within(reading) {
        Some(false) => 0,
        None => 1,
        Some(true) => 2,
    };
    let margin = |reading: &Reading| {
        reading.value.map_or(f64::MIN, |value| {
            f64::min(value - min.unwrap_or(f64::MIN), max.unwrap_or(f64::MAX) - value)
        })
    };
    let worst = readings
        .iter()
        .min_by(|a, b| order(a).cmp(&order(b)).then(margin(a).total_cmp(&margin(b))))
        .cloned();
    // A control shows that the check can fail only by a value that is known to be outside the limits.
    let control_failed = (!expected.controls.is_empty()).then(|| {
        !controls.is_empty() && controls.iter().all(|control| is_within(control) == Some(false))
    });
    let holds = worst.as_ref().and_then(is_within) == Some(true);
    let failures = readings.iter().filter(|reading| is_within(reading) != Some(true));
    Ok(Verdict {
        metric: expected.metric.clone(),
        claim: expected.claim.clone(),
        value: worst.as_ref().and_then(|worst| worst.value),
        estimate: worst.as_ref().and_then(|worst| worst.estimate),
        passed: holds && control_failed != Some(false),
        holds,
        control_failed,
        min,
        max,
        lower_bound: worst.as_ref().is_some_and(|worst| worst.lower_bound),
        upper_bound: worst.as_ref().is_some_and(|worst| worst.upper_bound),
        point: worst.as_ref().map(|worst| worst.point),
        task: worst.and_then(|worst| worst.task),
        failed_points: failures.map(|reading| reading.point).dedup().collect(),
        readings,
        controls,
    })
}
