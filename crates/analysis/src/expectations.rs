//! Holding a run to its `[[expect]]` tables.

use model::expect::Expectation;
use serde::Serialize;
use serde_json::Value;

use crate::{PointSummary, TaskSummary, Verdict};

/// The verdict at the point and task that come closest to a limit, or pass it furthest.
pub(crate) fn judge(expected: &Expectation, points: &[PointSummary]) -> Verdict {
    let mut verdicts = Vec::new();
    for (index, point) in points.iter().enumerate() {
        if (point.complete && point.skipped.is_some())
            || expected.points.binary_search(&index).is_err()
        {
            continue;
        }
        let at = |task: Option<&String>, verdict| Verdict {
            point: Some(index),
            task: task.cloned(),
            ..verdict
        };
        match &expected.task {
            // What was measured of it might pass, and the rest fail.
            _ if !point.complete => verdicts.push(at(None, verdict(expected, &(), true))),
            None => verdicts.push(at(
                None,
                verdict(expected, &point.pooled, point.pooled.tasks.values().all(is_whole)),
            )),
            Some(wanted) => {
                let copies = point
                    .pooled
                    .tasks
                    .iter()
                    .filter(|(name, task)| *name == wanted || task.group == *wanted);
                verdicts.extend(
                    copies.map(|(name, task)| {
                        at(Some(name), verdict(expected, task, is_whole(task)))
                    }),
                );
            }
        }
    }
    let margin = |verdict: &Verdict| match verdict.value {
        Some(value) => f64::min(
            value - verdict.min.unwrap_or(f64::MIN),
            verdict.max.unwrap_or(f64::MAX) - value,
        ),
        None => f64::MIN,
    };
    let worst = verdicts
        .into_iter()
        .min_by(|a, b| a.passed.cmp(&b.passed).then(margin(a).total_cmp(&margin(b))));
    worst.unwrap_or_else(|| verdict(expected, &(), true))
}

fn is_whole(task: &TaskSummary) -> bool {
    task.whole && task.alone.as_ref().is_none_or(|alone| alone.whole)
}

/// An absent metric fails. So does a `max` on a lower bound, which any figure is if records are missing.
fn verdict(expected: &Expectation, summary: &impl Serialize, whole: bool) -> Verdict {
    let Expectation { metric, path, min, max, .. } = expected;
    let json = serde_json::to_value(summary).unwrap_or_default();
    let pointer = format!("/{}", path.replace('.', "/"));
    let (parent, last) = pointer.rsplit_once('/').expect("it starts with a slash");
    let value = json.pointer(&pointer).and_then(Value::as_f64);
    let bounds = json.pointer(&format!("{parent}/lower_bound")).and_then(Value::as_array);
    let lower_bound = bounds.is_some_and(|bounds| bounds.contains(&last.into()))
        || (!whole && last != "dropped_records");
    let holds = |value| {
        min.is_none_or(|min| value >= min) && max.is_none_or(|max| value <= max && !lower_bound)
    };
    let passed = value.is_some_and(holds);
    Verdict {
        metric: metric.clone(),
        value,
        passed,
        min: *min,
        max: *max,
        lower_bound,
        point: None,
        task: None,
    }
}
