//! `command`: any program, run without a shell.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use processes::mps::Control;
use serde::{Deserialize, Serialize};
use settings::{Key, Keys, Node, Setting, schema};
use testbench::Context;

use super::params::{NOT_A_STEP, Params, ReadInputs};
use crate::gpu::GpuWork;
use crate::program::{ProcessPerJob, Program, ProtocolProgram};
use crate::setup::Setup;
use crate::workload::Workload;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<String>,
    /// It follows the line protocol. Otherwise each run of it is a job.
    pub protocol: bool,
    /// The program's working directory.
    pub folder: PathBuf,
}

impl Command {
    fn start(&self, setup: &mut Setup, context: Option<&Context>) -> Result<Box<dyn Workload>> {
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
        command.args(&self.argv[1..]).current_dir(&self.folder).env("PATH", path);
        if let Some(context) = context {
            command.env("CUDA_VISIBLE_DEVICES", context.device().id.to_string());
            setup.facts.sms = Some(context.sms()?);
        }
        let mps = Control::inherited().filter(|_| context.is_some());
        let output =
            setup.trial.output.as_ref().context("a program needs a folder for its output")?;
        let program = Program::new(command, output, setup.stop.clone(), mps)?;
        Ok(if self.protocol {
            Box::new(ProtocolProgram::start(program)?)
        } else {
            Box::new(ProcessPerJob::new(program))
        })
    }
}

settings::keys! {
    KEYS:
    ARGV: Vec<Node> = "argv", "The program and its arguments",
        || schema::list(String::schema());
    PROTOCOL: bool = "protocol", "It follows the line protocol";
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
        Ok(Self { argv, protocol: keys.get(PROTOCOL)?.unwrap_or(false), folder })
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

    fn is_program(&self) -> bool {
        true
    }

    fn may_never_complete(&self) -> bool {
        !self.protocol
    }

    fn host_part(&self) -> Option<&'static str> {
        Some("a program")
    }
}
