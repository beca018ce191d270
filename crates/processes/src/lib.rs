//! The processes of a run: their signals, their sessions, their MPS daemon, and making sure that they end.

pub mod cleanup_guard;
mod group_guard;
pub mod mps;
pub mod session;
mod shared_count;
pub mod signals;

pub use group_guard::{GroupGuard, SessionGuard};
pub use nix::unistd::Pid;
pub use shared_count::SharedCount;
