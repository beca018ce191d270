//! The tasks that a worker holds, and the contexts that outlast them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::mpsc::Sender;

use anyhow::{Context as _, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use model::clock::ClockMap;
use model::facts::DeviceId;
use model::run::Outcome;
use model::{HostTime, Nanos};
use records::{RunFolder, TaskWriter};
use testbench::time::now;
use testbench::{ClockLink, Context, Device};
use workloads::{Task, TaskSpec, Window};

use super::{Event, reply};
use crate::protocol::{Order, Reply};

const DRAIN_EVERY: Nanos = Nanos::millis(20);
const FLUSH_EVERY: Nanos = Nanos::millis(200);

struct Held {
    name: String,
    task: Task,
    /// Present from its start until it has finished.
    writer: Option<TaskWriter>,
}

pub(super) struct Tasks {
    folder: RunFolder,
    events: Sender<Event>,
    gpus: HashMap<DeviceId, (Context, ClockLink)>,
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
            Order::Prepare { trial, tasks } => reply(&self.prepare(trial, tasks)?),
            Order::Calibrate { task: index, known } => {
                let Held { name, task, .. } = &mut self.held[&index];
                reply(&Reply::Calibrated(
                    task.calibrate(known).with_context(|| format!("task `{name}`"))?,
                ));
            }
            Order::Anchor(gpu) => reply(&Reply::Anchored(self.gpus[&gpu].1.anchor()?)),
            Order::Start { start, end, clocks } => self.start(start, end, &clocks)?,
            Order::Stop => self.stop(),
        }
        Ok(())
    }

    fn context(&mut self, device: DeviceId) -> Result<Option<Context>> {
        if !device.is_gpu() {
            return Ok(None);
        }
        let device = Device::find(device)?;
        let (context, _) = match self.gpus.entry(device.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let context = Context::new(device)?;
                let link = ClockLink::new(&context)?;
                place.insert((context, link))
            }
        };
        Ok(Some(context.clone()))
    }

    /// One task after another, since the order in which streams are made decides their channels.
    fn prepare(&mut self, trial: usize, specs: Vec<(usize, TaskSpec)>) -> Result<Reply> {
        self.held.clear();
        self.trial = trial;
        for (index, spec) in specs {
            let task = self.context(spec.device).and_then(|context| Task::prepare(&spec, context));
            let task = task.with_context(|| format!("task `{}`", spec.name))?;
            self.held.insert(index, Held { name: spec.name, task, writer: None });
        }
        Ok(Reply::Ready {
            tasks: self
                .held
                .iter()
                .map(|(&index, held)| (index, held.task.facts().clone()))
                .collect(),
            gpus: self.gpus.values().map(|(context, _)| context.facts().cloned()).try_collect()?,
            stopping_time: self
                .held
                .values()
                .fold(Nanos::ZERO, |sum, held| sum + held.task.stopping_time()),
        })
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
            task.drain(&mut writer.pending);
            if flush {
                writer.flush()?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, index: usize, ended: Result<HostTime>) -> Result<()> {
        let Held { name, task, writer } = &mut self.held[&index];
        let mut writer = writer.take().expect("a task finishes once");
        task.drain(&mut writer.pending);
        let written = writer.finish();
        let (ended, (job_rows, interval_rows)) =
            (ended.with_context(|| format!("task `{name}`"))?, written?);
        let outcome =
            Outcome { ended, dropped_records: task.dropped_records(), job_rows, interval_rows };
        reply(&Reply::Finished(index, outcome));
        Ok(())
    }
}
