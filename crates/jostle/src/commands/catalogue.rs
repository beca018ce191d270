//! `jostle list` and `jostle new`, and finding an experiment by path or name.

use std::path::Path;

use anyhow::Result;
use orchestrator::{Plan, Source};
use settings::suggest;

use crate::exit::{UsageError, print};

fn unknown(what: &str, name: &str) -> UsageError {
    UsageError(format!(
        "there is no {what} `{name}`{}",
        suggest(name, experiments::ALL.iter().map(|(name, _)| name))
    ))
}

/// A file comes before a shipped experiment of the same name.
pub(super) fn source(path: &Path) -> Result<Source> {
    let name = path.to_string_lossy();
    let is_bare_name = !name.contains(['/', '.']);
    match experiments::find(&name) {
        Some(text) if !path.is_file() => Ok(Source::from_text(&name, text)),
        None if is_bare_name && !path.exists() => {
            Err(unknown("file or shipped experiment", &name).into())
        }
        _ => Ok(Source::from_file(path)?),
    }
}

pub(super) fn list() -> Result<()> {
    let mut rows = Vec::new();
    for (name, text) in experiments::ALL {
        let plan = Plan::new(&Source::from_text(name, text), &[])?;
        let device = if plan.uses_gpu() { "GPU" } else { "CPU" };
        rows.push(vec![
            name.to_string(),
            device.into(),
            plan.experiment.description.unwrap_or_default(),
        ]);
    }
    Ok(print(&report::table(&["name", "on", "question"], 3, rows))?)
}

pub(super) fn print_one(name: &str) -> Result<()> {
    Ok(print(experiments::find(name).ok_or_else(|| unknown("shipped experiment", name))?)?)
}
