//! The tasks that a worker holds, and what each order does with them.

use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result, bail};
use model::clock::ClockMap;
use model::facts::TaskFacts;
use processes::mps::Control;
use processes::signals::Signals;
use records::RunFolder;
use testbench::{Device, partition};
use workloads::{StopHandle, TaskGroup};

use super::program::Program;
use super::recorder::{Recorder, name_suspects};
use crate::protocol::{AheadState, Assignment, Order, Reply, process_name, reply};
use crate::sharing::contexts::{Contexts, Partitions};
use crate::sharing::environment::WholeGpu;

pub(super) struct Tasks {
    folder: RunFolder,
    contexts: Contexts,
    trial: usize,
    /// In the order of `group`.
    assignments: Vec<Assignment>,
    group: TaskGroup,
    /// Present if a task is a program. After the group, so that the program first gets its grace.
    program: Option<Program>,
    /// The group's, for the thread that hears orders.
    stop: Arc<Mutex<StopHandle>>,
}

fn check_signals(signals: &Signals, tasks: &[Assignment]) -> Result<()> {
    match signals.caught() {
        Some(signal) => {
            bail!(
                "{} was ended by signal {signal}",
                process_name(tasks.iter().map(|task| &task.spec.name))
            )
        }
        None => Ok(()),
    }
}

impl Tasks {
    pub(super) fn new(folder: RunFolder, stop: Arc<Mutex<StopHandle>>) -> Self {
        let (contexts, assignments, group) = Default::default();
        Self { folder, contexts, trial: 0, assignments, group, program: None, stop }
    }

    pub(super) fn check_signals(&self, signals: &Signals) -> Result<()> {
        check_signals(signals, &self.assignments)
    }

    fn whose(&self, task: usize) -> String {
        format!("task `{}`", self.assignments[task].spec.name)
    }

    pub(super) fn obey(&mut self, order: Order, signals: &Signals) -> Result<()> {
        reply(&match order {
            Order::Prepare { trial, tasks, partitions } => self
                .prepare(trial, tasks, &partitions)
                .or_else(|error| match error.downcast_ref() {
                    Some(testbench::Error::NoSuchSharing(reason)) => {
                        Ok(Reply::NoSuchSharing(reason.clone()))
                    }
                    _ => Err(error),
                })?,
            Order::Probe(device) => {
                let device = Device::find(device)?;
                let group_sizes = partition::group_sizes(device).map_err(|error| error.to_string());
                Reply::Probed(WholeGpu { uuid: device.id, sms: device.sms()?, group_sizes })
            }
            Order::StartAhead { spec, gpu, sm_range } => {
                let output = self.folder.early_output_stem(std::process::id());
                // One that cannot be started is tried again in its turn, and the cause is told then.
                self.program = Program::start_ahead(&spec, gpu, sm_range, &output).ok();
                return Ok(());
            }
            Order::CheckAhead => Reply::Ahead(
                self.program.as_mut().map_or(Ok(AheadState::Ended), Program::check_ahead)?,
            ),
            Order::Connect => self.group.before_start().map(|()| Reply::Connected)?,
            Order::Inspect(gpu) => Reply::Inspected(self.contexts.link(gpu).longest_gap()?),
            Order::Calibrate { task, known } => {
                let own = self
                    .assignments
                    .iter()
                    .position(|own| own.index == task)
                    .context("it has no such task")?;
                Reply::Calibrated(
                    self.group.calibrate(own, known).with_context(|| self.whose(own))?,
                )
            }
            Order::Anchor(gpu) => Reply::Anchored(self.contexts.link(gpu).anchor()?),
            Order::Start { start, end, clocks } => {
                let check = || check_signals(signals, &self.assignments);
                let mut recorder =
                    Recorder::new(&self.folder, self.trial, &self.assignments, &check)?;
                let clock =
                    |facts: &TaskFacts| facts.gpu.map_or(ClockMap::IDENTITY, |gpu| clocks[&gpu]);
                return self.group.run((start, end), clock, &mut recorder);
            }
            Order::Stop => unreachable!("the thread that hears orders obeys it"),
            Order::EndPrograms => self.end_program()?,
        });
        Ok(())
    }

    /// A program is its worker's only task.
    fn end_program(&mut self) -> Result<Reply> {
        let program = self.program.as_mut().context("it has no program")?;
        program.end_with(|| self.group.end_program(0)).with_context(|| self.whose(0))?;
        Ok(Reply::ProgramsEnded)
    }

    fn free(&mut self) {
        *self.stop.lock().expect("no holder panics") = StopHandle::default();
        self.group = TaskGroup::default();
        self.program = None;
        self.assignments.clear();
    }

    /// One task after another, since the order in which streams are made decides their channels.
    fn prepare(
        &mut self,
        trial: usize,
        tasks: Vec<Assignment>,
        partitions: &Partitions,
    ) -> Result<Reply> {
        let is_waiting = self.program.as_mut().is_some_and(Program::is_waiting);
        match self.program.as_ref().filter(|_| is_waiting) {
            // It goes on while this worker makes its own context.
            Some(program) => program.release()?,
            None => self.free(),
        }
        self.trial = trial;
        let mut facts = Vec::new();
        for task in tasks {
            let Assignment { index, spec, inputs, context, shares_with, sm_range } = &task;
            let context = self
                .contexts
                .open(*context, partitions)
                .with_context(|| format!("task `{}`", spec.name))?;
            // A fault now is this task's own, unless other processes are warming up in the same context.
            let suspects =
                if Control::inherited().is_some() { shares_with.as_slice() } else { &[] };
            if spec.kind.is_program() && self.program.is_none() {
                let gpu = context.context.as_ref().map(|own| own.device().id);
                let program = Program::new(gpu, sm_range.clone());
                self.program = Some(program.with_context(|| format!("task `{}`", spec.name))?);
            }
            let program = self.program.as_mut().map(|own| own.hand_over(context.sms()));
            let added = self.group.add_with(
                spec,
                inputs,
                context.context.clone(),
                program.unwrap_or_default(),
            );
            let own = added.map_err(|error| name_suspects(error, &spec.name, suspects))?;
            let env = self.program.as_ref().map(Program::variables).cloned().unwrap_or_default();
            facts.push((*index, context.describe(TaskFacts { env, ..own.clone() })));
            self.assignments.push(task);
        }
        *self.stop.lock().expect("no holder panics") = self.group.stop_handle();
        Ok(Reply::Ready {
            tasks: facts,
            gpus: self.contexts.facts()?,
            stopping_time: self.group.stopping_time(),
        })
    }

    /// Before the worker exits. Everything else that a task holds goes with the process.
    pub(super) fn end_programs_unchecked(&mut self) {
        if self.program.is_some() {
            self.free();
        }
    }
}
