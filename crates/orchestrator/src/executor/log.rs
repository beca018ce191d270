//! A run's `run.json`, kept up to date as its trials go.

use std::fs::File;

use anyhow::Result;
use model::run::Run;
use model::{HostTime, Nanos};
use records::RunFolder;
use testbench::time::now;

use crate::sharing::proof;

/// `run.json` is rewritten no more often than this while trials run.
const SAVE_EVERY: Nanos = Nanos::millis(200);

pub(super) struct RunLog {
    pub(super) folder: RunFolder,
    run: Run,
    saved: HostTime,
    has_changed: bool,
    /// Keeps other runs out of the folder.
    _lock: File,
}

impl RunLog {
    /// Writes `run.json`, unless there is one to resume.
    pub(super) fn new(folder: &RunFolder, run: Run) -> Result<Self> {
        let _lock = folder.lock()?;
        if !folder.holds::<Run>() {
            folder.save(&run)?;
        }
        Ok(Self { folder: folder.clone(), run, saved: HostTime(0), has_changed: false, _lock })
    }

    pub(super) fn run(&self) -> &Run {
        &self.run
    }

    /// The run, for a change that is to be saved soon.
    pub(super) fn edit(&mut self) -> &mut Run {
        self.has_changed = true;
        &mut self.run
    }

    pub(super) fn save(&mut self) -> Result<()> {
        // If this process is killed, the file must not hold such a trial.
        let unproved = self.run.trials.pop_if(|trial| proof::is_unproved(trial));
        let saved = self.folder.save(&self.run);
        self.run.trials.extend(unproved);
        saved?;
        (self.saved, self.has_changed) = (now(), false);
        Ok(())
    }

    pub(super) fn save_if_due(&mut self) -> Result<()> {
        if self.has_changed && now() - self.saved >= SAVE_EVERY { self.save() } else { Ok(()) }
    }
}
