//! A keeper that removes the draft which a run was writing if it is killed.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use processes::{cleanup_guard, session};
use records::RunFolder;

/// Dropping it ends the keeper, which then has nothing to do.
pub(crate) struct Sweeper(Child);

impl Sweeper {
    pub(crate) fn start(program: &Path, folder: &RunFolder) -> Result<Self> {
        session::lead(&mut Command::new(program))
            .args(["sweeper", "--"])
            .arg(folder.path())
            .arg(std::process::id().to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .map(Self)
            .with_context(|| format!("cannot start a helper from {}", program.display()))
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The keeper. `orchestrator` is the run's process id.
pub fn keep(folder: &Path, orchestrator: u32) {
    cleanup_guard::await_end();
    RunFolder::at(folder).discard_draft(orchestrator);
}
