//! From the options to a finished result folder.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use harness::{Alone, Benchmark, Halt, Rescue, Session, Surroundings};
use indicatif::ProgressBar;
use itertools::Itertools;
use model::bench::Bench;
use model::facts::DeviceId;
use orchestrator::{BackgroundPlan, BackgroundRun};
use records::RunFolder;
use report::printable;
use studies::beside::{Beside, halt};

use super::outputs::Outputs;
use super::{Options, devices};
use crate::commands::{launcher, new_folder, plan, progress_bar};
use crate::exit::{Exit, UsageError, finish, print};

/// Tells a process the folder whose session it is to go on with.
const RESUME: &str = "JOSTLE_RESUME";

impl Options {
    /// Call it before starting any thread.
    pub(crate) fn run(&self, name: &str, benchmarks: Vec<Benchmark>) -> Result<Exit> {
        let (resumed, environment) = (std::env::var_os(RESUME), std::env::vars_os().collect_vec());
        // SAFETY: there is no other thread yet to read the environment.
        unsafe { std::env::remove_var(RESUME) };
        let mut benchmarks = Benchmark::select(benchmarks, &self.benchmark, &self.axis)?;
        benchmarks.iter_mut().try_for_each(|benchmark| self.overrides.apply(benchmark))?;
        if self.list {
            return self.list(&benchmarks).map(|()| Exit::Done);
        }
        self.outputs.check()?;
        let background_plan = |file: &PathBuf| {
            let plan = plan(file, &self.set)?;
            let name = plan.experiment.name.clone();
            anyhow::Ok(
                BackgroundPlan::new(plan)
                    .map_err(|cause| UsageError(format!("--beside {name}: {cause}")))?,
            )
        };
        let background = self.beside.as_ref().map(background_plan).transpose()?;
        let devices = self.devices(&benchmarks)?;

        let launcher = launcher(None)?;
        let (signals, program) = (&launcher.signals, &launcher.program);
        let folder = match &resumed {
            Some(path) => RunFolder::at(Path::new(path)),
            None => new_folder(self.outputs.out.as_deref(), name)?,
        };
        let beside = background.as_ref().map(|plan| {
            // SAFETY: no thread has been started, and with --beside nothing has used CUDA or NVML.
            let tasks = unsafe {
                BackgroundRun::new(plan, devices.first().copied(), folder.path(), &launcher)
            };
            tasks.map(|tasks| Beside { tasks, signals: signals.clone() })
        });
        let mut beside = match beside.transpose() {
            Err(orchestrator::Ending::Signal(signal)) => return Ok(Exit::Signal(signal)),
            beside => beside.map_err(halt)?,
        };
        let delivery = Delivery {
            outputs: self.outputs.clone(),
            folder: folder.clone(),
            program: program.clone(),
            environment,
        };
        let rescuer = delivery.clone();
        let rescue: Rescue = Box::new(move |bench, halt| {
            finish(rescuer.deliver(bench, Some(halt)).map(|()| Exit::Done));
        });
        let session = match resumed {
            Some(_) => Session::resume(&folder, signals.clone(), rescue)?,
            None => Session::new(&folder, name, signals.clone(), rescue)?,
        };
        let runs = |benchmark: &Benchmark| {
            benchmark.count() * if benchmark.needs_gpu() { devices.len() } else { 1 }
        };
        let bar = progress_bar(benchmarks.iter().map(runs).sum::<usize>() as u64)?;
        let session = session.controlling(program.clone(), self.control.request());
        let surroundings: &mut dyn Surroundings = match &mut beside {
            Some(beside) => beside,
            None => &mut Alone,
        };
        let (bench, halt) = session.run(&benchmarks, &devices, surroundings, &mut advance(&bar))?;
        drop(beside);
        bar.finish_and_clear();

        let shown = delivery.deliver(&bench, halt.as_ref());
        match (halt, bench.header.error) {
            (Some(Halt::Failed(error)), _) => Err(error),
            (Some(Halt::Signal(signal)), _) => Ok(Exit::Signal(signal)),
            (_, Some(error)) => {
                let first = bench
                    .rows
                    .iter()
                    .filter(|row| row.candidate.is_none())
                    .find_map(|row| row.failed.clone());
                Err(anyhow!("{error}: {}", first.unwrap_or_default()))
            }
            _ => shown.map(|()| Exit::Done),
        }
    }

    fn devices(&self, benchmarks: &[Benchmark]) -> Result<Vec<DeviceId>> {
        if !benchmarks.iter().any(Benchmark::needs_gpu) {
            ensure!(
                self.control.request().is_none(),
                UsageError("no GPU is used whose settings could be changed".into())
            );
            return Ok(Vec::new());
        }
        if self.beside.is_none() {
            return Ok(self.device.find()?.iter().map(|device| device.id).collect());
        }
        // CUDA must not start until it is known how this process is to share the GPU.
        let only = self.device.only().filter(|device| device.is_gpu());
        Ok(vec![only.ok_or(UsageError("with --beside, --device names one GPU".into()))?])
    }

    fn list(&self, benchmarks: &[Benchmark]) -> Result<()> {
        let mut parts = Vec::new();
        if benchmarks.iter().any(Benchmark::needs_gpu) {
            let described = self
                .device
                .find()
                .and_then(|found| found.into_iter().map(devices::describe).collect());
            parts = described.unwrap_or_else(|error| vec![format!("No GPU: {error:#}\n")]);
        }
        for benchmark in benchmarks {
            let plural = if benchmark.count() == 1 { "" } else { "s" };
            let title =
                format!("{}: {} configuration{plural}", benchmark.name(), benchmark.count());
            parts.push(
                [title]
                    .into_iter()
                    .chain(benchmark.describe_axes())
                    .map(|line| printable(&line))
                    .join("\n  ")
                    + "\n",
            );
        }
        Ok(print(&parts.join("\n"))?)
    }
}

/// Shows each configuration as it begins.
fn advance(bar: &ProgressBar) -> impl FnMut(&str) {
    let mut done = 0..;
    move |configuration| {
        bar.set_message(printable(configuration));
        bar.set_position(done.next().unwrap_or_default());
    }
}

/// What to do once a session has closed, on whichever thread is still able to.
#[derive(Clone)]
struct Delivery {
    outputs: Outputs,
    folder: RunFolder,
    program: PathBuf,
    /// As this process was given it.
    environment: Vec<(OsString, OsString)>,
}

impl Delivery {
    fn deliver(&self, bench: &Bench, halt: Option<&Halt>) -> Result<()> {
        match (halt, bench.rows.is_empty()) {
            (Some(Halt::Spoiled), _) => {
                Err(self.start_again()).context("cannot start again after a kernel failed")
            }
            (Some(Halt::Failed(error)), true) if error.is::<harness::BadInput>() => {
                self.folder.discard()
            }
            (Some(_), true) => Ok(()),
            _ => self.outputs.write(bench, &self.folder),
        }
    }

    /// Replaces this process, and returns only if that fails.
    fn start_again(&self) -> std::io::Error {
        let (mut command, mut words) = (Command::new(&self.program), std::env::args_os());
        command.arg0(words.next().unwrap_or_default()).args(words);
        command.env_clear().envs(self.environment.clone()).env(RESUME, self.folder.path()).exec()
    }
}
