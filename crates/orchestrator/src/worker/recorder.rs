//! Writing the records of a worker's tasks, and telling the orchestrator as each task ends.

use anyhow::Result;
use itertools::Itertools;
use model::rows::{IntervalRow, Rows};
use model::run::TaskOutcome;
use model::{HostTime, Nanos};
use records::{RunFolder, TaskWriter};
use testbench::time::now;
use workloads::Sink;

use crate::protocol::{Assignment, Reply, reply};

const FLUSH_EVERY: Nanos = Nanos::millis(200);

pub(super) struct Recorder<'a> {
    tasks: &'a [Assignment],
    /// Each task's writer until the task has finished, and when it was last flushed.
    writers: Vec<Option<(TaskWriter, HostTime)>>,
    /// Fails if the worker must end.
    check: &'a dyn Fn() -> Result<()>,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(
        folder: &RunFolder,
        trial: usize,
        tasks: &'a [Assignment],
        check: &'a dyn Fn() -> Result<()>,
    ) -> Result<Self> {
        let writer = |task: &Assignment| {
            anyhow::Ok(Some((TaskWriter::new(folder, trial, task.index)?, now())))
        };
        Ok(Self { tasks, writers: tasks.iter().map(writer).try_collect()?, check })
    }
}

impl Sink for Recorder<'_> {
    fn take(&mut self, task: usize, rows: &mut Rows, open: Option<IntervalRow>) -> Result<()> {
        let (writer, flushed) = self.writers[task].as_mut().expect("a task finishes last");
        writer.pending.append(rows);
        if now() - *flushed >= FLUSH_EVERY {
            (writer.open_interval, *flushed) = (open, now());
            writer.flush()?;
        }
        (self.check)()
    }

    fn finish(&mut self, task: usize, ended: Result<HostTime>, dropped_records: u64) -> Result<()> {
        let Assignment { index, spec, shares_with, .. } = &self.tasks[task];
        let written = self.writers[task].take().expect("a task finishes once").0.finish();
        let ended = ended.map_err(|error| name_suspects(error, &spec.name, shares_with))?;
        let [job_rows, interval_rows, page_rows] = written?;
        let outcome = TaskOutcome { ended, dropped_records, job_rows, interval_rows, page_rows };
        reply(&Reply::Finished(*index, outcome));
        Ok(())
    }

    fn fail(&mut self, error: &anyhow::Error) {
        reply(&Reply::Failed(format!("{error:#}")));
    }
}

/// Names the task. A kernel's fault spoils its context, so there it names every task that could be at fault.
pub(super) fn name_suspects(
    error: anyhow::Error,
    task: &str,
    shares_with: &[String],
) -> anyhow::Error {
    if shares_with.is_empty() || !error.downcast_ref().is_some_and(testbench::Error::is_fault) {
        return error.context(format!("task `{task}`"));
    }
    let suspects = shares_with.iter().map(String::as_str).chain([task]).sorted();
    let suspects = suspects.map(|name| format!("`{name}`")).join(", ");
    error.context(format!("one of the tasks {suspects}, which share a context"))
}
