//! What is wrong with a setting, and where it stands.

use std::sync::Arc;

use crate::text::shorten;

/// The most bytes of a message and of an option that are shown. Only quoting the user exceeds them.
const LONGEST_MESSAGE: usize = 600;
const LONGEST_OPTION: usize = 200;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    /// A byte offset into the file.
    File(usize),
    /// The text of a command-line option.
    Option(Arc<str>),
}

impl Origin {
    pub fn error(&self, message: impl Into<String>) -> Error {
        let message = shorten(&message.into(), LONGEST_MESSAGE);
        Error { at: self.clone(), message, is_conflict: false }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub at: Origin,
    pub message: String,
    /// Each value is valid, but not together. A sweep that crosses them skips the point.
    pub is_conflict: bool,
}

impl Error {
    pub fn conflict(self) -> Self {
        Self { is_conflict: true, ..self }
    }

    /// `FILE:LINE:COLUMN: cause`, where `source` is the text of the file.
    pub fn locate(&self, file: &str, source: &str) -> String {
        match &self.at {
            Origin::Option(option) => match option.split_once('=') {
                // A header's value may be a secret.
                Some((key, _)) if key.contains(".headers") => format!("{key}: {self}"),
                _ => format!("{}: {self}", shorten(option, LONGEST_OPTION)),
            },
            Origin::File(offset) => {
                let before =
                    source[..source.floor_char_boundary(*offset)].trim_start_matches('\u{feff}');
                let line = before.matches('\n').count() + 1;
                let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
                format!("{file}:{line}:{column}: {self}")
            }
        }
    }
}

/// Words to end a message with, naming the valid name nearest to `wrong`.
pub fn suggest<S: AsRef<str>>(wrong: &str, valid: impl IntoIterator<Item = S>) -> String {
    let wrong: String = wrong.to_lowercase().chars().take(100).collect();
    let distance = |name: &S| strsim::damerau_levenshtein(&wrong, &name.as_ref().to_lowercase());
    valid
        .into_iter()
        .min_by_key(distance)
        .map(|name| format!("; the nearest is `{}`", name.as_ref()))
        .unwrap_or_default()
}
