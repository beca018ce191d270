//! Ending a session that a signal interrupts, or whose kernel hangs.
//!
//! The measuring thread may be stuck in the driver, so a thread of its own watches it.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Result, anyhow};
use model::{HostTime, Nanos};
use testbench::StopFlag;
use testbench::signals::{Signals, exit_at_once};
use testbench::time::now;

use crate::Halt;
use crate::store::Store;

const LOOK_EVERY: Nanos = Nanos::millis(20);
/// For the measuring thread to end by itself once its kernels are told to stop.
const GRACE: Nanos = Nanos::millis(1500);

pub(crate) struct Watchdog {
    signals: Signals,
    /// The host time by which the present launch must end.
    deadline: AtomicI64,
    /// What is being measured, and the flag that stops it if it is a built-in kernel.
    subject: Mutex<(String, Option<StopFlag>)>,
}

impl Watchdog {
    /// It watches until it is dropped.
    pub(crate) fn start(signals: Signals, store: Store) -> Arc<Self> {
        let deadline = HostTime::NEVER.0.into();
        let watchdog = Arc::new(Self { signals, deadline, subject: Mutex::default() });
        let weak = Arc::downgrade(&watchdog);
        std::thread::spawn(move || watch(&weak, &store));
        watchdog
    }

    pub(crate) fn attend(&self, what: String, stop: Option<StopFlag>) {
        *self.subject.lock().expect("nothing panics while it holds this") = (what, stop);
    }

    pub(crate) fn check(&self) -> Result<(), Halt> {
        if let Some(signal) = self.signals.caught() {
            return Err(Halt::Signal(signal));
        }
        if now().0 <= self.deadline.load(Relaxed) {
            return Ok(());
        }
        let (what, _) = &*self.subject.lock().expect("nothing panics while it holds this");
        Err(Halt::Failed(anyhow!("{what}: a launch did not end within --launch-timeout")))
    }

    /// Runs `step`, which may take `limit`. What a stop cut short is no result.
    pub(crate) fn during<T>(&self, limit: Nanos, step: impl FnOnce() -> Result<T>) -> Result<T> {
        self.deadline.store((now() + limit).0, Relaxed);
        let result = step();
        self.check()?;
        self.rest();
        result
    }

    pub(crate) fn rest(&self) {
        self.deadline.store(HostTime::NEVER.0, Relaxed);
    }
}

fn watch(watchdog: &Weak<Watchdog>, store: &Store) {
    let mut halted: Option<(HostTime, Halt)> = None;
    while let Some(watchdog) = watchdog.upgrade() {
        if let (None, Err(halt)) = (&halted, watchdog.check()) {
            halted = Some((now(), halt));
        }
        if let Some((since, halt)) = &halted {
            watchdog.subject.lock().iter().flat_map(|subject| &subject.1).for_each(StopFlag::raise);
            if now() - *since > GRACE {
                let _ = store.close(Some(halt));
                if let Halt::Signal(signal) = halt {
                    exit_at_once(128 + signal);
                }
                eprintln!("error: {}", halt.to_string().replace(char::is_control, " "));
                exit_at_once(1);
            }
        }
        // Rows reach the disk even while a long measurement follows them.
        let _ = store.save_if_due();
        drop(watchdog);
        std::thread::sleep(LOOK_EVERY.to_duration());
    }
}
