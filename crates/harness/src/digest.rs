//! Hashing device memory where it lies.

use anyhow::Result;
use testbench::{Args, Buffer, Context, Geometry, Kernel, Location, Stream};

const THREADS: usize = 512;

pub(crate) struct Digest {
    kernel: Kernel,
    geometry: Geometry,
    parts: Buffer,
}

impl Digest {
    pub(crate) fn new(context: &Context) -> Result<Self> {
        Ok(Self {
            kernel: context.kernel(kernels::HARNESS, "digest")?,
            geometry: Geometry::new(4 * context.sms()?, THREADS as u32),
            parts: Buffer::new(context, Location::Device, size_of::<[u64; THREADS]>())?,
        })
    }

    /// Waits for the stream, and reads every byte of `buffer`.
    pub(crate) fn of(&self, buffer: &Buffer, stream: &Stream) -> Result<u64> {
        let args = Args::default().with(buffer.address()).with(buffer.size() as u64);
        stream.fill(&self.parts, 0)?;
        stream.launch(&self.kernel, &self.geometry, &args.with(self.parts.address()))?;
        stream.synchronize()?;
        Ok(self.parts.read::<[u64; THREADS]>(0)?.into_iter().fold(0, u64::wrapping_add))
    }
}
