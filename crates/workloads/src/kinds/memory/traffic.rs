//! The traffic that a `memory` task asks for, and its layout in memory.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use settings::{Bytes, Json, Positive, Setting, Value, choice, schema};
use testbench::Error::Unfit;

use crate::gpu::Shape;

/// A GPU's cache line. Each slot of a chase has lines of its own.
pub(super) const LINE: u64 = 128;
pub(super) const MOST_ACCESSES: u64 = 1 << 48;

choice! {
    pub enum Pattern {
        Sequential = "sequential",
        Random = "random",
        /// Each read gives the address of the next.
        Chase = "chase",
        /// Random, within a region as small as one cache line.
        Hotspot = "hotspot",
    }
}

choice! {
    pub enum Op { Read = "read", Write = "write", Copy = "copy", Cas = "cas", Add = "add" }
}

choice! {
    pub enum Place { Device = "device", Pinned = "pinned" }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Size {
    Bytes(u64),
    /// This many times the device's L2 cache.
    OfL2(f64),
}

impl Setting for Size {
    fn read(value: &Value) -> Result<Self, String> {
        let text = if let Value::Text(text) = value {
            text.to_lowercase().replace(' ', "")
        } else {
            String::new()
        };
        match text.strip_suffix("xl2").map(str::parse::<f64>) {
            Some(Ok(factor)) if factor > 0.0 && factor <= 1e6 => Ok(Self::OfL2(factor)),
            Some(_) => value.mismatch("a multiple of the L2 such as \"0.5xL2\""),
            None => Positive::read(value).map(|Positive(Bytes(bytes))| Self::Bytes(bytes)),
        }
    }

    fn schema() -> Json {
        schema::either([Bytes::schema(), schema::quantity(r"x\s*[lL]2")])
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub size: Size,
    pub pattern: Pattern,
    pub op: Op,
    /// Bytes in one access.
    pub item: u64,
    /// Threads that access neighbouring items together.
    pub tile: u64,
    /// If false, every tile is one item out of line, and so straddles sectors.
    pub aligned: bool,
    pub location: Place,
    /// Whether reads go through the L1.
    pub l1: bool,
    /// The bytes that a hotspot covers.
    pub hot: u64,
    /// The accesses in one job, if not one pass over `size`.
    pub accesses: Option<u64>,
    /// How many times a job makes those accesses.
    pub repeats: u64,
    /// One kernel runs to the end.
    pub endless: bool,
    pub shape: Shape,
}

/// Memory as a row of slots, each of which a tile visits as one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Layout {
    pub(super) slots: u64,
    pub(super) slot_bytes: u64,
    /// The visits to slots in one job.
    pub(super) visits: u64,
}

impl Memory {
    pub(super) fn layout(&self, l2_bytes: impl FnOnce() -> Result<u64>) -> Result<Layout> {
        let size = match self.size {
            Size::Bytes(bytes) => bytes,
            Size::OfL2(factor) => (factor * l2_bytes()? as f64) as u64,
        };
        let tile_bytes = self.tile * self.item;
        let slot_bytes = if self.pattern == Pattern::Chase {
            tile_bytes.next_multiple_of(LINE)
        } else {
            tile_bytes
        };
        let slots = if self.pattern == Pattern::Hotspot { self.hot } else { size } / slot_bytes;
        anyhow::ensure!(
            slots > 0 && size >= slot_bytes,
            Unfit(format!("one tile takes {slot_bytes} bytes, which is more than `size` or `hot`"))
        );
        anyhow::ensure!(
            slots * slot_bytes <= size,
            Unfit(format!("`hot` is more than `size`, which is {size} bytes"))
        );
        let visits =
            self.accesses.map_or(size / slot_bytes, |accesses| accesses.div_ceil(self.tile));
        let visits = visits.saturating_mul(self.repeats);
        anyhow::ensure!(
            visits <= MOST_ACCESSES / self.tile,
            "a job would make over {MOST_ACCESSES} accesses"
        );
        Ok(Layout { slots, slot_bytes, visits })
    }

    /// Counts both the bytes read and those written.
    pub(super) fn bytes_per_job(&self, layout: &Layout) -> u64 {
        (layout.visits * self.tile)
            .saturating_mul(self.item * if self.op == Op::Copy { 2 } else { 1 })
    }
}
