//! `memory`: traffic of a chosen pattern, operation and width.

mod on_cpu;
mod on_gpu;
mod traffic;

use anyhow::Result;
use settings::{Bytes, Key, Keys, Positive, Within, json, units};
use testbench::Context;

use super::params::{Params, ReadInputs};
use crate::gpu::{GpuWork, SHAPE_KEYS, Shape, THREADS};
use crate::setup::Setup;
use crate::workload::Workload;
use traffic::{LINE, MOST_ACCESSES};
pub use traffic::{Memory, Op, Pattern, Place, Size};

const ITEMS: [u64; 3] = [4, 8, 16];

settings::keys! {
    KEYS:
    SIZE: Size = "size", "The memory covered";
    PATTERN: Pattern = "pattern", "The order of the accesses";
    OP: Op = "op", "What each access does";
    ITEM: u64 = "item", "Bytes in one access",
        || json!({ "enum": ITEMS });
    TILE: Within<1, 32> = "tile", "Threads that access neighbouring items together";
    ALIGNED: bool = "aligned", "Tiles do not straddle sectors";
    LOCATION: Place = "location", "Where the memory is";
    HOT: Positive<Bytes> = "hot", "The size of a hotspot";
    ACCESSES: Within<1, MOST_ACCESSES> = "accesses", "In one job";
    REPEATS: Positive<u64> = "repeats", "How many times a job does its accesses";
    L1: bool = "l1", "Reads go through the L1";
    ENDLESS: bool = "endless", "One kernel that runs to the end";
}

impl Params for Memory {
    fn keys() -> Vec<Key> {
        [KEYS, SHAPE_KEYS].concat()
    }

    fn runs_on_cpu() -> bool {
        true
    }

    fn read(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Self> {
        let on_cpu = (!inputs.on_gpu).then_some("this task runs on the CPU");
        let pattern = keys.get(PATTERN)?.unwrap_or(Pattern::Sequential);
        let op = keys.get(OP)?.unwrap_or(Op::Read);
        let atomic = matches!(op, Op::Cas | Op::Add);
        let item = keys.get(ITEM)?.unwrap_or(if atomic { 4 } else { 16 });
        let tile = keys.get_unless(TILE, on_cpu)?.map(|Within(tile)| tile);
        let not_hot = (pattern != Pattern::Hotspot).then_some("the `pattern` is not hotspot");
        let endless = keys.get_unless(ENDLESS, on_cpu)?.unwrap_or(false);
        let no_length = endless.then_some("this task is `endless`");
        let memory = Self {
            endless,
            size: keys.get(SIZE)?.unwrap_or(Size::OfL2(4.0)),
            pattern,
            op,
            item,
            tile: tile.unwrap_or(if pattern == Pattern::Sequential && inputs.on_gpu {
                32
            } else {
                1
            }),
            aligned: keys.get_unless(ALIGNED, on_cpu)?.unwrap_or(true),
            location: keys.get_unless(LOCATION, on_cpu)?.unwrap_or(Place::Device),
            l1: keys
                .get_unless(L1, on_cpu.or((op != Op::Read).then_some("the `op` is not read")))?
                .unwrap_or(false),
            hot: keys.get_unless(HOT, not_hot)?.map_or(LINE, |Positive(Bytes(hot))| hot),
            accesses: keys
                .get_unless(ACCESSES, no_length)?
                .map(|Within(accesses)| accesses)
                .or(endless.then_some(MOST_ACCESSES - LINE)),
            repeats: keys.get_unless(REPEATS, no_length)?.map_or(1, |Positive(repeats)| repeats),
            shape: Shape::read(keys, inputs.on_gpu)?.endless_if(endless),
        };
        let threads = memory.shape.threads_per_block();
        Err(match () {
            () if !ITEMS.contains(&item) => keys.error(ITEM, "`item` must be 4, 8 or 16 bytes"),
            () if atomic && item == 16 => {
                keys.conflict(ITEM, format!("`{op}` works on items of 4 or 8 bytes"))
            }
            () if pattern == Pattern::Chase && op != Op::Read => {
                keys.conflict(OP, "a chase only reads")
            }
            () if threads.is_some_and(|threads| threads < memory.tile) => keys.conflict(
                THREADS,
                format!("a block must hold a `tile`, which is {} threads here", memory.tile),
            ),
            () if pattern == Pattern::Hotspot && memory.tile * item > memory.hot => keys.conflict(
                TILE,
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

    fn tunable_shape(&self) -> Option<Shape> {
        Some(self.shape)
    }

    fn why_not_timeable(&self) -> Option<&'static str> {
        self.is_endless().then_some("an `endless` kernel has no job to time")
    }

    fn describe(&self) -> String {
        let size = match self.size {
            Size::Bytes(bytes) => units::show_size(bytes),
            Size::OfL2(factor) => format!("{factor} x the L2"),
        };
        format!("{} {} over {size}, {}-byte items", self.pattern, self.op, self.item)
    }
}
