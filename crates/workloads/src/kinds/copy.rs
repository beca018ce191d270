//! `copy`: work for the copy engines.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use settings::{Bytes, Keys, Positive, Within, choice, units};
use testbench::{Buffer, Context, CopyBatch, Location, Stream};

use super::{Params, Site};
use crate::gpu::{self, GpuWork};
use crate::workload::{Bench, Workload};

/// A batch that would need more than this on each side goes round its buffers again.
const BATCH_MEMORY: usize = 256 << 20;

choice! {
    /// Seen from the task's GPU.
    pub enum Direction { To = "to", From = "from", Peer = "peer", Local = "local" }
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
}

impl Params for Copies {
    fn keys() -> Vec<&'static str> {
        vec!["size", "direction", "pinned", "batch"]
    }

    fn read(keys: &mut Keys, site: &Site) -> settings::Result<Self> {
        if !site.on_gpu {
            return Err(keys.error("kind", "`copy` needs a GPU, and this task's device is the CPU"));
        }
        let Positive(Bytes(size)) = keys.require("size")?;
        let direction = keys.get("direction")?.unwrap_or(Direction::To);
        let no_host = matches!(direction, Direction::Peer | Direction::Local)
            .then_some("this copy uses no host memory");
        let pinned = keys.get_unless("pinned", no_host)?.unwrap_or(true);
        let batch = keys.get("batch")?.map_or(1, |Within::<1, 65_536>(batch)| batch);
        Ok(Self { size, direction, pinned, batch })
    }

    fn on_gpu(&self, bench: &mut Bench, context: &Context) -> Result<Box<dyn Workload>> {
        if self.batch > 1 {
            context.device().batched_copies()?;
            anyhow::ensure!(
                !bench.spec.gpu.null_stream,
                "the driver takes no `batch` on the null stream"
            );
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
        let own = Buffer::new(context, Location::Device, span)?;
        let (to, from) = if self.direction == Direction::To { (own, other) } else { (other, own) };
        from.fill(0xA5)?;

        let offsets: Vec<_> = (0..self.batch as usize).map(|copy| copy % places * stride).collect();
        let batch = (self.batch > 1).then(|| CopyBatch::new(&to, &from, size, &offsets));
        bench.facts.bytes_per_job = Some(self.size * self.batch);
        gpu::workload(bench, context, GpuCopy { batch, to, from })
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
    batch: Option<CopyBatch>,
    to: Buffer,
    from: Buffer,
}

impl GpuWork for GpuCopy {
    fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        match &mut self.batch {
            Some(batch) => Ok(stream.copy_batch(batch)?),
            None => Ok(stream.copy(&self.to, &self.from)?),
        }
    }
}
