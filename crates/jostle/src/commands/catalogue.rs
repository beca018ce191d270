//! `jostle list`, `new` and `import`, and finding an experiment by path or name.

use std::path::Path;

use anyhow::{Context, Result};
use orchestrator::{Plan, Source};
use settings::suggest;

use crate::exit::usage;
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
        _ if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) => {
            imported(path)
        }
        _ => Ok(Source::from_file(path)?),
    }
}

/// A scenario as an experiment. The lines that a plan's errors name are those of `jostle import`.
fn imported(path: &Path) -> Result<Source> {
    let scenario = Source::from_file(path)?;
    let text = examiner::import(&scenario.text).context(scenario.label.clone()).map_err(usage)?;
    Ok(Source { label: format!("{} (as imported)", scenario.label), text, ..scenario })
}

/// A fault that a plan finds is told after the text, in which it can then be mended.
pub(super) fn print_imported(path: &Path) -> Result<()> {
    let source = imported(path)?;
    print(&source.text)?;
    Ok(Plan::new(&source, &[]).map(drop)?)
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
