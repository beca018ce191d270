//! A whole experiment that a study has run.

use analysis::Summary;
use model::run::Run;
use orchestrator::Ending;

/// What came of one experiment.
pub struct FinishedRun {
    pub run: Run,
    pub summary: Summary,
    pub ending: Result<(), Ending>,
}

/// The warnings that are about the machine. Starving a task is what some studies are for.
pub(crate) fn machine_warnings(summary: &Summary) -> impl Iterator<Item = &String> {
    const CODES: &[&str] = &["disturbed", "throttled", "settings_changed", "dropped_records"];
    let found = summary.warnings.iter().filter(|warning| CODES.contains(&warning.code));
    found.map(|warning| &warning.message)
}
