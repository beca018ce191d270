//! The keys that a table may have, and the JSON Schema that follows from their types.

use itertools::Itertools;
pub use serde_json::{Value as Json, json};

use crate::Setting;

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    /// What an editor shows for it.
    about: &'static str,
    schema: fn() -> Json,
}

impl Key {
    /// One that is read as a `T`.
    pub const fn new<T: Setting>(name: &'static str, about: &'static str) -> Self {
        Self::shaped(name, about, T::schema)
    }

    /// One whose value is taken apart by its reader.
    pub const fn shaped(name: &'static str, about: &'static str, schema: fn() -> Json) -> Self {
        Self { name, about, schema }
    }

    /// Whether its value is free text, such as a name or a path.
    pub fn takes_text(&self) -> bool {
        (self.schema)() == String::schema()
    }
}

impl AsRef<str> for Key {
    fn as_ref(&self) -> &str {
        self.name
    }
}

fn properties(keys: &[Key]) -> Json {
    let property = |key: &Key| {
        let mut schema = (key.schema)();
        schema["description"] = key.about.into();
        (key.name, schema)
    };
    keys.iter().map(property).collect()
}

pub fn table(keys: &[Key]) -> Json {
    json!({ "type": "object", "properties": properties(keys), "additionalProperties": false })
}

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

/// A table with the `common` keys, and those of the kind that its `kind` names. A sweep can change
/// that, so another kind's keys are not refused.
pub fn by_kind(common: &[Key], kinds: &[(&str, Vec<Key>)]) -> Json {
    let names = common.iter().chain(kinds.iter().flat_map(|(_, keys)| keys)).map(|key| key.name);
    let own = kinds.iter().map(|(kind, keys)| {
        json!({
            "if": { "properties": { "kind": { "const": kind } }, "required": ["kind"] },
            "then": { "properties": properties(keys) },
        })
    });
    json!({
        "type": "object",
        "properties": properties(common),
        "propertyNames": { "enum": Json::from_iter(names.unique()) },
        "allOf": Json::from_iter(own),
    })
}
