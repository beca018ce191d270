//! A kernel's launch geometry as the user gives it, before the device is known.

use model::facts::KernelFacts;
use serde::{Deserialize, Serialize};
use settings::{Bytes, Json, Keys, Setting, Value, Within, json, schema, units};
use testbench::{Context, Geometry, Kernel, Result};

use crate::setup::Setup;

/// The threads in a block, for the kinds that default to many.
pub(crate) const BLOCK: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Blocks {
    Exactly([u32; 3]),
    /// This many for each SM that the task has.
    PerSm(f64),
    /// This many times as many as its SMs hold at once.
    Waves(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shared {
    Bytes(u32),
    /// This share of the most that a block can have.
    Share(f64),
}

impl Default for Shared {
    fn default() -> Self {
        Self::Bytes(0)
    }
}

impl Setting for Shared {
    fn read(value: &Value) -> Result<Self, String> {
        match value {
            Value::Text(text) if text.trim_end().ends_with('%') => {
                let share = Some(units::percent(text.trim())?).filter(|&share| share <= 1.0);
                share.map(Self::Share).ok_or("a share is 100% at most".into())
            }
            _ => Bytes::read(value)?
                .0
                .try_into()
                .map(Self::Bytes)
                .map_err(|_| "no GPU has this much shared memory".into()),
        }
    }

    fn schema() -> Json {
        schema::either([Bytes::schema(), schema::quantity("%")])
    }
}

impl Shared {
    pub fn bytes(self, context: &Context) -> Result<u32> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            // The rest is room for the kernel's own variables.
            Self::Share(share) => {
                Ok((share * f64::from(context.most_shared_bytes()?.saturating_sub(64))) as u32)
            }
        }
    }
}

impl Blocks {
    /// `resident` is how many blocks an SM holds at once.
    pub fn on(self, sms: u32, resident: u32) -> [u32; 3] {
        match self {
            Self::Exactly(sides) => sides,
            Self::PerSm(factor) => [(factor * f64::from(sms)).ceil() as u32, 1, 1],
            Self::Waves(waves) => Self::PerSm(waves * f64::from(resident.max(1))).on(sms, resident),
        }
    }
}

type Side = Within<1, { i32::MAX as u64 }>;

/// A number, or `[x, y, z]`.
pub struct Sides(pub [u32; 3]);

impl Setting for Sides {
    fn read(value: &Value) -> Result<Self, String> {
        let side = |value| Side::read(value).map(|side| side.0 as u32);
        match value {
            Value::List(items) if (1..=3).contains(&items.len()) => {
                let side_at = |axis: usize| items.get(axis).map_or(Ok(1), |item| side(&item.value));
                Ok(Self([side_at(0)?, side_at(1)?, side_at(2)?]))
            }
            Value::Integer(_) => Ok(Self([side(value)?, 1, 1])),
            _ => value.mismatch("a number or [x, y, z]"),
        }
    }

    fn schema() -> Json {
        let list =
            json!({ "type": "array", "items": Side::schema(), "minItems": 1, "maxItems": 3 });
        schema::either([Side::schema(), list])
    }
}

impl Setting for Blocks {
    fn read(value: &Value) -> Result<Self, String> {
        let Value::Text(text) = value else {
            return Sides::read(value).map(|sides| Self::Exactly(sides.0));
        };
        let text = text.trim().to_lowercase();
        let (number, unit) = text.split_at(text.find(['x', 'w']).unwrap_or(0));
        match (number.trim().parse().ok().filter(|&factor| factor > 0.0 && factor <= 1e6), unit) {
            (Some(factor), "x") => Ok(Self::PerSm(factor)),
            (Some(waves), "wave" | "waves") => Ok(Self::Waves(waves)),
            _ => value.mismatch(
                "a number, [x, y, z], a multiple of the SMs such as \"2x\", or \"3 waves\"",
            ),
        }
    }

    fn schema() -> Json {
        schema::either([Sides::schema(), schema::quantity("x|waves?")])
    }
}

/// Checks that the device can run `kernel` in `geometry`, and notes that geometry.
pub(crate) fn fit(
    setup: &mut Setup,
    context: &Context,
    kernel: &Kernel,
    geometry: &Geometry,
) -> Result<()> {
    kernel.fit(geometry)?;
    setup.facts.sms = Some(context.sms()?);
    let Geometry { blocks, threads, shared } = *geometry;
    setup.facts.kernels.push(KernelFacts {
        step: setup.step.unwrap_or(0),
        blocks,
        threads,
        shared_bytes: shared,
        ..KernelFacts::default()
    });
    if setup.step.is_none() {
        (setup.facts.blocks, setup.facts.threads) = (Some(geometry.blocks), Some(geometry.threads));
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub blocks: Option<Blocks>,
    pub threads: Option<[u32; 3]>,
    pub shared: Shared,
    /// Record each block's start, end and SM.
    pub record_blocks: bool,
}

settings::keys! {
    pub(crate) SHAPE_KEYS:
    BLOCKS: Blocks = "blocks", "In the grid";
    pub(crate) THREADS: Sides = "threads", "In a block";
    SHARED: Shared = "shared", "Dynamic shared memory for each block";
    pub(crate) RECORD_BLOCKS: bool = "record_blocks", "Record each block's start, end and SM";
}

impl Shape {
    pub(crate) fn read(keys: &mut Keys, on_gpu: bool) -> settings::Result<Self> {
        const MOST_THREADS: u64 = 1024;
        let on_cpu = (!on_gpu).then_some("this task runs on the CPU");
        let threads = keys.get_unless(THREADS, on_cpu)?.map(|Sides(sides)| sides);
        let count = Self { threads, ..Self::default() }.threads_per_block().unwrap_or(0);
        if count > MOST_THREADS {
            return Err(keys.conflict(
                THREADS,
                format!("a block holds {MOST_THREADS} threads at most, not {count}"),
            ));
        }
        Ok(Self {
            blocks: keys.get_unless(BLOCKS, on_cpu)?,
            threads,
            shared: keys.get_unless(SHARED, on_cpu)?.unwrap_or_default(),
            record_blocks: keys.get_unless(RECORD_BLOCKS, on_cpu)?.unwrap_or(false),
        })
    }

    /// A block that never ends makes room for no other, so by default there are as many as fit at once.
    pub(crate) fn endless_if(self, endless: bool) -> Self {
        Self { blocks: self.blocks.or(endless.then_some(Blocks::Waves(1.0))), ..self }
    }

    /// The threads in a block, if they were given.
    pub(crate) fn threads_per_block(&self) -> Option<u64> {
        self.threads.map(|threads| Geometry { threads, ..Geometry::ONE_THREAD }.threads_per_block())
    }

    /// The geometry in `context`. By default a block has `threads`, and there are as many as `blocks`
    /// asks for, given the threads in a block and the SMs.
    pub(crate) fn resolve(
        &self,
        context: &Context,
        kernel: &Kernel,
        threads: u32,
        blocks: impl FnOnce(u64, u64) -> u64,
    ) -> Result<Geometry> {
        let sms = context.sms()?;
        let geometry = Geometry {
            blocks: [1; 3],
            threads: self.threads.unwrap_or([threads, 1, 1]),
            shared: self.shared.bytes(context)?,
        };
        let blocks = match self.blocks {
            Some(waves @ Blocks::Waves(_)) => waves.on(sms, kernel.blocks_per_sm(&geometry)?),
            Some(blocks) => blocks.on(sms, 1),
            None => [
                blocks(geometry.threads_per_block(), sms.into()).clamp(1, i32::MAX as u64) as u32,
                1,
                1,
            ],
        };
        Ok(Geometry { blocks, ..geometry })
    }

    /// The geometry with, by default, a thread for each of `items`.
    pub(crate) fn covering(
        &self,
        context: &Context,
        kernel: &Kernel,
        items: u64,
    ) -> Result<Geometry> {
        self.resolve(context, kernel, BLOCK, |threads, _| items.div_ceil(threads))
    }

    /// The geometry with, by default, enough threads to fill the whole GPU four times over. That
    /// holds in a partition too, so that a job is the same work under every way of sharing.
    pub(crate) fn filling(
        &self,
        setup: &Setup,
        context: &Context,
        kernel: &Kernel,
    ) -> Result<Geometry> {
        let gpu = context.facts()?;
        let (sms, per_sm) =
            (u64::from(setup.trial.whole_sms.unwrap_or(gpu.sms)), u64::from(gpu.threads_per_sm));
        self.resolve(context, kernel, BLOCK, |threads, _| 4 * sms * (per_sm / threads).clamp(1, 32))
    }
}
