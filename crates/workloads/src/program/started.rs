//! A program that lasts its whole trial, from when it is started until its task takes it over.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use testbench::StopFlag;

use super::{ContinuousProgram, Program, ProtocolProgram, WatchedProgram, output_paths};
use crate::SetupTimeout;
use crate::workload::Workload;

/// What a program's task is set up with.
#[derive(Default)]
pub struct ProgramInputs {
    /// Those that it gets besides this process's own.
    pub variables: BTreeMap<String, String>,
    /// The program, if it was started ahead of its trial with those variables.
    pub started: Option<StartedProgram>,
}

/// Dropping it ends the program.
pub struct StartedProgram(pub(crate) Started);

pub(crate) enum Started {
    Protocol(ProtocolProgram),
    Watched(WatchedProgram),
}

impl StartedProgram {
    fn program(&mut self) -> &mut Program {
        match &mut self.0 {
            Started::Protocol(own) => &mut own.program,
            Started::Watched(own) => &mut own.program,
        }
    }

    pub fn has_ended(&mut self) -> Result<bool> {
        Ok(self.program().wait(Duration::ZERO)?.is_some())
    }

    /// Whether it has given a sign that its start-up is over.
    pub fn has_spoken(&self) -> bool {
        match &self.0 {
            Started::Protocol(own) => own.has_replied(),
            Started::Watched(own) => own.has_matched(),
        }
    }

    /// Ends it at once, and removes its output.
    pub fn discard(mut self) {
        let program = self.program();
        program.end_within(Duration::ZERO);
        output_paths(&program.errors).iter().for_each(|path| drop(std::fs::remove_file(path)));
    }

    pub(crate) fn move_output(&mut self, output: &Path) -> Result<()> {
        let (program, new) = (self.program(), output_paths(output));
        for (old, new) in output_paths(&program.errors).iter().zip(&new) {
            std::fs::rename(old, new)
                .with_context(|| format!("cannot create {}", new.display()))?;
        }
        [_, program.errors] = new;
        Ok(())
    }

    pub(crate) fn into_workload(
        self,
        stop: StopFlag,
        timeout: Option<SetupTimeout>,
        on_gpu: bool,
    ) -> Result<Box<dyn Workload>> {
        Ok(match self.0 {
            Started::Protocol(program) => Box::new(program.stopped_by(stop)),
            Started::Watched(mut program) => {
                program.await_ready(timeout.context("a program needs a `setup_timeout`")?)?;
                Box::new(ContinuousProgram::new(program, stop, on_gpu))
            }
        })
    }
}
