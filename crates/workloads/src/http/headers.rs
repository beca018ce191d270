//! A request's headers, whose values may take secrets from the environment. No error quotes a value.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use settings::{Json, Setting, Value, json};
use ureq_proto::http::{HeaderMap, HeaderName, HeaderValue};

/// The headers as the file gives them, with no variable expanded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Headers(Vec<(String, Vec<Piece>)>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Piece {
    Text(String),
    Variable(String),
}

impl Headers {
    /// Fills in the variables from this process's environment.
    pub(super) fn expand(&self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, pieces) in &self.0 {
            let mut bytes = Vec::new();
            for piece in pieces {
                match piece {
                    Piece::Text(text) => bytes.extend(text.as_bytes()),
                    Piece::Variable(variable) => bytes.extend(
                        value_of(variable).with_context(|| format!("the header `{name}`"))?,
                    ),
                }
            }
            let mut value = HeaderValue::from_bytes(&bytes)?;
            value.set_sensitive(true);
            headers.try_append(HeaderName::try_from(name)?, value)?;
        }
        Ok(headers)
    }
}

fn value_of(variable: &str) -> Result<Vec<u8>> {
    let value = std::env::var_os(variable)
        .with_context(|| format!("the environment variable {variable} is not set"))?;
    Some(value.into_encoded_bytes()).filter(|value| fits_a_header(value)).with_context(|| {
        format!("the environment variable {variable} holds a line break or control character")
    })
}

fn fits_a_header(value: &[u8]) -> bool {
    HeaderValue::from_bytes(value).is_ok()
}

/// Splits a value at each `${NAME}`. `None` if one of those is malformed.
fn split(value: &str) -> Option<Vec<Piece>> {
    let mut parts = value.split("${");
    let mut pieces = vec![Piece::Text(parts.next()?.into())];
    for part in parts {
        let (name, text) = part.split_once('}')?;
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return None;
        }
        pieces.extend([Piece::Variable(name.into()), Piece::Text(text.into())]);
    }
    Some(pieces)
}

fn is_credential(name: &HeaderName) -> bool {
    const ENDINGS: &str = "auth authentication authorization cookie credential credentials jwt key password secret token";
    name != "idempotency-key" && ENDINGS.split(' ').any(|ending| name.as_str().ends_with(ending))
}

fn read_header(name: &str, value: &Value) -> Result<Vec<Piece>, String> {
    let parsed = HeaderName::try_from(name)
        .map_err(|_| "a header's name cannot be empty, or hold a space, colon or line break")?;
    if matches!(parsed.as_str(), "content-length" | "transfer-encoding" | "expect") {
        return Err(format!("`{name}` cannot be set: the body is sent at once, with its length"));
    }
    let Value::Text(text) = value else { return Err(format!("`{name}` must be text in quotes")) };
    if !fits_a_header(text.as_bytes()) {
        return Err(format!("`{name}` holds a line break or control character"));
    }
    let pieces = split(text).ok_or_else(|| {
        format!("in `{name}`, write a variable as ${{NAME}}, with letters, digits and underscores")
    })?;
    if is_credential(&parsed) && pieces.iter().all(|piece| matches!(piece, Piece::Text(_))) {
        let scheme = if parsed.as_str().ends_with("authorization") { "Bearer " } else { "" };
        return Err(format!(
            "this credential would be stored in run.json: write `{name} = \"{scheme}${{TOKEN}}\"` and set that variable"
        ));
    }
    Ok(pieces)
}

impl Setting for Headers {
    fn read(value: &Value) -> Result<Self, String> {
        let Value::Table(table) = value else {
            return Err("expected a table, such as { Accept = \"text/plain\" }".into());
        };
        let headers =
            table.iter().map(|(name, node)| Ok((name.clone(), read_header(name, &node.value)?)));
        headers.collect::<Result<_, String>>().map(Self)
    }

    fn schema() -> Json {
        json!({ "type": "object", "additionalProperties": { "type": "string" } })
    }
}
