//! How two results' machines and settings differ.

use indexmap::IndexMap;
use itertools::Itertools;
use model::header::Header;
use model::run::Point;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub key: String,
    pub a: Option<Value>,
    pub b: Option<Value>,
}

impl Difference {
    /// Both values, in a form that is the same however they were spelt.
    fn meanings(&self) -> [Option<Value>; 2] {
        [&self.a, &self.b].map(|side| Some(settings::canonical_value(&self.key, side.as_ref()?)))
    }
}

/// Adds the leaves of `value` to `all`, by dotted key. Tables in a list are keyed by their number.
fn flatten(key: String, value: &Value, all: &mut IndexMap<String, Value>) {
    let inner = |part: &str| if key.is_empty() { part.to_owned() } else { format!("{key}.{part}") };
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| flatten(inner(name), value, all))
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for (index, item) in items.iter().enumerate() {
                flatten(inner(&index.to_string()), item, all);
            }
        }
        Value::Null => {}
        _ => drop(all.insert(key, value.clone())),
    }
}

/// Each leaf that the two values do not have in common.
pub(crate) fn between(sides: [Value; 2]) -> Vec<Difference> {
    let [a, b] = sides.map(|side| {
        let mut all = IndexMap::new();
        flatten(String::new(), &side, &mut all);
        all
    });
    let keys = a.keys().chain(b.keys()).unique().filter(|key| !key.ends_with("free_memory_bytes"));
    let difference = |key: &String| Difference {
        key: key.clone(),
        a: a.get(key).cloned(),
        b: b.get(key).cloned(),
    };
    keys.map(difference).filter(|difference| difference.a != difference.b).collect()
}

/// How the status, the version of Jostle, the machine and the GPUs differ.
pub(crate) fn of_machines(sides: [(&Header, &impl Serialize); 2]) -> Vec<Difference> {
    between(sides.map(|(Header { status, provenance, .. }, gpu)| {
        json!({ "status": status, "jostle": provenance.jostle, "machine": provenance.machine, "gpu": gpu })
    }))
}

/// Each distinct way in which the settings of two matched points differ. They were matched by the
/// meanings of their swept values, so those give no difference.
pub(crate) fn of_settings<'a>(matches: impl Iterator<Item = [&'a Point; 2]>) -> Vec<Difference> {
    matches
        .flat_map(|points| between(points.map(|point| json!(point.settings))))
        .filter(|difference| !difference.meanings().iter().all_equal())
        .unique_by(|difference| (difference.key.clone(), difference.meanings()))
        .collect()
}
