//! The work that a stream's thread runs, and what it can do there: take time, and fault.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;

pub(crate) type Work = Box<dyn FnOnce() + Send>;

/// The error of a kernel that has faulted.
pub(crate) static FAULT: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// A stream's own clock, which events read. Only work moves it, so the host's speed cannot.
    pub(crate) static ELAPSED: Cell<u64> = const { Cell::new(0) };
}

/// Advances the clock of the stream that runs on this thread.
pub(crate) fn spend(ns: u64) {
    ELAPSED.set(ELAPSED.get() + ns);
}

pub(crate) fn nap() {
    std::thread::sleep(std::time::Duration::from_micros(50));
}
