//! The base of every instrument: clocks, devices, and the CUDA driver behind owning types.
//!
//! The driver and NVML are loaded at run time, so this builds and starts on a machine with neither.

mod args;
mod context;
pub mod counters;
mod device;
mod driver;
mod error;
mod exchange;
mod facts;
mod graph;
pub mod host;
mod kernel;
mod memory;
mod module;
pub mod nvml;
pub mod partition;
mod pinned;
mod ring;
mod signature;
mod stop;
mod stream;
mod sys;
pub mod time;

pub use args::Args;
pub use context::Context;
pub use device::Device;
pub use error::{CallError, CallStatus, Error, Result};
pub use exchange::ClockLink;
pub use graph::Graph;
pub use kernel::{Geometry, Kernel};
pub use memory::{Buffer, Location};
pub use pinned::Pinned;
pub use ring::DeviceRing;
pub use stop::StopFlag;
pub use stream::{CopyBatch, Event, Stream};
