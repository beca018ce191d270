//! What the GPU kinds share: a stream of jobs, launch geometry, and stamped kernels.

mod options;
mod queue;
mod shape;
mod stamped;

pub use options::{Launch, Options, Priority, StreamChoice, Wait};
pub(crate) use queue::{GATE_LEAD, GpuWork, MAX_IN_FLIGHT, Queue};
pub(crate) use shape::{BLOCK, RECORD_BLOCKS, SHAPE_KEYS, THREADS, fit};
pub use shape::{Blocks, Shape, Shared, Sides};
pub(crate) use stamped::{RingContent, StampedKernel, spot_checks};
