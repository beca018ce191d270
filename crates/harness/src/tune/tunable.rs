//! What a search needs of the work that it tunes.

use anyhow::Result;
use testbench::{Buffer, Geometry};

use crate::Work;

/// Work whose geometry can change. Its buffers must not have been worked on yet.
pub trait Tunable: Work {
    /// Gives later launches this geometry, or fails as [`Kernel::fit`](testbench::Kernel::fit) does.
    fn reshape(&mut self, geometry: &Geometry) -> Result<()>;

    /// All that it may write.
    fn buffers(&self) -> Vec<&Buffer>;

    /// Forgets any state other than its buffers.
    fn rewind(&mut self) -> Result<()> {
        Ok(())
    }
}
