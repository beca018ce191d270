//! The journal of what has been changed on a GPU.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use model::facts::{Chip, ClockLock, ClockRequest};
use serde::{Deserialize, Serialize};
use testbench::nvml::Knobs;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Changes {
    lock: Option<ClockLock>,
    /// The persistence mode before it was changed.
    persistence_was: Option<bool>,
    /// Whether the user asked for the changes to stay.
    kept: bool,
}

/// What Jostle has done to a GPU's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Untouched,
    /// Changed by a run that is still going.
    InUse,
    /// Changed by `jostle clocks`, to stay.
    Kept(Option<ClockLock>),
    /// Changed by a run that was killed along with its guard.
    Abandoned,
}

/// The journal's file. It is in memory that every user sees and that a reboot clears, as it does the settings.
fn path(chip: &Chip) -> PathBuf {
    let folder = std::env::var_os("JOSTLE_STATE").map_or("/dev/shm".into(), PathBuf::from);
    folder.join(format!("jostle-clocks-{}.json", chip.pci_id))
}

/// The journal, with its changes unless a living process has it locked.
fn open(chip: &Chip) -> Result<Option<(File, Option<Changes>)>> {
    let path = path(chip);
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file.with_context(|| format!("cannot read {}", path.display()))?,
    };
    // One that was cut off before its first word stands for no change.
    let changes =
        file.try_lock_shared().is_ok().then(|| serde_json::from_reader(&file).unwrap_or_default());
    Ok(Some((file, changes)))
}

pub fn state(chip: &Chip) -> Result<State> {
    Ok(match open(chip)? {
        None => State::Untouched,
        Some((_, None)) => State::InUse,
        Some((_, Some(Changes { kept: true, lock, .. }))) => State::Kept(lock),
        Some(_) => State::Abandoned,
    })
}

/// Undoes what a journal that is no longer in use records. False if there is none.
pub fn restore(chip: &Chip) -> Result<bool> {
    match open(chip)? {
        None => Ok(false),
        Some((_, None)) => bail!(
            "a run that is still going has changed this GPU's settings, and will put them back"
        ),
        Some((file, Some(changes))) => {
            Journal { chip: chip.clone(), file, changes }.undo().map(|()| true)
        }
    }
}

/// Changes that are in force, and in use for as long as this lives.
pub struct Journal {
    chip: Chip,
    file: File,
    changes: Changes,
}

impl Journal {
    /// Makes all the changes or none. With `kept`, they are meant to outlast this process.
    pub fn apply(chip: &Chip, request: ClockRequest, kept: bool) -> Result<Self> {
        let mut knobs = Knobs::of(chip)?;
        let path = path(chip);
        let file = match File::create_new(&path) {
            Err(error)
                if error.kind() == ErrorKind::AlreadyExists && state(chip)? == State::InUse =>
            {
                bail!("another run has changed this GPU's settings, and is still going")
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!(
                    "this GPU's settings have been changed already: run `jostle clocks --restore` first"
                )
            }
            file => file.with_context(|| format!("cannot create {}", path.display()))?,
        };
        file.lock()?;
        let mut journal =
            Self { chip: chip.clone(), file, changes: Changes { kept, ..Changes::default() } };
        match journal.change(&mut knobs, request) {
            Ok(()) => Ok(journal),
            Err(error) => journal.undo().and(Err(error)),
        }
    }

    fn change(&mut self, knobs: &mut Knobs, request: ClockRequest) -> Result<()> {
        if let Some(on) = request.persistence {
            let persistence_was = Some(knobs.persistence()?);
            self.record_and_apply(Changes { persistence_was, ..self.changes }, || {
                knobs.set_persistence(on)
            })?;
            // That ends the handle of a GPU whose memory is a NUMA node.
            *knobs = Knobs::of(&self.chip)?;
        }
        if let Some(lock) = request.lock {
            self.record_and_apply(Changes { lock: Some(lock), ..self.changes }, || {
                knobs.lock(lock)
            })?;
        }
        Ok(())
    }

    /// The note comes before the change, so that no kill can leave a change with no note.
    fn record_and_apply(
        &mut self,
        after: Changes,
        change: impl FnOnce() -> testbench::Result<()>,
    ) -> Result<()> {
        // One write of a fixed length replaces the last whole.
        self.file.write_all_at(format!("{:<128}", serde_json::to_string(&after)?).as_bytes(), 0)?;
        change()?;
        self.changes = after;
        Ok(())
    }

    /// Undoes the changes and removes the journal. If that fails, the journal stays.
    pub fn undo(self) -> Result<()> {
        let mut knobs = Knobs::of(&self.chip)?;
        let unlocked = self.changes.lock.map(|_| knobs.unlock()).transpose();
        self.changes.persistence_was.map(|was| knobs.set_persistence(was)).transpose()?;
        unlocked?;
        let path = path(&self.chip);
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
    }
}
