//! The one way to run tasks in a process: set them up, release them together, and drain their records
//! until all have stopped.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};

use anyhow::Result;
use model::clock::ClockMap;
use model::facts::TaskFacts;
use model::rows::{IntervalRow, Rows};
use model::{HostTime, Nanos};
use testbench::time::now;
use testbench::{Context, StopFlag};

use crate::jobs::Window;
use crate::task::Task;
use crate::{ProgramInputs, TaskSpec, TrialInputs};

const DRAIN_EVERY: Nanos = Nanos::millis(20);

/// Where a group's records go. Tasks go by the order in which they were added.
///
/// An error stops every task. The sink is still called until all have stopped.
pub trait Sink {
    /// Takes what it wants of the rows that a task has recorded since the last call. `open` is the
    /// task's latest interval, as far as that is known to have got.
    fn take(&mut self, task: usize, rows: &mut Rows, open: Option<IntervalRow>) -> Result<()>;

    /// Hears when a task ended or why it failed, after its last rows, and how many rows were dropped.
    fn finish(&mut self, _task: usize, ended: Result<HostTime>, _dropped: u64) -> Result<()> {
        ended.map(drop)
    }

    /// Hears of the first error at once, before the tasks have stopped.
    fn fail(&mut self, _error: &anyhow::Error) {}
}

/// Stops a group's tasks from any thread.
#[derive(Clone, Default)]
pub struct StopHandle(Arc<[StopFlag]>);

impl StopHandle {
    pub fn stop(&self) {
        self.0.iter().for_each(StopFlag::raise);
    }
}

/// Tasks that are set up and warm, and run once. Dropping the group frees what they hold, which
/// disturbs whatever else is running.
#[derive(Default)]
pub struct TaskGroup {
    tasks: Vec<Task>,
}

impl TaskGroup {
    /// Sets a task up: in `context` if it has one, and otherwise on the CPU.
    pub fn add(
        &mut self,
        spec: &TaskSpec,
        inputs: &TrialInputs,
        context: Option<Context>,
    ) -> Result<&TaskFacts> {
        self.add_with(spec, inputs, context, ProgramInputs::default())
    }

    /// As [`add`](Self::add), for a task that may be a program.
    pub fn add_with(
        &mut self,
        spec: &TaskSpec,
        inputs: &TrialInputs,
        context: Option<Context>,
        program: ProgramInputs,
    ) -> Result<&TaskFacts> {
        Ok(self.tasks.push_mut(Task::prepare(spec, inputs, context, program)?).facts())
    }

    /// Sets the iterations that a task's `work` comes to: those `known`, or else by measuring.
    pub fn calibrate(&mut self, task: usize, known: Option<u64>) -> Result<u64> {
        self.tasks[task].calibrate(known)
    }

    /// Does the set-up that needs other tasks, such as connecting to a server. Call it once, when
    /// every task of the trial is ready. An error names its task.
    pub fn before_start(&mut self) -> Result<()> {
        self.tasks.iter().try_for_each(Task::before_start)
    }

    /// About how long the tasks could take to end once they are stopped.
    pub fn stopping_time(&self) -> Nanos {
        self.tasks.iter().fold(Nanos::ZERO, |sum, task| sum + task.stopping_time())
    }

    pub fn stop_handle(&self) -> StopHandle {
        StopHandle(self.tasks.iter().map(Task::stop_flag).collect())
    }

    /// Releases every task at `start`, and returns once each is done, has reached `end` or has been
    /// stopped. `clock` gives the mapping by which a task's gated launches steer.
    pub fn run(
        &mut self,
        (start, end): (HostTime, HostTime),
        clock: impl Fn(&TaskFacts) -> ClockMap,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let ((sender, finished), stop) = (channel(), self.stop_handle());
        for (index, task) in self.tasks.iter().enumerate() {
            let (sender, window) =
                (sender.clone(), Window { start, end, clock: clock(task.facts()) });
            task.start(window, move |ended| drop(sender.send((index, ended))))?;
        }
        drop(sender);
        // A task that sleeps cannot watch the clock, and the sink may be stuck writing to a full pipe.
        let (_running, over) = channel::<()>();
        let at_end = stop.clone();
        std::thread::spawn(move || {
            while over.recv_timeout((end - now()).to_duration()) == Err(RecvTimeoutError::Timeout) {
                if now() >= end {
                    return at_end.stop();
                }
            }
        });

        let (mut running, mut rows) = (Vec::from_iter(0..self.tasks.len()), Rows::default());
        let mut result = Ok(());
        while !running.is_empty() {
            let ended = match finished.recv_timeout(DRAIN_EVERY.to_duration()) {
                Err(RecvTimeoutError::Disconnected) => anyhow::bail!("a task's thread panicked"),
                ended => ended.ok(),
            };
            let mut outcome = Ok(());
            for &index in &running {
                let open = self.tasks[index].open_interval();
                self.tasks[index].drain(&mut rows);
                outcome = outcome.and(sink.take(index, &mut rows, open));
                rows.clear();
            }
            if let Some((index, ended)) = ended {
                running.retain(|&other| other != index);
                outcome =
                    sink.finish(index, ended, self.tasks[index].dropped_records()).and(outcome);
            }
            if let (Ok(()), Err(error)) = (&result, outcome) {
                stop.stop();
                sink.fail(&error);
                result = Err(error);
            }
        }
        result
    }

    /// Ends a task's program, if it has one, and fails if the program failed. That disturbs other
    /// tasks, so call it once all have finished.
    pub fn end_program(&self, task: usize) -> Result<()> {
        self.tasks[task].end_program()
    }
}
