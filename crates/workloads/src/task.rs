//! A task on a thread of its own, as seen from the thread that drains its records.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use anyhow::{Context as _, Result};
use model::facts::TaskFacts;
use model::rows::{IntervalRow, JobRow, Rows};
use model::{HostTime, Nanos};
use testbench::time::now;
use testbench::{Context, StopFlag, host};

use crate::calibrate::calibrate;
use crate::jobs::{JobLoop, Window, backlog_time};
use crate::recorder::{CAPACITY, Recorder, RowReader};
use crate::workload::Workload;
use crate::{ProgramInputs, TaskSpec, TrialInputs, program};

type OnFinish = Box<dyn FnOnce(Result<HostTime>) + Send>;

enum Request {
    Calibrate(Nanos, Option<u64>, Sender<Result<u64>>),
    BeforeStart(Sender<Result<()>>),
    Run(Window, OnFinish),
    EndProgram(Sender<Result<()>>),
}

struct Ready {
    facts: TaskFacts,
    stop: StopFlag,
    readers: Vec<Box<dyn RowReader>>,
    stopping_time: Nanos,
}

/// A task that is set up and warm. It runs once. Dropping it stops it and frees what it holds,
/// which disturbs whatever else is running.
pub(crate) struct Task {
    name: String,
    ready: Ready,
    work: Option<Nanos>,
    requests: Option<Sender<Request>>,
    thread: Option<JoinHandle<()>>,
}

impl Task {
    /// Sets the task up: in `context` if it has one, and otherwise on the CPU.
    pub(crate) fn prepare(
        spec: &TaskSpec,
        trial: &TrialInputs,
        context: Option<Context>,
        program: ProgramInputs,
    ) -> Result<Self> {
        let (requests, inbox) = channel();
        let (reply, readiness) = channel();
        let (own_spec, trial) = (spec.clone(), trial.clone());
        let thread = std::thread::Builder::new().name("task".into()).spawn(move || {
            if let Err(error) = serve(&own_spec, &trial, context, program, &reply, &inbox) {
                let _ = reply.send(Err(error));
            }
        })?;
        let ready = readiness.recv().context("its thread panicked")??;
        let mut task = Self {
            name: spec.name.clone(),
            ready,
            work: spec.kind.work(),
            requests: Some(requests),
            thread: Some(thread),
        };
        task.drain(&mut Rows::default());
        Ok(task)
    }

    pub(crate) fn facts(&self) -> &TaskFacts {
        &self.ready.facts
    }

    /// About how long the jobs in flight could take to end once it is stopped, and its backlog to be recorded.
    pub(crate) fn stopping_time(&self) -> Nanos {
        self.ready.stopping_time
    }

    /// Sets the iterations that its `work` comes to: those `known`, or else by measuring.
    pub(crate) fn calibrate(&mut self, known: Option<u64>) -> Result<u64> {
        let work = self.work.context("it has no `work` to calibrate")?;
        let iterations = self.ask(|reply| Request::Calibrate(work, known, reply))?;
        self.drain(&mut Rows::default());
        Ok(iterations)
    }

    /// Does the set-up that needs the trial's other tasks to be ready. An error names the task.
    pub(crate) fn before_start(&self) -> Result<()> {
        self.ask(Request::BeforeStart).with_context(|| format!("task `{}`", self.name))
    }

    /// Starts it. When it has stopped and all its rows can be drained, its thread calls
    /// `on_finish` with the time at which it ended.
    ///
    /// A task that sleeps while it awaits a job cannot watch the clock: call [`stop`](Self::stop)
    /// at the window's end.
    pub(crate) fn start(
        &self,
        window: Window,
        on_finish: impl FnOnce(Result<HostTime>) + Send + 'static,
    ) -> Result<()> {
        self.request(Request::Run(window, Box::new(on_finish)))
    }

    /// Ends its program, if it has one, and fails if the program failed. That disturbs other
    /// tasks, so call it once all have finished.
    pub(crate) fn end_program(&self) -> Result<()> {
        self.ask(Request::EndProgram)
    }

    pub(crate) fn stop_flag(&self) -> StopFlag {
        self.ready.stop.clone()
    }

    pub(crate) fn stop(&self) {
        self.ready.stop.raise();
    }

    /// Appends the rows recorded since the last call. Call it every few tens of milliseconds.
    pub(crate) fn drain(&mut self, rows: &mut Rows) {
        self.ready.readers.iter_mut().for_each(|reader| reader.drain(rows));
    }

    /// Its latest interval as far as that is known to have got, if it logs intervals. Call it
    /// before [`drain`](Self::drain), which then gives every interval before that one.
    pub(crate) fn open_interval(&self) -> Option<IntervalRow> {
        self.ready.readers.iter().find_map(|reader| reader.open_interval())
    }

    pub(crate) fn dropped_records(&self) -> u64 {
        self.ready.readers.iter().map(|reader| reader.dropped()).sum()
    }

    fn ask<T>(&self, request: impl FnOnce(Sender<Result<T>>) -> Request) -> Result<T> {
        let (reply, answer) = channel();
        self.request(request(reply))?;
        answer.recv().context("its thread panicked")?
    }

    fn request(&self, request: Request) -> Result<()> {
        self.requests
            .as_ref()
            .and_then(|requests| requests.send(request).ok())
            .context("its thread has ended")
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.stop();
        self.requests = None;
        self.ready.readers.clear();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// The task's thread. It is placed first, so that its memory is allocated near its core.
fn serve(
    spec: &TaskSpec,
    trial: &TrialInputs,
    context: Option<Context>,
    program: ProgramInputs,
    reply: &Sender<Result<Ready>>,
    inbox: &Receiver<Request>,
) -> Result<()> {
    let backlog_time = backlog_time(spec, trial)?;
    host::sharpen_timers()?;
    let core = spec.cpu.map(host::pin).transpose()?;
    spec.fifo.map(host::set_fifo).transpose()?;

    let stop = context.as_ref().map_or(Ok(StopFlag::on_host()), StopFlag::pinned)?;
    let most_jobs = if spec.kind.is_endless() { Some(1) } else { spec.timing.jobs };
    let slots = most_jobs.map_or(CAPACITY, |jobs| jobs.clamp(1, CAPACITY as u64) as usize);
    let (recorder, jobs_reader) =
        Recorder::new(slots, JobRow::released(0, HostTime(0)), |rows| &mut rows.jobs);
    let gpu = context.as_ref().map(|context| context.device().id);
    let mps = context.as_ref().is_some_and(|context| processes::mps::is_client(context.device()));
    let mut setup = spec.setup(trial, stop.clone());
    setup.program = program;
    setup.readers.push(jobs_reader);
    setup.facts = TaskFacts {
        gpu,
        mps,
        pid: Some(std::process::id()),
        core,
        fifo: spec.fifo,
        ..TaskFacts::default()
    };
    let mut work: Box<dyn Workload> = spec.kind.build(&mut setup, context.as_ref())?;

    let began = now();
    setup.facts.verified = work.warm_up()?;
    let stopping_time =
        if spec.kind.is_program() { program::STOPPING_TIME } else { (now() - began) * 2 };
    work.reset()?;
    let mut job_loop = Some(JobLoop::new(spec, trial, &stop, recorder, work.capacity())?);
    let _ = reply.send(Ok(Ready {
        facts: setup.facts,
        stop: stop.clone(),
        readers: setup.readers,
        stopping_time: stopping_time + backlog_time,
    }));

    // Everything is held until the handle is dropped, since other tasks may still be running.
    for request in inbox {
        match request {
            Request::Calibrate(wanted, known, reply) => {
                let iterations = known.map_or_else(|| calibrate(&mut *work, wanted), Ok);
                let _ =
                    reply.send(iterations.and_then(|iterations| {
                        work.set_iterations(iterations).map(|()| iterations)
                    }));
            }
            Request::BeforeStart(reply) => drop(reply.send(work.before_start())),
            Request::Run(window, on_finish) => {
                let job_loop = job_loop.take().context("it has run already");
                let ended = job_loop.and_then(|job_loop| job_loop.run(&mut *work, window));
                stop.raise();
                on_finish(ended.and_then(|ended| work.check_jobs().map(|()| ended)));
            }
            Request::EndProgram(reply) => drop(reply.send(work.end_program())),
        }
    }
    Ok(())
}
