//! Studies that run experiments as a part of something larger.

pub mod beside;
pub mod fingerprint;
mod finished;
mod trials;
pub mod worst;

pub use finished::FinishedRun;
