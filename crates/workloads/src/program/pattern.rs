//! A regex as a setting.

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use settings::{Json, Setting, Value};

use super::excerpt::excerpt;

/// A regex that is known to be valid. It is stored and compared as its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(pub(super) Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Regex::new(&text)
            .map(Self)
            .map_err(|cause| format!("`{}` is not a valid regex: {cause}", excerpt(&text)))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().into()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}`", excerpt(self.0.as_str()))
    }
}

impl Pattern {
    pub(crate) fn capture_groups(&self) -> usize {
        self.0.captures_len() - 1
    }
}

impl Setting for Pattern {
    fn read(value: &Value) -> Result<Self, String> {
        String::read(value)?.try_into()
    }

    fn schema() -> Json {
        String::schema()
    }
}
