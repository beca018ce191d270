//! The tasks that a worker holds.

use std::sync::mpsc::Sender;

use anyhow::{Context as _, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use model::clock::ClockMap;
use model::facts::DeviceId;
use model::run::TaskOutcome;
use model::{HostTime, Nanos};
use processes::SessionGuard;
use processes::mps::Control;
use records::{RunFolder, TaskWriter};
use testbench::Device;
use testbench::time::now;
use workloads::{Task, Window};

use super::gpus::Gpus;
use super::{Event, reply};
use crate::plan::Sms;
use crate::protocol::{Assignment, Order, Reply};

const DRAIN_EVERY: Nanos = Nanos::millis(20);
const FLUSH_EVERY: Nanos = Nanos::millis(200);

struct Held {
    name: String,
    shares_with: Vec<String>,
    task: Task,
    /// Present if the task is a program. After the task, so that the program first gets its grace.
    program_guard: Option<SessionGuard>,
    /// Present from its start until it has finished.
    writer: Option<TaskWriter>,
}

pub(super) struct Tasks {
    folder: RunFolder,
    events: Sender<Event>,
    gpus: Gpus,
    trial: usize,
    held: IndexMap<usize, Held>,
    /// When the tasks must stop, until they have been told to.
    end: HostTime,
    flushed: HostTime,
}

impl Tasks {
    pub(super) fn new(folder: RunFolder, events: Sender<Event>) -> Self {
        let (gpus, held) = Default::default();
        Self { folder, events, gpus, trial: 0, held, end: HostTime::NEVER, flushed: now() }
    }

    pub(super) fn process_name(&self) -> String {
        crate::run::process_name(self.held.values().map(|held| &held.name))
    }

    pub(super) fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Prepare { trial, tasks, partitions } => {
                reply(&self.prepare(trial, tasks, &partitions)?)
            }
            Order::Probe(device) => {
                let device = Device::find(device)?;
                reply(&Reply::Probed { gpu: device.id, sms: device.sms()? });
            }
            Order::Inspect(gpu) => reply(&Reply::Inspected(self.gpus.link(gpu).longest_gap()?)),
            Order::Calibrate { task: index, known } => {
                let Held { name, task, .. } = &mut self.held[&index];
                reply(&Reply::Calibrated(
                    task.calibrate(known).with_context(|| format!("task `{name}`"))?,
                ));
            }
            Order::Anchor(gpu) => reply(&Reply::Anchored(self.gpus.link(gpu).anchor()?)),
            Order::Start { start, end, clocks } => self.start(start, end, &clocks)?,
            Order::Stop => self.stop(),
            Order::EndPrograms => {
                for Held { name, task, .. } in self.held.values() {
                    task.end_program().with_context(|| format!("task `{name}`"))?;
                }
                reply(&Reply::ProgramsEnded);
            }
        }
        Ok(())
    }

    /// One task after another, since the order in which streams are made decides their channels.
    fn prepare(
        &mut self,
        trial: usize,
        tasks: Vec<Assignment>,
        partitions: &[(DeviceId, Option<Sms>)],
    ) -> Result<Reply> {
        self.held.clear();
        // The trial before may have been done before its end.
        (self.trial, self.end) = (trial, HostTime::NEVER);
        let mut facts = Vec::new();
        for Assignment { index, spec, mut inputs, partition, shares_with } in tasks {
            let whose = || format!("task `{}`", spec.name);
            let seat = match self.gpus.seat(spec.device, partition, partitions) {
                Err(testbench::Error::NoSuchSharing(reason)) => {
                    return Ok(Reply::NoSuchSharing(reason));
                }
                seat => seat.with_context(whose)?,
            };
            let output = inputs.output.insert(self.folder.output_stem(trial, index)?);
            inputs
                .lockstep
                .iter_mut()
                .for_each(|own| own.count_file = output.with_file_name("lockstep"));
            // A fault now is this task's own, unless other processes are warming up in the same context.
            let suspects =
                if Control::inherited().is_some() { shares_with.as_slice() } else { &[] };
            let program_guard = spec.kind.is_program().then(SessionGuard::start);
            let task = Task::prepare(&spec, &inputs, seat.context.clone());
            if let Err(error) = &task
                && let Some(testbench::Error::NoSuchSharing(reason)) = error.downcast_ref()
            {
                return Ok(Reply::NoSuchSharing(reason.clone()));
            }
            let task = task.map_err(|error| blame(error, &spec.name, suspects))?;
            facts.push((index, seat.describe(task.facts().clone())));
            self.held.insert(
                index,
                Held { program_guard, name: spec.name, shares_with, task, writer: None },
            );
        }
        let stopping_time =
            self.held.values().fold(Nanos::ZERO, |sum, held| sum + held.task.stopping_time());
        Ok(Reply::Ready { tasks: facts, gpus: self.gpus.facts()?, stopping_time })
    }

    /// Everything else that a task holds goes with the process.
    pub(super) fn drop_programs(&mut self) {
        self.held.retain(|_, held| held.program_guard.is_none());
    }

    fn start(
        &mut self,
        start: HostTime,
        end: HostTime,
        clocks: &IndexMap<DeviceId, ClockMap>,
    ) -> Result<()> {
        self.end = end;
        for (&index, Held { task, writer, .. }) in &mut self.held {
            let new_writer = TaskWriter::new(&self.folder, self.trial, index)?;
            let clock = task.facts().gpu.map_or(ClockMap::IDENTITY, |gpu| clocks[&gpu]);
            let events = self.events.clone();
            task.start(Window { start, end, clock }, move |ended| {
                drop(events.send(Event::Finished(index, ended)))
            })?;
            *writer = Some(new_writer);
        }
        Ok(())
    }

    pub(super) fn stop(&mut self) {
        self.end = HostTime::NEVER;
        self.held.values().for_each(|held| held.task.stop());
    }

    pub(super) fn any_running(&self) -> bool {
        self.held.values().any(|held| held.writer.is_some())
    }

    /// How long until [`do_chores`](Self::do_chores) is due.
    pub(super) fn next_chore(&self) -> Nanos {
        DRAIN_EVERY.min(self.end - now())
    }

    pub(super) fn do_chores(&mut self) -> Result<()> {
        let time = now();
        if time >= self.end {
            self.stop();
        }
        let flush = time - self.flushed >= FLUSH_EVERY;
        if flush {
            self.flushed = time;
        }
        for Held { task, writer, .. } in self.held.values_mut() {
            let Some(writer) = writer else { continue };
            if flush {
                writer.open_interval = task.open_interval();
            }
            task.drain(&mut writer.pending);
            if flush {
                writer.flush()?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, index: usize, ended: Result<HostTime>) -> Result<()> {
        let Held { name, shares_with, task, writer, .. } = &mut self.held[&index];
        let mut writer = writer.take().expect("a task finishes once");
        task.drain(&mut writer.pending);
        let written = writer.finish();
        let (ended, [job_rows, interval_rows, page_rows]) =
            (ended.map_err(|error| blame(error, name, shares_with))?, written?);
        let outcome = TaskOutcome {
            ended,
            dropped_records: task.dropped_records(),
            job_rows,
            interval_rows,
            page_rows,
        };
        reply(&Reply::Finished(index, outcome));
        Ok(())
    }
}

/// Names the task. A kernel's fault spoils its context, so there it names every task that could be at fault.
fn blame(error: anyhow::Error, task: &str, shares_with: &[String]) -> anyhow::Error {
    if shares_with.is_empty() || !error.downcast_ref().is_some_and(testbench::Error::is_fault) {
        return error.context(format!("task `{task}`"));
    }
    let candidates = shares_with
        .iter()
        .map(String::as_str)
        .chain([task])
        .sorted()
        .map(|name| format!("`{name}`"))
        .join(", ");
    error.context(format!("one of the tasks {candidates}, which share a context"))
}
