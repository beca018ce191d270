//! Running tasks in this process, as the small binaries do.

use std::ops::ControlFlow;
use std::str::FromStr;
use std::sync::mpsc::{RecvTimeoutError, channel};

use anyhow::{Result, ensure};
use model::clock::ClockMap;
use model::facts::DeviceId;
use model::rows::Rows;
use model::{HostTime, Nanos};
use processes::signals::{Signals, exit_at_once};
use testbench::time::{now, wait_until};
use testbench::{ClockLink, Context, Device, StopFlag};
use workloads::{Task, Window};

use crate::exit::{Exit, UsageError};

const DRAIN_EVERY: Nanos = Nanos::millis(10);
/// After a signal, for the kernel to end and the last lines to be printed.
const EXIT_GRACE: Nanos = Nanos::millis(1500);
/// Between the two anchors that give the drift. A longer one would delay the start.
const DRIFT_BASELINE: Nanos = Nanos::millis(200);

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct DeviceOption {
    /// An ordinal, a GPU's UUID, a MIG instance's UUID, or `cpu` if the work can run there
    #[arg(long, default_value = "0")]
    pub device: DeviceId,
}

/// A count from the command line, where `-1` is for ever.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count(pub Option<u64>);

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "-1" => Ok(Self(None)),
            _ => text
                .parse()
                .map(|count| Self(Some(count)))
                .map_err(|error| format!("{error}; give a whole number, or -1 for no end")),
        }
    }
}

/// Call it before starting any thread.
pub fn find_gpu(device: DeviceId) -> Result<Device> {
    ensure!(device.is_gpu(), UsageError("this needs a GPU, so --device cannot be cpu".into()));
    if let Some((name, value)) = device.visibility() {
        // SAFETY: there is no other thread yet to read the environment.
        unsafe { std::env::set_var(name, value) };
    }
    Ok(Device::find(device)?)
}

/// A context on `device`, or `None` for the CPU. Call it before starting any thread.
pub fn open(device: DeviceId) -> Result<Option<Context>> {
    device.is_gpu().then(|| Ok(Context::new(find_gpu(device)?)?)).transpose()
}

/// The mapping for stamps that are printed as they come, before any closing exchange.
pub fn provisional_clock(context: &Context) -> Result<ClockMap> {
    let link = ClockLink::new(context)?;
    let first = link.anchor()?;
    std::thread::sleep(DRIFT_BASELINE.to_duration());
    Ok(ClockMap { first, last: link.anchor()? })
}

/// Runs a prepared task until it is done, its horizon comes, a signal arrives or `take` breaks.
/// `take` gets the rows as they come, to the last.
pub fn run(
    task: Task,
    horizon: Option<Nanos>,
    signals: &Signals,
    mut take: impl FnMut(Rows) -> Result<ControlFlow<()>>,
) -> Result<Exit> {
    let start = now();
    let end = horizon.map_or(HostTime::NEVER, |horizon| start + horizon);
    run_together(&mut [task], start, end, signals, |_, rows| take(rows))
}

/// The same for several tasks with one start. `take` is told whose rows it gets.
pub fn run_together(
    tasks: &mut [Task],
    start: HostTime,
    end: HostTime,
    signals: &Signals,
    mut take: impl FnMut(usize, Rows) -> Result<ControlFlow<()>>,
) -> Result<Exit> {
    let (sender, finished) = channel();
    for task in &*tasks {
        let sender = sender.clone();
        task.start(Window { start, end, clock: ClockMap::IDENTITY }, move |ended| {
            drop(sender.send(ended))
        })?;
        stop_when_due(task.stop_flag(), signals.clone(), end);
    }
    drop(sender);
    loop {
        let ended = finished.recv_timeout(DRAIN_EVERY.to_duration());
        for (index, task) in tasks.iter_mut().enumerate() {
            let mut rows = Rows::default();
            task.drain(&mut rows);
            if take(index, rows)?.is_break() {
                task.stop();
            }
        }
        match ended {
            Ok(ended) => drop(ended?),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    let dropped: u64 = tasks.iter().map(Task::dropped_records).sum();
    ensure!(
        dropped == 0,
        "{dropped} records were dropped: they came faster than they could be printed"
    );
    Ok(signals.caught().map_or(Exit::Done, Exit::Signal))
}

/// On a thread of its own, since the caller's may be stuck writing to a full pipe.
fn stop_when_due(stop: StopFlag, signals: Signals, end: HostTime) {
    std::thread::spawn(move || {
        while signals.caught().is_none()
            && wait_until(end.min(now() + DRAIN_EVERY), Nanos::ZERO, &stop) < end
        {
            if stop.is_raised() {
                return;
            }
        }
        stop.raise();
        if let Some(signal) = signals.caught() {
            std::thread::sleep(EXIT_GRACE.to_duration());
            exit_at_once(128 + signal);
        }
    });
}
