//! `command`: any program, run without a shell.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use processes::mps::Control;
use serde::{Deserialize, Serialize};
use settings::{Key, Keys, Node, Setting, schema};
use testbench::Context;

use super::{Params, Site};
use crate::gpu::GpuWork;
use crate::program::{Conversation, EachRun, Program};
use crate::workload::{Setup, Workload};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<String>,
    /// It follows the line protocol. Otherwise each run of it is a job.
    pub protocol: bool,
    /// Where it runs.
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
            Box::new(Conversation::start(program)?)
        } else {
            Box::new(EachRun::new(program))
        })
    }
}

impl Params for Command {
    fn keys() -> Vec<Key> {
        vec![
            Key::shaped("argv", "The program and its arguments", || schema::list(String::schema())),
            Key::new::<bool>("protocol", "It follows the line protocol"),
        ]
    }

    fn read(keys: &mut Keys, site: &Site) -> settings::Result<Self> {
        let words: Vec<Node> = keys.require("argv")?;
        let argv: Vec<String> =
            words.iter().map(|word| word.read("argv")).collect::<settings::Result<_>>()?;
        if argv.first().is_none_or(String::is_empty) || argv.iter().any(|word| word.contains('\0'))
        {
            return Err(keys.error("argv", "`argv` must name a program, and hold no NUL"));
        }
        let folder = site.resolve(".").map_err(|cause| keys.error("argv", cause))?;
        Ok(Self { argv, protocol: keys.get("protocol")?.unwrap_or(false), folder })
    }

    fn gpu_work(&self, _bench: &mut Setup, _context: &Context) -> Result<Box<dyn GpuWork>> {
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

    fn host_part(&self) -> Option<&'static str> {
        Some("a program")
    }
}
