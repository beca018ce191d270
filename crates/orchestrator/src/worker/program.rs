//! A worker's program: its variables, its start ahead of its trial, and the proof that it was confined.

use std::path::Path;

use anyhow::Result;
use model::facts::DeviceId;
use preload::Report;
use processes::{SessionGuard, session};
use workloads::{ProgramInputs, StartedProgram, TaskSpec};

use crate::protocol::AheadState;
use crate::sharing::Environment;
use crate::sharing::confinement::Confinement;
use crate::sharing::mps_daemon::VISIBLE_VARIABLE;

pub(super) struct Program {
    /// Those that it gets besides the worker's own.
    variables: Environment,
    /// If it has the preloaded library.
    report: Option<Report>,
    /// Until its task takes it over.
    ahead: Option<StartedProgram>,
    confinement: Option<Confinement>,
    _guard: SessionGuard,
}

impl Program {
    fn with_library(mut self, sm_range: Option<String>) -> Result<Self> {
        let report = self.report.insert(Report::new()?);
        self.variables.insert(preload::REPORT_VARIABLE.into(), report.path());
        self.variables.insert(preload::PRELOAD_VARIABLE.into(), preload::preload_list()?);
        self.variables.extend(sm_range.map(|range| (preload::SMS_VARIABLE.into(), range)));
        Ok(self)
    }

    fn plain(gpu: Option<DeviceId>) -> Self {
        let variables = gpu.map(|gpu| (VISIBLE_VARIABLE.into(), gpu.to_string()));
        let (report, ahead, confinement) = Default::default();
        let variables = variables.into_iter().collect();
        Self { variables, report, ahead, confinement, _guard: SessionGuard::start() }
    }

    /// One that its task is to start.
    pub(super) fn new(gpu: Option<DeviceId>, sm_range: Option<String>) -> Result<Self> {
        match sm_range {
            None => Ok(Self::plain(gpu)),
            range => Self::plain(gpu).with_library(range),
        }
    }

    pub(super) fn start_ahead(
        spec: &TaskSpec,
        gpu: DeviceId,
        sm_range: Option<String>,
        output: &Path,
    ) -> Result<Self> {
        let mut own = Self::plain(Some(gpu)).with_library(sm_range)?;
        own.report.iter().try_for_each(Report::hold)?;
        own.ahead = Some(spec.start_ahead(&own.variables, output)?);
        Ok(own)
    }

    /// Whether it was started ahead, and nothing has killed it since.
    pub(super) fn is_waiting(&mut self) -> bool {
        self.ahead.as_mut().is_some_and(|own| own.has_ended().is_ok_and(|ended| !ended))
    }

    /// Suspends it if it has reached `cuInit`, so that its other threads and processes disturb no trial.
    pub(super) fn check_ahead(&mut self) -> Result<AheadState> {
        let Some((program, report)) = self.ahead.as_mut().zip(self.report.as_ref()) else {
            return Ok(AheadState::Ended);
        };
        Ok(if program.has_ended()? {
            AheadState::Ended
        } else if !report.processes()?.is_empty() {
            session::set_suspended(true);
            AheadState::Held
        } else if program.has_spoken() {
            AheadState::Unheld
        } else {
            AheadState::Starting
        })
    }

    /// Lets a program that was started ahead go on.
    pub(super) fn release(&self) -> Result<()> {
        session::set_suspended(false);
        self.report.iter().try_for_each(Report::release)
    }

    /// For its task. `sms` is the size of its partition, if it has one.
    pub(super) fn hand_over(&mut self, sms: Option<usize>) -> ProgramInputs {
        self.confinement = sms.map(Confinement::watch);
        ProgramInputs { variables: self.variables.clone(), started: self.ahead.take() }
    }

    pub(super) fn variables(&self) -> &Environment {
        &self.variables
    }

    /// Has `end` end the program, and then proves that it was confined, if it was to be.
    pub(super) fn end_with(&mut self, end: impl FnOnce() -> Result<()>) -> Result<()> {
        let observed = self.confinement.take().map(Confinement::finish);
        end()?;
        let Some((observed, report)) = observed.zip(self.report.as_ref()) else { return Ok(()) };
        observed.prove(report, &self.variables[preload::SMS_VARIABLE])
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.ahead.take().into_iter().for_each(StartedProgram::discard);
    }
}
