//! The parts from which the schema of a value is built.

pub use serde_json::{Value as Json, json};

pub fn list(items: Json) -> Json {
    json!({ "type": "array", "items": items })
}

pub fn either(options: impl IntoIterator<Item = Json>) -> Json {
    json!({ "anyOf": Json::from_iter(options) })
}

/// Text that is a number and one of `units`, a regular expression.
pub fn quantity(units: &str) -> Json {
    json!({ "type": "string", "pattern": format!(r"^\s*\+?[0-9.]+([eE][-+]?[0-9]+)?\s*({units})\s*$") })
}
