//! `copy`: work for the copy engines.

use anyhow::{Result, ensure};
use model::run::Recording;
use serde::{Deserialize, Serialize};
use settings::{Bytes, Key, Keys, Positive, Within, choice, units};
use testbench::{Buffer, Context, CopyBatch, Location, Stream};

use super::params::{Params, ReadInputs};
use crate::gpu::GpuWork;
use crate::pages;
use crate::setup::Setup;

/// A batch that would need more than this on each side goes round its buffers again.
const BATCH_MEMORY: usize = 256 << 20;
/// The source is filled with this. It is not zero, so that its arrival shows.
const FILL_BYTE: u8 = 0xA5;

choice! {
    /// Where a copy goes, as seen from the task's GPU.
    pub enum Direction { To = "to", From = "from", Peer = "peer", Local = "local" }
}

choice! {
    /// Who watches the pages arrive: the side that they arrive on.
    pub enum Watcher { Gpu = "gpu", Cpu = "cpu" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Copies {
    /// Bytes in one copy.
    pub size: u64,
    pub direction: Direction,
    /// Whether the host's side is page-locked.
    pub pinned: bool,
    /// Copies in one job.
    pub batch: u64,
    pub watch: Option<Watcher>,
}

settings::keys! {
    KEYS:
    SIZE: Positive<Bytes> = "size", "Of one copy";
    DIRECTION: Direction = "direction", "As seen from the GPU";
    PINNED: bool = "pinned", "The host's side is page-locked";
    BATCH: Within<1, 65_536> = "batch", "Copies in one job";
    WATCH: Watcher = "watch", "Who records each page's arrival";
}

impl Params for Copies {
    fn keys() -> Vec<Key> {
        KEYS.into()
    }

    fn read(keys: &mut Keys, _inputs: &ReadInputs) -> settings::Result<Self> {
        let Positive(Bytes(size)) = keys.require(SIZE)?;
        let direction = keys.get(DIRECTION)?.unwrap_or(Direction::To);
        let no_host = matches!(direction, Direction::Peer | Direction::Local)
            .then_some("this copy uses no host memory");
        let pinned = keys.get_unless(PINNED, no_host)?.unwrap_or(true);
        let batch = keys.get(BATCH)?.map_or(1, |Within(batch)| batch);
        let watch = keys.get(WATCH)?;
        let conflict = match (watch, direction) {
            (None, _) => None,
            _ if batch > 1 || !pinned => {
                Some("`watch` follows one copy at a time, of pinned or device memory")
            }
            (Some(Watcher::Gpu), Direction::To | Direction::Local)
            | (Some(Watcher::Cpu), Direction::From) => None,
            (Some(Watcher::Gpu), _) => {
                Some("the GPU can watch only a copy into its own memory: `to` or `local`")
            }
            (Some(Watcher::Cpu), _) => Some("the CPU can watch only a copy `from` the GPU"),
        };
        conflict.map_or(Ok(Self { size, direction, pinned, batch, watch }), |cause| {
            Err(keys.conflict(WATCH, cause))
        })
    }

    fn gpu_work(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn GpuWork>> {
        if self.batch > 1 {
            context.device().batched_copies()?;
        }
        // A gap between the copies of a batch keeps the driver from merging them into one.
        let (size, stride) = (self.size as usize, 2 * self.size as usize);
        let places = (BATCH_MEMORY / stride).clamp(1, self.batch as usize);
        let span = (places - 1) * stride + size;

        let other = match self.direction {
            Direction::To | Direction::From => Buffer::new(
                context,
                if self.pinned { Location::Pinned } else { Location::Pageable },
                span,
            )?,
            Direction::Local => Buffer::new(context, Location::Device, span)?,
            Direction::Peer => {
                let peer = Context::new(context.device().peer()?)?;
                context.reach(&peer)?;
                Buffer::new(&peer, Location::Device, span)?
            }
        };
        setup.facts.numa_node = other.numa_node();
        if self.direction == Direction::Local {
            // The driver may copy within a device with a kernel.
            setup.facts.sms = Some(context.sms()?);
        }
        let own = Buffer::new(context, Location::Device, span)?;
        let (to, mut from) =
            if self.direction == Direction::To { (own, other) } else { (other, own) };
        from.fill(FILL_BYTE)?;

        // The driver promises nothing for two copies to one place in one call.
        let offsets: Vec<_> = (0..self.batch as usize).map(|copy| copy % places * stride).collect();
        let calls = offsets.chunks(places).filter(|_| self.batch > 1);
        let batch = calls.map(|offsets| CopyBatch::new(&to, &from, size, offsets)).collect();
        setup.facts.bytes_per_job = Some(self.size * self.batch);
        match self.watch {
            None => Ok(Box::new(GpuCopy { batch, to, from, context: context.clone() })),
            Some(Watcher::Gpu) => pages::watched_by_gpu(setup, context, to, from),
            Some(Watcher::Cpu) => pages::watched_by_cpu(setup, context, to, from),
        }
    }

    fn host_part(&self) -> Option<&'static str> {
        let staged = (!self.pinned).then_some("a copy of pageable memory");
        self.watch.map(|_| "a watched copy").or(staged)
    }

    fn uncapturable(&self) -> Option<&'static str> {
        self.host_part().or((self.batch > 1).then_some("a batch of copies"))
    }

    fn why_not_on_null_stream(&self) -> Option<&'static str> {
        (self.batch > 1).then_some("a batch of copies cannot use the null stream")
    }

    fn why_not_a_step(&self) -> Option<&'static str> {
        self.watch.map(|_| "a step cannot be watched")
    }

    /// The driver may use a kernel for a copy within a device.
    fn may_launch_kernels(&self) -> bool {
        self.watch == Some(Watcher::Gpu) || self.direction == Direction::Local
    }

    fn recording(&self) -> Recording {
        Recording::Copies
    }

    fn describe(&self) -> String {
        let times = if self.batch > 1 { format!("{} x ", self.batch) } else { String::new() };
        let way = match self.direction {
            Direction::To => "to the GPU",
            Direction::From => "from the GPU",
            Direction::Peer => "to the next GPU",
            Direction::Local => "within the GPU",
        };
        format!("copy {times}{} {way}", units::show_size(self.size))
    }
}

struct GpuCopy {
    /// A batch's driver calls. A plain copy has none.
    batch: Vec<CopyBatch>,
    to: Buffer,
    from: Buffer,
    context: Context,
}

impl GpuWork for GpuCopy {
    fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        match self.batch.as_mut_slice() {
            [] => Ok(stream.copy(&self.to, &self.from)?),
            calls => Ok(calls.iter_mut().try_for_each(|call| stream.copy_batch(call))?),
        }
    }

    fn verify(&mut self) -> Result<bool> {
        for offset in [0, self.to.size() - 1] {
            ensure!(
                self.to.read::<u8>(offset)? == FILL_BYTE,
                "byte {offset} of the copy did not arrive"
            );
        }
        // Reading a peer's memory has made the peer's context this thread's.
        self.context.bind()?;
        Ok(true)
    }
}
