//! What a swept value means, so that two spellings of one value can be matched.

use serde_json::{Value as Json, json};

use crate::units;

/// The keys whose text is the user's own, and so has only one spelling.
const VERBATIM: &[&str] =
    &["variant", "argv", "file", "column", "entry", "arrivals", "process", "label"];

/// Equal for values of the dotted `key` that mean the same: `"2ms"` and `"2000 us"`, or 1 and 1.0.
pub fn canonical_value(key: &str, value: &Json) -> Json {
    let last = key.rsplit('.').next().unwrap_or(key);
    match value {
        _ if key.contains(".env.") || last == "env" => value.clone(),
        Json::Array(items) => items.iter().map(|item| canonical_value(key, item)).collect(),
        Json::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|&(key, _)| key);
            fields
                .into_iter()
                .map(|(key, value)| (key.clone(), canonical_value(key, value)))
                .collect()
        }
        Json::Number(number) if number.is_f64() => {
            let whole =
                number.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
            whole.map_or(value.clone(), |whole| json!(whole as i64))
        }
        Json::String(text) if VERBATIM.contains(&last) => {
            // A file of release times keeps its case, and Jostle's words for arrivals do not.
            let is_word = last == "arrivals" && !text.contains(['.', '/']);
            if is_word { text.to_lowercase() } else { text.clone() }.into()
        }
        Json::String(text) => units::period(text)
            .map(|length| json!(length))
            .or_else(|_| units::size(text).map(|size| json!({ "bytes": size })))
            .unwrap_or_else(|_| text.trim().to_lowercase().into()),
        _ => value.clone(),
    }
}
