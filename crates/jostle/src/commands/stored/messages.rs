//! The warnings and refusals that `report` and `export` share.

use std::path::Path;

use records::RunFolder;
use report::printable;

use crate::exit::{UsageError, note};

/// The refusal to replace `out`, which may have been made before the records went missing.
pub(super) fn would_lose(folder: &RunFolder, missing: &str, out: &Path) -> UsageError {
    UsageError(format!(
        "in {folder}, {missing}, so {} may hold more than would replace it: name a new place",
        out.display()
    ))
}

pub(super) fn warn(warning: &str) {
    note(&format!("Warning: {}.", printable(warning)));
}
