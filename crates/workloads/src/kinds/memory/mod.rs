//! `memory`: traffic of a chosen pattern, operation and width.

mod on_cpu;
mod on_gpu;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use settings::{
    Bytes, Json, Key, Keys, Positive, Setting, Value, Within, choice, json, schema, units,
};
use testbench::Context;
use testbench::Error::Unfit;

use super::{Params, Site};
use crate::gpu::{GpuWork, Shape};
use crate::workload::{Setup, Workload};

/// A GPU's cache line. Each slot of a chase has lines of its own.
const LINE: u64 = 128;
const ITEMS: [u64; 3] = [4, 8, 16];
const MOST_ACCESSES: u64 = 1 << 48;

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
    /// Otherwise every tile is one item out of line, and so straddles sectors.
    pub aligned: bool,
    pub location: Place,
    /// Whether reads go through the L1.
    pub l1: bool,
    /// The bytes that a hotspot covers.
    pub hot: u64,
    /// In one job, if not one pass over `size`.
    pub accesses: Option<u64>,
    /// How many times a job does all that.
    pub repeats: u64,
    /// One kernel runs to the end.
    pub endless: bool,
    pub shape: Shape,
}

/// Memory as a row of slots, each of which a tile visits as one.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Layout {
    slots: u64,
    slot_bytes: u64,
    /// In one job.
    visits: u64,
}

impl Memory {
    fn layout(&self, l2_bytes: impl FnOnce() -> Result<u64>) -> Result<Layout> {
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

    /// Bytes read and bytes written.
    fn bytes_per_job(&self, layout: &Layout) -> u64 {
        (layout.visits * self.tile)
            .saturating_mul(self.item * if self.op == Op::Copy { 2 } else { 1 })
    }
}

impl Params for Memory {
    fn keys() -> Vec<Key> {
        let own = [
            Key::new::<Size>("size", "The memory covered"),
            Key::new::<Pattern>("pattern", "The order of the accesses"),
            Key::new::<Op>("op", "What each access does"),
            Key::shaped("item", "Bytes in one access", || json!({ "enum": ITEMS })),
            Key::new::<Within<1, 32>>("tile", "Threads that access neighbouring items together"),
            Key::new::<bool>("aligned", "Tiles do not straddle sectors"),
            Key::new::<Place>("location", "Where the memory is"),
            Key::new::<Positive<Bytes>>("hot", "The size of a hotspot"),
            Key::new::<Within<1, MOST_ACCESSES>>("accesses", "In one job"),
            Key::new::<Positive<u64>>("repeats", "How many times a job does its accesses"),
            Key::new::<bool>("l1", "Reads go through the L1"),
            Key::new::<bool>("endless", "One kernel that runs to the end"),
        ];
        [&own, Shape::KEYS].concat()
    }

    fn read(keys: &mut Keys, site: &Site) -> settings::Result<Self> {
        let on_cpu = (!site.on_gpu).then_some("this task runs on the CPU");
        let pattern = keys.get("pattern")?.unwrap_or(Pattern::Sequential);
        let op = keys.get("op")?.unwrap_or(Op::Read);
        let atomic = matches!(op, Op::Cas | Op::Add);
        let item = keys.get("item")?.unwrap_or(if atomic { 4 } else { 16 });
        let tile = keys.get_unless("tile", on_cpu)?.map(|Within::<1, 32>(tile)| tile);
        let not_hot = (pattern != Pattern::Hotspot).then_some("the `pattern` is not hotspot");
        let endless = keys.get_unless("endless", on_cpu)?.unwrap_or(false);
        let no_length = endless.then_some("this task is `endless`");
        let memory = Self {
            endless,
            size: keys.get("size")?.unwrap_or(Size::OfL2(4.0)),
            pattern,
            op,
            item,
            tile: tile.unwrap_or(if pattern == Pattern::Sequential && site.on_gpu {
                32
            } else {
                1
            }),
            aligned: keys.get_unless("aligned", on_cpu)?.unwrap_or(true),
            location: keys.get_unless("location", on_cpu)?.unwrap_or(Place::Device),
            l1: keys
                .get_unless("l1", on_cpu.or((op != Op::Read).then_some("the `op` is not read")))?
                .unwrap_or(false),
            hot: keys.get_unless("hot", not_hot)?.map_or(LINE, |Positive(Bytes(hot))| hot),
            accesses: keys
                .get_unless("accesses", no_length)?
                .map(|Within::<1, MOST_ACCESSES>(accesses)| accesses)
                .or(endless.then_some(MOST_ACCESSES - LINE)),
            repeats: keys.get_unless("repeats", no_length)?.map_or(1, |Positive(repeats)| repeats),
            shape: Shape::read(keys, site.on_gpu)?.endless_if(endless),
        };
        let threads = memory.shape.threads_per_block();
        Err(match () {
            () if !ITEMS.contains(&item) => keys.error("item", "`item` must be 4, 8 or 16 bytes"),
            () if atomic && item == 16 => {
                keys.clash("item", format!("`{op}` works on items of 4 or 8 bytes"))
            }
            () if pattern == Pattern::Chase && op != Op::Read => {
                keys.clash("op", "a chase only reads")
            }
            () if threads.is_some_and(|threads| threads < memory.tile) => keys.clash(
                "threads",
                format!("a block must hold a `tile`, which is {} threads here", memory.tile),
            ),
            () if pattern == Pattern::Hotspot && memory.tile * item > memory.hot => keys.clash(
                "tile",
                format!("one tile takes {} bytes, which is more than `hot`", memory.tile * item),
            ),
            () => return Ok(memory),
        })
    }

    fn gpu_work(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn GpuWork>> {
        on_gpu::build(self, setup, context)
    }

    fn on_cpu(&self, setup: &mut Setup) -> Result<Box<dyn Workload>> {
        on_cpu::build(self, setup)
    }

    fn is_endless(&self) -> bool {
        self.endless
    }

    fn free_shape(&self) -> Option<Shape> {
        Some(self.shape)
    }

    fn describe(&self) -> String {
        let size = match self.size {
            Size::Bytes(bytes) => units::show_size(bytes),
            Size::OfL2(factor) => format!("{factor} x the L2"),
        };
        format!("{} {} over {size}, {}-byte items", self.pattern, self.op, self.item)
    }
}
