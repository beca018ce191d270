//! The schema of a table, from its keys.

use itertools::Itertools;

use crate::{Json, Key, json};

fn properties(keys: &[Key]) -> Json {
    keys.iter().map(|key| (key.name, key.property())).collect()
}

pub fn table(keys: &[Key]) -> Json {
    json!({ "type": "object", "properties": properties(keys), "additionalProperties": false })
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
