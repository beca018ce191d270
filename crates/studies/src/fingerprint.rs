//! Running experiments once each, to say which of their claims hold.

use anyhow::Result;
use model::fingerprint::Fingerprint;
use model::header::Header;
use orchestrator::{Ending, Plan};
use records::RunFolder;

use crate::finished::{FinishedRun, machine_warnings};

/// Has `run` carry out each plan in a folder of its name, and saves the fingerprint as it grows. An
/// experiment that fails does not keep the rest from running.
pub fn take(
    plans: &[Plan],
    folder: &RunFolder,
    mut run: impl FnMut(&Plan, &RunFolder) -> Result<FinishedRun>,
) -> Result<(Fingerprint, Result<(), Ending>)> {
    let mut fingerprint = Fingerprint {
        header: Header::new(testbench::host::provenance()?),
        gpu: None,
        warnings: Vec::new(),
        rules: Vec::new(),
    };
    let mut result = Ok(());
    for plan in plans {
        folder.save(&fingerprint)?;
        let name = &plan.experiment.name;
        let FinishedRun { run, summary, ending } =
            run(plan, &RunFolder::create(&folder.path().join(name))?)?;
        if let Err(Ending::Signal(_)) = ending {
            result = ending;
            break;
        }
        // A way of sharing that this machine lacks is a finding, and no failure.
        let is_lacking = run.experiment.points.iter().all(|point| point.skipped.is_some());
        if let Err(Ending::Failed(error)) = ending
            && !is_lacking
        {
            result = result.and(Err(error.context(format!("`{name}` failed")).into()));
        }
        fingerprint
            .warnings
            .extend(machine_warnings(&summary).map(|warning| format!("in {name}, {warning}")));
        fingerprint.rules.extend(analysis::fingerprint::rules(&run, &summary));
        fingerprint.gpu = fingerprint.gpu.or(run.devices.into_iter().next());
    }
    Ending::record(&result, &mut fingerprint.header);
    folder.save(&fingerprint)?;
    Ok((fingerprint, result))
}
