//! The text of an experiment, and where it came from.

use std::path::{Path, PathBuf};

const LARGEST_MIB: u64 = 1;

/// A fault in an experiment file or an option, with its place.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(pub String);

#[derive(Clone, Debug)]
pub struct Source {
    /// How errors refer to it.
    pub label: String,
    /// The experiment's name, unless it gives its own.
    pub name: String,
    pub text: String,
    /// Its paths are relative to this.
    pub folder: PathBuf,
}

impl Source {
    pub fn from_file(path: &Path) -> Result<Self, PlanError> {
        let label = path.display().to_string();
        let text = settings::read_text(path, LARGEST_MIB).map_err(PlanError)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { label, name, text, folder: path.parent().unwrap_or(Path::new("")).into() })
    }

    /// An error in it, with its line.
    pub(super) fn locate(&self, error: settings::Error) -> PlanError {
        PlanError(error.locate(&self.label, &self.text))
    }

    /// An experiment with no file, whose paths are relative to the working directory.
    pub fn from_text(name: &str, text: &str) -> Self {
        Self { label: name.into(), name: name.into(), text: text.into(), folder: PathBuf::new() }
    }
}
