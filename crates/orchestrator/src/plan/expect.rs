//! `[[expect]]`: limits on metrics, and the points at which they must hold.

use std::collections::BTreeSet;

use analysis::metrics::{Metric, Unit};
use indexmap::IndexMap;
use model::Nanos;
use model::expect::{Edge, Expectation, Moment, Relation};
use model::run::{Params, Point};
use serde_json::Value as Json;
use settings::{Keys, Node, Result, Table, TypedKey, Value, canonical_value, choose, suggest};

use super::document::{Document, split_name};
use crate::PointPlan;
use crate::keys::EXPECT_KEYS;
use crate::keys::{BASELINE, CLAIM, CONTROL, MAX, METRIC, MIN, ORDER, OVERLAP, WHERE};

const EDGES: &[(&str, Edge)] = &[
    ("start", Edge::Start),
    ("last_start", Edge::LastStart),
    ("first_end", Edge::FirstEnd),
    ("end", Edge::End),
];

struct Scope<'a> {
    document: &'a Document,
    names: BTreeSet<&'a String>,
    points: &'a [Point],
    plans: &'a [PointPlan],
    /// The values that options have set, if they left only some of the file's points.
    fixed: Option<&'a Params>,
}

pub(super) fn read(
    document: &Document,
    points: &[Point],
    plans: &[PointPlan],
    fixed: Option<&Params>,
) -> Result<Vec<Expectation>> {
    let tasks = plans.iter().flat_map(|plan| &plan.tasks);
    let names = tasks
        .flat_map(|task| [&task.group, &task.spec.name])
        .chain(document.tasks.keys().filter(|_| fixed.is_some()))
        .collect();
    let scope = Scope { document, names, points, plans, fixed };
    document.expects.iter().filter_map(|table| scope.read_one(table).transpose()).collect()
}

impl Scope<'_> {
    fn is_narrowed(&self) -> bool {
        self.fixed.is_some()
    }

    /// `None` if it is about points that the options left out.
    fn read_one(&self, table: &Node) -> Result<Option<Expectation>> {
        let mut keys = table.keys("expect")?;
        keys.reject_unknown(EXPECT_KEYS, EXPECT_KEYS)?;
        let (metric, task, path, relation) =
            match (keys.get(METRIC)?, self.order(&mut keys)?, self.overlap(&mut keys)?) {
                (Some(metric), None, None) => {
                    let (task, path) = split_metric(&metric, &self.names)
                        .map_err(|cause| keys.error(METRIC, cause))?;
                    (metric, task, path, None)
                }
                (None, Some((words, relation)), None) | (None, None, Some((words, relation))) => {
                    (words, None, "relation_ns".into(), Some(relation))
                }
                _ => {
                    return Err(table
                        .at
                        .error("an expectation needs one of `metric`, `order` and `overlap`"));
                }
            };

        let (controls, baseline) =
            (self.select(&mut keys, CONTROL)?, self.select(&mut keys, BASELINE)?);
        let is_duration = Metric::named(&path).is_none_or(|metric| metric.unit == Unit::Ns);
        let mut limit = |key: TypedKey<f64>| match is_duration && baseline.is_none() {
            true => keys.get::<Nanos>(key.as_ref()).map(|limit| limit.map(|nanos| nanos.0 as f64)),
            false => keys.get(key),
        };
        let in_order = matches!(relation, Some(Relation::Order(_))).then_some(0.0);
        let (min, max) = (limit(MIN)?.or(in_order), limit(MAX)?);
        match (min, max) {
            (None, None) => {
                return Err(table.at.error("an expectation needs `min`, `max` or both"));
            }
            (Some(min), Some(max)) if min > max => {
                return Err(keys.error(MIN, "`min` is more than `max`"));
            }
            _ if relation.is_some() && baseline.is_some() => {
                return Err(keys.error(BASELINE, "only a `metric` has a baseline"));
            }
            _ => {}
        }

        let has_control = controls.is_some();
        let mut controls = controls.unwrap_or_default();
        controls
            .retain(|point| baseline.as_ref().is_none_or(|all| all.binary_search(point).is_err()));
        let picked = self.select(&mut keys, WHERE)?;
        if has_control && controls.is_empty() && !self.is_narrowed() {
            return Err(keys.error(CONTROL, "a baseline cannot be its own control"));
        }
        if picked.iter().flatten().any(|point| controls.binary_search(point).is_ok()) {
            return Err(keys.error(
                CONTROL,
                "`where` and `control` both pick one point, which cannot both pass and fail",
            ));
        }
        let mut points = picked.unwrap_or_else(|| (0..self.points.len()).collect());
        points.retain(|point| {
            [Some(&controls), baseline.as_ref()]
                .into_iter()
                .flatten()
                .all(|others| others.binary_search(point).is_err())
        });
        if points.is_empty() || baseline.as_ref().is_some_and(Vec::is_empty) {
            return if self.is_narrowed() {
                Ok(None)
            } else {
                Err(table.at.error("no point is left at which this must hold"))
            };
        }
        let baselines =
            self.pair(&mut keys, points.iter().chain(&controls), &baseline.unwrap_or_default())?;
        Ok(Some(Expectation {
            metric,
            task,
            path,
            min,
            max,
            points,
            claim: keys.get(CLAIM)?,
            relation,
            controls,
            baselines,
        }))
    }

    /// The points that a table of swept keys picks.
    fn select(&self, keys: &mut Keys, table: TypedKey<Table>) -> Result<Option<Vec<usize>>> {
        let Some(wanted) = keys.get(table)? else { return Ok(None) };
        let mut selected: Vec<usize> = (0..self.points.len()).collect();
        for (key, wanted) in self.document.leaves(wanted) {
            let swept = &self.points[0].params.0;
            selected.retain(|&point| {
                self.points[point]
                    .params
                    .0
                    .get(&key)
                    .or_else(|| self.fixed?.0.get(&key))
                    .is_some_and(|value| selects(&key, &wanted.value, value))
            });
            match swept.contains_key(&key)
                || self.fixed.is_some_and(|fixed| fixed.0.contains_key(&key))
            {
                true if self.is_narrowed() || !selected.is_empty() => {}
                true => return Err(wanted.at.error("this selects no point of the sweep")),
                false => {
                    return Err(wanted
                        .key_at
                        .error(format!("`{key}` is not swept{}", suggest(&key, swept.keys()))));
                }
            }
        }
        Ok(Some(selected))
    }

    /// Each point's baseline: that of `baselines` which differs from it only in the baseline's keys.
    fn pair<'p>(
        &self,
        keys: &mut Keys,
        points: impl Iterator<Item = &'p usize>,
        baselines: &[usize],
    ) -> Result<IndexMap<usize, usize>> {
        let own: Vec<_> = self
            .document
            .leaves(keys.get(BASELINE)?.unwrap_or_default())
            .into_iter()
            .map(|(key, _)| key)
            .collect();
        let rest = |point: usize| {
            Vec::from_iter(self.points[point].params.0.iter().filter(|(key, _)| !own.contains(key)))
        };
        let mut by_rest = IndexMap::new();
        if baselines.iter().any(|&point| by_rest.insert(rest(point), point).is_some()) {
            return Err(keys.error(BASELINE, "a baseline has one value for each key"));
        }
        Ok(points.filter_map(|&point| Some((point, *by_rest.get(&rest(point))?))).collect())
    }

    fn two(keys: &mut Keys, key: &str) -> Result<Option<[(String, Node); 2]>> {
        let Some(nodes) = keys.get::<Vec<Node>>(key)? else { return Ok(None) };
        let [a, b] = <[Node; 2]>::try_from(nodes)
            .map_err(|_| keys.error(key, format!("`{key}` is a list of two")))?;
        Ok(Some([(a.read(key)?, a), (b.read(key)?, b)]))
    }

    fn no_task(&self, name: &str, node: &Node) -> settings::Error {
        node.at.error(format!("there is no task `{name}`{}", suggest(name, &self.names)))
    }

    fn order(&self, keys: &mut Keys) -> Result<Option<(String, Relation)>> {
        let Some([first, second]) = Self::two(keys, ORDER.as_ref())? else { return Ok(None) };
        let moment = |(text, node): &(String, Node)| {
            let (task, edge) = text
                .rsplit_once('.')
                .ok_or_else(|| node.at.error("expected TASK.start or TASK.end"))?;
            let task = self
                .names
                .iter()
                .find(|name| name.as_str() == task)
                .ok_or_else(|| self.no_task(task, node))?;
            let edge =
                choose(&Value::Text(edge.into()), EDGES).map_err(|cause| node.at.error(cause))?;
            let mut copies = self
                .plans
                .iter()
                .flat_map(|plan| &plan.tasks)
                .filter(|own| own.group == **task || own.spec.name == **task);
            match matches!(edge, Edge::LastStart | Edge::FirstEnd)
                && copies.any(|own| !own.spec.kind.records_blocks())
            {
                true => Err(node.at.error(format!("this needs `record_blocks` in `{task}`"))),
                false => Ok(Moment { task: task.to_string(), edge }),
            }
        };
        Ok(Some((
            format!("the time from {} to {}", first.0, second.0),
            Relation::Order([moment(&first)?, moment(&second)?]),
        )))
    }

    fn overlap(&self, keys: &mut Keys) -> Result<Option<(String, Relation)>> {
        let Some(both) = Self::two(keys, OVERLAP.as_ref())? else { return Ok(None) };
        if let Some((name, node)) = both.iter().find(|(name, _)| !self.names.contains(name)) {
            return Err(self.no_task(name, node));
        }
        let [a, b] = both.map(|(name, _)| name);
        Ok(Some((format!("the overlap of {a} and {b}"), Relation::Overlap([a, b]))))
    }
}

fn split_metric(
    metric: &str,
    names: &BTreeSet<&String>,
) -> Result<(Option<String>, String), String> {
    let paths = |of_point: bool| {
        Metric::all().filter(move |own| own.is_of_point() == of_point).map(|own| own.to_string())
    };
    if Metric::named(metric).is_some_and(Metric::is_of_point) {
        return Ok((None, metric.into()));
    }
    match split_name(metric, names.iter().copied()) {
        Some((task, path)) if Metric::named(path).is_some_and(|own| !own.is_of_point()) => {
            Ok((Some(task.clone()), path.into()))
        }
        Some((_, path)) => {
            Err(format!("a task has no metric `{path}`{}", suggest(path, paths(false))))
        }
        None => {
            let (first, rest) = metric.split_once('.').unwrap_or((metric, "jobs"));
            let of_tasks = names.iter().map(|name| format!("{name}.{rest}"));
            Err(format!(
                "there is no task or metric `{first}`{}",
                suggest(metric, of_tasks.chain(paths(true)))
            ))
        }
    }
}

/// Whether `wanted`, a value or a list of them, names the value that `key` is swept to.
fn selects(key: &str, wanted: &Value, swept: &Json) -> bool {
    canonical_value(key, &wanted.to_json()) == canonical_value(key, swept)
        || matches!(wanted, Value::List(options) if options.iter().any(|own| selects(key, &own.value, swept)))
}
