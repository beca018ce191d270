//! Holding a run to its `[[expect]]` tables.

use anyhow::Result;
use model::expect::Expectation;
use model::run::Run;
use records::RunFolder;
use serde::Serialize;
use serde_json::Value;

use crate::trace::TaskRecords;
use crate::{PointSummary, Reading, TaskSummary, Verdict, relations};

struct Judge<'a> {
    expected: &'a Expectation,
    run: &'a Run,
    folder: &'a RunFolder,
    points: &'a [PointSummary],
}

fn is_whole(task: &TaskSummary) -> bool {
    task.whole && task.alone.as_ref().is_none_or(|alone| alone.whole)
}

/// Any figure is only a lower bound if records are missing.
fn look_up(path: &str, summary: &impl Serialize, whole: bool) -> (Option<f64>, bool) {
    let json = serde_json::to_value(summary).unwrap_or_default();
    let pointer = format!("/{}", path.replace('.', "/"));
    let (parent, last) = pointer.rsplit_once('/').expect("it starts with a slash");
    let bounds = json.pointer(&format!("{parent}/lower_bound")).and_then(Value::as_array);
    let lower_bound = bounds.is_some_and(|bounds| bounds.contains(&last.into()))
        || (!whole && last != "dropped_records");
    (json.pointer(&pointer).and_then(Value::as_f64), lower_bound)
}

impl Judge<'_> {
    /// One for each copy of the task, or for each repeat of a relation. None at a point that was skipped.
    fn read(&self, index: usize) -> Result<Vec<Reading>> {
        let (point, Expectation { task, path, relation, .. }) =
            (&self.points[index], self.expected);
        let reading = |task: Option<&String>, (value, lower_bound)| Reading {
            point: index,
            task: task.cloned(),
            value,
            lower_bound,
        };
        let whole = point.pooled.tasks.values().all(is_whole);
        Ok(match (relation, task) {
            // What was measured of it might pass, and the rest fail.
            _ if !point.complete => vec![reading(None, (None, false))],
            _ if point.skipped.is_some() => Vec::new(),
            (Some(relation), _) => {
                let trials = self
                    .run
                    .trials
                    .iter()
                    .enumerate()
                    .filter(|(_, trial)| trial.point == index && !trial.solo);
                let measure = |(number, trial)| {
                    let time = relations::measure(
                        relation,
                        &TaskRecords::all(self.folder, number, trial)?,
                    )?;
                    Ok(reading(None, (time.filter(|_| whole).map(|time| time.0 as f64), false)))
                };
                trials.map(measure).collect::<Result<_>>()?
            }
            (None, None) => vec![reading(None, look_up(path, &point.pooled, whole))],
            (None, Some(wanted)) => {
                let copies = point
                    .pooled
                    .tasks
                    .iter()
                    .filter(|(name, task)| *name == wanted || task.group == *wanted);
                copies
                    .map(|(name, task)| reading(Some(name), look_up(path, task, is_whole(task))))
                    .collect()
            }
        })
    }

    /// The same, over the figure at its baseline if it has one.
    fn readings(&self, indices: &[usize]) -> Result<Vec<Reading>> {
        let mut all = Vec::new();
        for &index in indices {
            let baseline = self
                .expected
                .baselines
                .get(&index)
                .map(|&baseline| self.read(baseline))
                .transpose()?;
            all.extend(self.read(index)?.into_iter().map(|own| {
                let Some(baseline) = &baseline else { return own };
                let under = baseline
                    .iter()
                    .find(|other| other.task == own.task && !other.lower_bound)
                    .and_then(|other| other.value);
                Reading {
                    value: own
                        .value
                        .zip(under)
                        .map(|(over, under)| over / under)
                        .filter(|ratio| ratio.is_finite()),
                    ..own
                }
            }));
        }
        Ok(all)
    }

    /// How far inside the limits it is. An absent figure is outside them, and so is a lower bound under a `max`.
    fn margin(&self, reading: &Reading) -> f64 {
        let Expectation { min, max, .. } = *self.expected;
        let Some(value) = reading.value else { return f64::MIN };
        let margin = f64::min(value - min.unwrap_or(f64::MIN), max.unwrap_or(f64::MAX) - value);
        if reading.lower_bound && max.is_some() { margin.min(-f64::MIN_POSITIVE) } else { margin }
    }
}

/// The verdict at the point and task that come closest to a limit, or pass it furthest.
pub(crate) fn judge(
    expected: &Expectation,
    run: &Run,
    folder: &RunFolder,
    points: &[PointSummary],
) -> Result<Verdict> {
    let judge = Judge { expected, run, folder, points };
    let (readings, controls) =
        (judge.readings(&expected.points)?, judge.readings(&expected.controls)?);
    let worst = readings.iter().min_by(|a, b| judge.margin(a).total_cmp(&judge.margin(b))).cloned();
    // A control shows that the check can fail only by a figure that is outside the limits.
    let fails = |control: &Reading| {
        let is_above = control.value.zip(expected.max).is_some_and(|(value, max)| value > max);
        is_above || (control.value.is_some() && !control.lower_bound && judge.margin(control) < 0.0)
    };
    let control_failed =
        (!expected.controls.is_empty()).then(|| !controls.is_empty() && controls.iter().all(fails));
    let holds = worst.as_ref().is_some_and(|worst| judge.margin(worst) >= 0.0);
    Ok(Verdict {
        metric: expected.metric.clone(),
        claim: expected.claim.clone(),
        value: worst.as_ref().and_then(|worst| worst.value),
        passed: holds && control_failed != Some(false),
        holds,
        control_failed,
        min: expected.min,
        max: expected.max,
        lower_bound: worst.as_ref().is_some_and(|worst| worst.lower_bound),
        point: worst.as_ref().map(|worst| worst.point),
        task: worst.and_then(|worst| worst.task),
        readings,
        controls,
    })
}
