//! The process that holds a run's changes, and undoes them when a pipe from the run closes.

use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Context, Result, anyhow};
use model::facts::{Chip, ClockRequest, GpuFacts, NvmlFacts};
use processes::cleanup_guard;
use processes::signals::Signals;

use crate::{Journal, State, restore, state};

/// A running guard process. Dropping this waits until the changes are undone.
pub struct Guard {
    process: Child,
    chip: Chip,
    /// Whether the journal is this run's, and not one that made the request fail.
    applied: bool,
}

impl Guard {
    /// Returns once the changes are in force. `PROGRAM clock-guard ORDER` must lead to [`run_guard`].
    pub fn start(program: &Path, chip: &Chip, request: ClockRequest) -> Result<Self> {
        let mut command = Command::new(program);
        command.arg("clock-guard").arg(serde_json::to_string(&(chip, request))?);
        let (process, answer) =
            cleanup_guard::start(&mut command).context("cannot start the clocks' guard")?;
        let guard = Self { process, chip: chip.clone(), applied: answer == Some(Ok(())) };
        answer.context("the clocks' guard died")?.map_err(|cause| anyhow!(cause))?;
        Ok(guard)
    }
}

/// Makes the changes asked for, if any, and says how the GPU then stands.
pub fn apply_request(
    program: &Path,
    gpu: &GpuFacts,
    request: Option<ClockRequest>,
) -> Result<(NvmlFacts, Option<Guard>)> {
    let chip = gpu.chip();
    // A journal that cannot be read is some other run's.
    let found = state(&chip).unwrap_or(State::InUse);
    let guard = request.map(|request| Guard::start(program, &chip, request)).transpose()?;
    let facts = NvmlFacts {
        clock_lock: match found {
            State::Kept(lock) => lock,
            _ => request.and_then(|request| request.lock),
        },
        changed_by_another_run: matches!(found, State::InUse | State::Abandoned),
        ..testbench::nvml::facts(gpu)
    };
    Ok((facts, guard))
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let killed = self.process.wait().is_ok_and(|status| status.code().is_none());
        if self.applied && killed && state(&self.chip).is_ok_and(|state| state == State::Abandoned)
        {
            // If this fails too, the journal stays, and the next run says so.
            let _ = restore(&self.chip);
        }
    }
}

/// The guard process itself. It says whether the changes were made, and holds them until its input closes.
pub fn run_guard(order: &str) -> Result<()> {
    // A signal that ends the run closes the pipe. One that does not must not unlock its clocks.
    Signals::catch()?;
    let (chip, request): (Chip, ClockRequest) = serde_json::from_str(order)?;
    let journal = Journal::apply(&chip, request, false);
    cleanup_guard::answer(&journal.as_ref().map(drop).map_err(|error| format!("{error:#}")));
    let Ok(journal) = journal else { return Ok(()) };
    cleanup_guard::await_end();
    journal.undo().context("the GPU's settings were not put back: run `jostle clocks --restore`")
}
