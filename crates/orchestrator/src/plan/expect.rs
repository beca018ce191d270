//! `[[expect]]`: limits on metrics, and the points at which they must hold.

use std::collections::BTreeSet;

use model::Nanos;
use model::expect::{Expectation, is_duration, point_paths, task_paths};
use model::run::Point;
use serde_json::Value as Json;
use settings::{Node, Result, Value, suggest, units};

use super::PointPlan;
use super::document::{Document, flatten, split_name};

const KEYS: &[&str] = &["metric", "min", "max", "where"];

pub(super) fn read(
    document: &Document,
    points: &[Point],
    plans: &[PointPlan],
) -> Result<Vec<Expectation>> {
    let tasks = plans.iter().flat_map(|plan| &plan.tasks);
    let names: BTreeSet<&String> = tasks.flat_map(|task| [&task.group, &task.spec.name]).collect();
    document.expects.iter().map(|table| read_one(table, &names, points)).collect()
}

fn read_one(table: &Node, names: &BTreeSet<&String>, points: &[Point]) -> Result<Expectation> {
    let mut keys = table.keys("expect")?;
    keys.reject_unknown(KEYS, KEYS)?;
    let metric: String = keys.require("metric")?;
    let (task, path) = split_metric(&metric, names).map_err(|cause| keys.error("metric", cause))?;

    let mut limit = |key| match is_duration(&path) {
        true => keys.get::<Nanos>(key).map(|limit| limit.map(|nanos| nanos.0 as f64)),
        false => keys.get::<f64>(key),
    };
    let (min, max) = (limit("min")?, limit("max")?);
    match (min, max) {
        (None, None) => return Err(table.at.error("an expectation needs `min`, `max` or both")),
        (Some(min), Some(max)) if min > max => {
            return Err(keys.error("min", "`min` is more than `max`"));
        }
        _ => {}
    }

    let mut selected: Vec<usize> = (0..points.len()).collect();
    for (key, wanted) in flatten(keys.get("where")?.unwrap_or_default()) {
        let swept = &points[0].params.0;
        if !swept.contains_key(&key) {
            return Err(wanted
                .key_at
                .error(format!("`{key}` is not swept{}", suggest(&key, swept.keys()))));
        }
        selected.retain(|&point| selects(&wanted.value, &points[point].params.0[&key]));
        if selected.is_empty() {
            return Err(wanted.at.error("this selects no point of the sweep"));
        }
    }
    Ok(Expectation { metric, task, path, min, max, points: selected })
}

fn split_metric(
    metric: &str,
    names: &BTreeSet<&String>,
) -> Result<(Option<String>, String), String> {
    if point_paths().iter().any(|path| path == metric) {
        return Ok((None, metric.into()));
    }
    match split_name(metric, names.iter().copied()) {
        Some((task, path)) if task_paths().iter().any(|known| known == path) => {
            Ok((Some(task.clone()), path.into()))
        }
        Some((_, path)) => {
            Err(format!("a task has no metric `{path}`{}", suggest(path, task_paths())))
        }
        None => {
            let (first, rest) = metric.split_once('.').unwrap_or((metric, "jobs"));
            let of_tasks = names.iter().map(|name| format!("{name}.{rest}"));
            Err(format!(
                "there is no task or metric `{first}`{}",
                suggest(metric, of_tasks.chain(point_paths()))
            ))
        }
    }
}

/// Whether `wanted`, a value or a list of them, names a swept value, however it is spelled.
fn selects(wanted: &Value, swept: &Json) -> bool {
    match (wanted, swept.as_str()) {
        _ if wanted.to_json() == *swept => true,
        (Value::List(options), _) => options.iter().any(|option| selects(&option.value, swept)),
        (Value::Text(wanted), Some(swept)) => {
            wanted.eq_ignore_ascii_case(swept)
                || units::duration(wanted).is_ok_and(|length| units::duration(swept) == Ok(length))
                || units::size(wanted).is_ok_and(|size| units::size(swept) == Ok(size))
        }
        _ => false,
    }
}
