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
mod measure;
mod options;
mod rig;
mod series;
mod session;
mod state;
mod store;
pub mod tune;
mod watchdog;
mod work;
mod workload;

pub use anyhow::Result;
pub use axis::{Axis, Override};
pub use benchmark::{BadInput, Benchmark};
pub use definition::Definition;
pub use options::{Overrides, Settings};
pub use session::{Alone, Halt, Neighbours, Session, Surroundings};
pub use state::State;
pub use testbench::{Args, Buffer, Context, Geometry, Kernel, Location, Stream};
pub use watchdog::Rescue;
pub use work::{Account, Timer, Work};
