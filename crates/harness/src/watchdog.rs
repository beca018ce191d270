//! Leaving a launch that a signal interrupts, or that never ends.
//!
//! The measuring thread may be stuck in the driver, so a thread of its own watches it.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use anyhow::{Result, ensure};
use model::bench::{Candidate, Row};
use model::{HostTime, Nanos};
use processes::signals::{Signals, exit_at_once};
use testbench::StopFlag;
use testbench::time::now;

use crate::Halt;
use crate::store::Store;

const POLL_EVERY: Nanos = Nanos::millis(20);
/// How long the measuring thread has to return by itself once its kernels are told to stop.
const GRACE: Nanos = Nanos::millis(1500);
const TIMED_OUT: &str = "a launch did not end within --launch-timeout";

/// Ends this process as the halt requires, since the measuring thread cannot.
pub type Rescue = Box<dyn FnOnce(&model::bench::Bench, &Halt) + Send>;

#[derive(Default)]
struct Watched {
    /// What is being measured.
    row: Option<Row>,
    /// The flag that stops the work, if that is a built-in kernel.
    stop: Option<StopFlag>,
    deadline: Option<HostTime>,
    /// After a timeout the stop flag is raised for good, so only a new process can go on.
    timed_out: bool,
}

pub(crate) struct Watchdog {
    signals: Signals,
    watched: Mutex<Watched>,
}

impl Watchdog {
    /// It watches until it is dropped.
    pub(crate) fn start(signals: Signals, store: Store, rescue: Rescue) -> Arc<Self> {
        let watchdog = Arc::new(Self { signals, watched: Mutex::default() });
        let weak = Arc::downgrade(&watchdog);
        std::thread::spawn(move || watch(&weak, &store, rescue));
        watchdog
    }

    fn watched(&self) -> MutexGuard<'_, Watched> {
        self.watched.lock().expect("nothing panics while it holds the lock")
    }

    /// Starts to watch a new configuration, or none.
    pub(crate) fn set_row(&self, row: Option<Row>, stop: Option<StopFlag>) {
        *self.watched() = Watched { row, stop, ..Watched::default() };
    }

    /// Notes which geometry of a search is running.
    pub(crate) fn set_candidate(&self, candidate: Option<Candidate>) {
        self.watched().row.iter_mut().for_each(|row| row.candidate = candidate);
    }

    pub(crate) fn candidate(&self) -> Option<Candidate> {
        self.watched().row.as_ref()?.candidate
    }

    pub(crate) fn has_timed_out(&self) -> bool {
        self.watched().timed_out
    }

    pub(crate) fn check_signals(&self) -> Result<(), Halt> {
        self.signals.caught().map_or(Ok(()), |signal| Err(Halt::Signal(signal)))
    }

    /// Runs `step`, which may take `limit`. What a stop cut short is no result.
    pub(crate) fn with_timeout<T>(
        &self,
        limit: Nanos,
        step: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.watched().deadline = Some(now() + limit);
        let result = step();
        self.watched().deadline = None;
        self.check_signals()?;
        ensure!(!self.has_timed_out(), TIMED_OUT);
        result
    }

    /// Why the measuring thread must come back, if it must. Its kernels are then told to stop.
    fn poll(&self) -> Option<Halt> {
        let mut watched = self.watched();
        watched.timed_out |= watched.deadline.is_some_and(|deadline| now() > deadline);
        let halt = self.check_signals().err().or(watched.timed_out.then_some(Halt::Spoiled))?;
        watched.stop.iter().for_each(StopFlag::raise);
        Some(halt)
    }
}

fn watch(watchdog: &Weak<Watchdog>, store: &Store, rescue: Rescue) {
    let mut since = None;
    while let Some(watchdog) = watchdog.upgrade() {
        if let Some(halt) =
            watchdog.poll().filter(|_| now() - *since.get_or_insert_with(now) > GRACE)
        {
            let hung = watchdog.watched().row.take().filter(|_| matches!(halt, Halt::Spoiled));
            let _ = hung
                .map(|row| store.add(Row { failed: Some(TIMED_OUT.into()), ..row }, Vec::new()));
            let _ = store.close(Some(&halt)).map(|bench| rescue(&bench, &halt));
            exit_at_once(if let Halt::Signal(signal) = halt { 128 + signal } else { 1 });
        }
        // Rows reach the disk even while a long measurement follows them.
        let _ = store.save_if_due();
        drop(watchdog);
        std::thread::sleep(POLL_EVERY.to_duration());
    }
}
