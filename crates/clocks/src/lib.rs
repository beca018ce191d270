//! Locking a GPU's clocks and setting its persistence mode on request, and putting them back.
//!
//! NVML cannot read a lock back, so each change is first noted in a [`Journal`]. For a run, a
//! [`Guard`] process makes the change and undoes it when the run ends, however it ends. If both are
//! killed, the journal is left for the next run to find.

mod guard;
mod journal;

pub use guard::{Guard, apply_request, run_guard};
pub use journal::{Journal, State, restore, state};
