//! `command`: any program, run without a shell.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use model::run::Recording;
use processes::mps::Control;
use serde::{Deserialize, Serialize};
use settings::{Key, Keys, Node, Setting, schema};
use testbench::Context;

use super::params::{NOT_A_STEP, Params, ReadInputs};
use crate::gpu::GpuWork;
use crate::program::{
    Pattern, ProcessPerJob, Program, ProgramInputs, ProtocolProgram, Ready, Started,
    StartedProgram, WatchedProgram,
};
use crate::setup::Setup;
use crate::timing;
use crate::workload::Workload;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<String>,
    /// It follows the line protocol.
    pub protocol: bool,
    /// What the trial waits for before it starts.
    pub ready: Option<Ready>,
    /// Matches the lines of its output that stand for jobs.
    pub progress: Option<Pattern>,
    /// It may be started before its trial's turn.
    pub start_ahead: bool,
    /// The program's working directory.
    pub folder: PathBuf,
}

impl Command {
    /// Whether it is unmodified, and runs from set-up to the end of the trial.
    fn is_continuous(&self) -> bool {
        self.ready.is_some() || self.progress.is_some()
    }

    fn build_command(&self, variables: &BTreeMap<String, String>) -> Result<std::process::Command> {
        // Jostle's own binaries can be named wherever they were put.
        let own = std::env::current_exe()?.with_file_name("");
        let path = std::env::join_paths(
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).chain([own]),
        )?;
        let name = &self.argv[0];
        let found = which::which_in(name, Some(&path), &self.folder).ok().with_context(|| {
            match name.contains('/') {
                true => format!("there is no executable file {name} in {}", self.folder.display()),
                false => format!("there is no program `{name}` on the PATH"),
            }
        })?;

        let mut command = std::process::Command::new(found);
        command.args(&self.argv[1..]).current_dir(&self.folder).envs(variables).env("PATH", path);
        Ok(command)
    }

    /// Whether one run of it lasts the whole trial.
    fn is_lasting(&self) -> bool {
        self.protocol || self.is_continuous()
    }

    /// Starts a program that lasts the whole trial, and does not wait for it.
    pub(crate) fn start_lasting(
        &self,
        variables: &BTreeMap<String, String>,
        output: &Path,
        on_gpu: bool,
    ) -> Result<StartedProgram> {
        let (command, mps) = (self.build_command(variables)?, mps_to_join(on_gpu));
        let (ready, progress) = (self.ready.as_ref(), self.progress.as_ref());
        Ok(StartedProgram(match self.protocol {
            true => Started::Protocol(ProtocolProgram::start(Program::new(command, output, mps)?)?),
            false => {
                Started::Watched(WatchedProgram::spawn(command, output, mps, ready, progress)?)
            }
        }))
    }

    fn start(&self, setup: &mut Setup, context: Option<&Context>) -> Result<Box<dyn Workload>> {
        let ProgramInputs { variables, started } = std::mem::take(&mut setup.program);
        setup.facts.sms = context.map(Context::sms).transpose()?;
        let (stop, on_gpu) = (setup.stop.clone(), context.is_some());
        let output =
            setup.trial.output.as_ref().context("a program needs a folder for its output")?;
        let started = match started {
            Some(mut started) => started.move_output(output).map(|()| started)?,
            None if self.is_lasting() => self.start_lasting(&variables, output, on_gpu)?,
            None => {
                let command = self.build_command(&variables)?;
                let program = Program::new(command, output, mps_to_join(on_gpu))?;
                return Ok(Box::new(ProcessPerJob::new(program, stop)));
            }
        };
        started.into_workload(stop, setup.trial.setup_timeout, on_gpu)
    }

    /// Two copies of a server could not both have its port.
    pub(crate) fn may_start_ahead(&self) -> bool {
        self.start_ahead && self.is_lasting() && !matches!(self.ready, Some(Ready::Url(_)))
    }

    /// Refuses the keys that do not go with `ready` or `progress`.
    fn check_continuous(&self, keys: &mut Keys) -> settings::Result<()> {
        let own = if self.progress.is_some() { PROGRESS.key } else { READY.key }.name;
        if self.protocol {
            let cause =
                format!("`{own}` is for unmodified programs, so it does not go with `protocol`");
            return Err(keys.conflict(own, cause));
        }
        if self.progress.as_ref().is_some_and(|pattern| pattern.capture_groups() > 1) {
            let cause =
                "`progress` may have one capture group, the count: write the others as `(?:...)`";
            return Err(keys.error(PROGRESS, cause));
        }
        // With no `progress` it is endless, which makes all of these but `release` inactive.
        let schedule = timing::KEYS.iter().map(|key| key.name).chain(["lockstep"]);
        let mut refused = schedule.filter(|&key| key == "release" || self.progress.is_some());
        refused.find(|key| keys.node(key).is_some()).map_or(Ok(()), |key| {
            let cause = format!("a program with `{own}` runs at its own pace throughout the trial, so it cannot have `{key}`");
            Err(keys.conflict(key, cause))
        })
    }
}

fn mps_to_join(on_gpu: bool) -> Option<Control> {
    Control::inherited().filter(|_| on_gpu)
}

settings::keys! {
    KEYS:
    ARGV: Vec<Node> = "argv", "The program and its arguments",
        || schema::list(String::schema());
    PROTOCOL: bool = "protocol", "It follows the line protocol";
    READY: Ready = "ready", "The line of output or the URL that the trial waits for";
    PROGRESS: Pattern = "progress", "A regex for the lines that are jobs. A capture group is the count so far";
    START_AHEAD: bool = "start_ahead", "It may be started early, and held at cuInit until its trial";
}

impl Params for Command {
    fn keys() -> Vec<Key> {
        KEYS.into()
    }

    fn runs_on_cpu() -> bool {
        true
    }

    fn read(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Self> {
        let words = keys.require(ARGV)?;
        let argv: Vec<String> =
            words.iter().map(|word| word.read(ARGV.as_ref())).collect::<settings::Result<_>>()?;
        if argv.first().is_none_or(String::is_empty) || argv.iter().any(|word| word.contains('\0'))
        {
            return Err(keys.error(ARGV, "`argv` must name a program, and hold no NUL"));
        }
        let folder = inputs.resolve(".").map_err(|cause| keys.error(ARGV, cause))?;
        let command = Self {
            argv,
            protocol: keys.get(PROTOCOL)?.unwrap_or(false),
            ready: keys.get(READY)?,
            progress: keys.get(PROGRESS)?,
            start_ahead: keys.get(START_AHEAD)?.unwrap_or(true),
            folder,
        };
        if command.is_continuous() {
            command.check_continuous(keys)?;
        }
        Ok(command)
    }

    fn gpu_work(&self, _setup: &mut Setup, _context: &Context) -> Result<Box<dyn GpuWork>> {
        bail!("a program cannot be put on a stream")
    }

    fn on_gpu(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn Workload>> {
        self.start(setup, Some(context))
    }

    fn on_cpu(&self, setup: &mut Setup) -> Result<Box<dyn Workload>> {
        self.start(setup, None)
    }

    fn describe(&self) -> String {
        format!("run {}", self.argv.join(" "))
    }

    fn why_not_timeable(&self) -> Option<&'static str> {
        Some("a program is timed by `jostle run`")
    }

    fn why_not_a_step(&self) -> Option<&'static str> {
        Some(NOT_A_STEP)
    }

    fn recording(&self) -> Recording {
        if self.progress.is_some() { Recording::Progress } else { Recording::Jobs }
    }

    fn is_endless(&self) -> bool {
        self.ready.is_some() && self.progress.is_none()
    }

    fn is_program(&self) -> bool {
        true
    }

    fn may_never_complete(&self) -> bool {
        !self.is_lasting()
    }

    fn host_part(&self) -> Option<&'static str> {
        Some("a program")
    }
}
