//! Running tasks in this process, and printing their rows as they come.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use model::clock::ClockMap;
use model::facts::TaskFacts;
use model::rows::{IntervalRow, Rows};
use model::{HostTime, Nanos};
use processes::signals::{Signals, exit_at_once};
use testbench::Context;
use testbench::time::now;
use workloads::{Sink, StopHandle, TaskGroup, TaskSpec, TrialInputs};

use crate::exit::Exit;

const SIGNAL_TICK: Nanos = Nanos::millis(10);
/// After a signal, for the kernel to end and the last lines to be printed.
const EXIT_GRACE: Nanos = Nanos::millis(1500);

/// Tasks that run outside any experiment, each until it is done or for `horizon` at most.
pub struct Standalone {
    group: TaskGroup,
    horizon: Option<Nanos>,
}

struct Printer<F> {
    take: F,
    stop: StopHandle,
    dropped: u64,
}

impl<F: FnMut(usize, &Rows) -> Result<ControlFlow<()>>> Sink for Printer<F> {
    fn take(&mut self, task: usize, rows: &mut Rows, _: Option<IntervalRow>) -> Result<()> {
        if (self.take)(task, rows)?.is_break() {
            self.stop.stop();
        }
        Ok(())
    }

    fn finish(&mut self, _: usize, ended: Result<HostTime>, dropped: u64) -> Result<()> {
        self.dropped += dropped;
        ended.map(drop)
    }
}

impl Standalone {
    pub fn new(horizon: Option<Nanos>) -> Self {
        Self { group: TaskGroup::default(), horizon }
    }

    pub fn add(&mut self, spec: &TaskSpec, context: Option<Context>) -> Result<&TaskFacts> {
        self.group.add(spec, &TrialInputs::standalone(self.horizon), context)
    }

    /// Releases the tasks `lead` from now. They also stop if a signal arrives or `take` breaks.
    /// `take` gets each task's rows as they come, to the last.
    pub fn run(
        &mut self,
        lead: Nanos,
        signals: &Signals,
        take: impl FnMut(usize, &Rows) -> Result<ControlFlow<()>>,
    ) -> Result<Exit> {
        let (start, stop) = (now() + lead, self.group.stop_handle());
        let end = self.horizon.map_or(HostTime::NEVER, |horizon| start + horizon);
        let _running = stop_on_signal(stop.clone(), signals.clone());
        let mut printer = Printer { take, stop, dropped: 0 };
        self.group.run((start, end), |_| ClockMap::IDENTITY, &mut printer)?;
        let dropped = printer.dropped;
        ensure!(
            dropped == 0,
            "{dropped} records were dropped: they came faster than they could be printed"
        );
        Ok(signals.caught().map_or(Exit::Done, Exit::Signal))
    }
}

/// On a thread of its own, since the caller's may be stuck writing to a full pipe. It watches until
/// the result is dropped.
fn stop_on_signal(stop: StopHandle, signals: Signals) -> impl Sized {
    let (running, over) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || {
        while over.recv_timeout(SIGNAL_TICK.to_duration())
            == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
        {
            if let Some(signal) = signals.caught() {
                stop.stop();
                drop(stop);
                std::thread::sleep(EXIT_GRACE.to_duration());
                exit_at_once(128 + signal);
            }
        }
    });
    running
}
