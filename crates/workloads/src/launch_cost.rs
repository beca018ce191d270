//! The time from a launch call until the host sees the kernel run.

use anyhow::{Result, ensure};
use model::Nanos;
use testbench::time::now;
use testbench::{Args, Context, Geometry, Kernel, Pinned, Stream};

/// A working GPU never makes a kernel wait this long for its turn.
const TIMEOUT: Nanos = Nanos::secs(10);

pub struct LaunchProbe {
    stream: Stream,
    kernel: Kernel,
    args: Args,
    flag: Pinned<u64>,
    launches: u64,
}

impl LaunchProbe {
    /// Loads the kernel, and does not run it.
    pub fn new(context: &Context) -> Result<Self> {
        let (kernel, flag) = (context.kernel(kernels::CLOCK, "signal")?, Pinned::new(context, 1)?);
        let args = Args::default().with(flag.address()).with(0u64);
        Ok(Self { stream: Stream::new(context, 0)?, kernel, args, flag, launches: 0 })
    }

    /// Launches on an idle stream, and polls for the kernel's write to host memory.
    pub fn sample(&mut self) -> Result<Nanos> {
        self.launches += 1;
        self.args.set(1, self.launches);
        let called = now();
        self.stream.launch(&self.kernel, &Geometry::ONE_THREAD, &self.args)?;
        while (0..100_000).all(|_| self.flag.read(0) != self.launches) {
            ensure!(now() - called < TIMEOUT, "a kernel had not run {TIMEOUT} after its launch");
        }
        let took = now() - called;
        self.stream.synchronize()?;
        Ok(took)
    }
}
