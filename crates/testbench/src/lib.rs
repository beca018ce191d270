//! What every instrument stands on: clocks, devices, and the CUDA driver behind owning types.
//!
//! The driver and NVML are loaded at run time, so this builds and starts on a machine with neither.

mod context;
pub mod counters;
mod device;
mod driver;
mod error;
mod exchange;
mod graph;
mod group_guard;
pub mod host;
pub mod keeper;
mod kernel;
mod memory;
mod module;
pub mod mps;
pub mod nvml;
pub mod partition;
mod ring;
pub mod session;
mod shared_count;
pub mod signals;
mod signature;
mod stop;
mod stream;
pub mod time;

pub use context::Context;
pub use device::Device;
pub use error::{CallError, Error, Outcome, Result};
pub use exchange::ClockLink;
pub use graph::Graph;
pub use group_guard::{GroupGuard, SessionGuard};
pub use kernel::{Args, Geometry, Kernel};
pub use memory::{Buffer, Location, Pinned};
pub use nix::unistd::Pid;
pub use ring::DeviceRing;
pub use shared_count::SharedCount;
pub use stop::StopFlag;
pub use stream::{CopyBatch, Event, Stream};
