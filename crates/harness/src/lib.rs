//! Timing one kernel at a time.
//!
//! A [`Benchmark`] is a function and its [axes](Axis). A [`Session`] calls the function once for
//! each configuration, with a [`State`] through which it reads the axes and measures its work.
//! `jostle::bench::main` puts a command line around that. `docs/harness.md` is the manual.

mod axis;
mod benchmark;
pub mod criteria;
mod definition;
mod digest;
mod error;
mod gpu_timer;
mod measure;
mod options;
mod overrides;
mod series;
mod session;
mod state;
mod store;
mod surroundings;
pub mod tune;
mod watchdog;
mod work;
mod workload;

pub use anyhow::Result;
pub use axis::{Axis, Override};
pub use benchmark::Benchmark;
pub use definition::Definition;
pub use error::{BadInput, Halt};
pub use options::Settings;
pub use overrides::Overrides;
pub use session::Session;
pub use state::State;
pub use surroundings::{Alone, Neighbours, Surroundings};
pub use testbench::{Args, Buffer, Context, Geometry, Kernel, Location, Stream};
pub use watchdog::Rescue;
pub use work::{Account, Timer, Work};
