//! How two results' machines and settings differ.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub key: String,
    pub a: Option<Value>,
    pub b: Option<Value>,
}

/// The leaves by dotted key. Tables in a list go by their `name` if it is a task's, or by number.
fn leaves(key: String, value: &Value, all: &mut IndexMap<String, Value>) {
    let inner = |part: &str| if key.is_empty() { part.to_owned() } else { format!("{key}.{part}") };
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| leaves(inner(name), value, all))
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for (place, item) in items.iter().enumerate() {
                let name = item["name"].as_str().filter(|_| key == "task");
                leaves(name.map_or_else(|| inner(&place.to_string()), String::from), item, all);
            }
        }
        Value::Null => {}
        _ => drop(all.insert(key, value.clone())),
    }
}

pub(crate) fn between(sides: [Value; 2]) -> Vec<Difference> {
    let [a, b] = sides.map(|side| {
        let mut all = IndexMap::new();
        leaves(String::new(), &side, &mut all);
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
