//! Measuring a GPU's clock against the host's.

use model::clock::{Anchor, Exchange};
use model::{GpuTime, Nanos};

use crate::time::now;
use crate::{Args, Context, Error, Geometry, Kernel, Pinned, Result, Stream};

const ROUNDS: usize = 512;
/// A burst that is slowed this much makes do with fewer rounds.
const LONGEST_BURST: Nanos = Nanos::millis(20);
/// Far longer than a burst takes, even in turns with dozens of other contexts.
const TIMEOUT: Nanos = Nanos::secs(2);
/// Words from one round's slot to the next. Cache lines lie at different distances from the bus,
/// so a line for each round finds the shortest trips.
const STRIDE: usize = 16;

/// Exchanges stamps with a GPU. It runs a kernel, so it is for use before and after a measurement.
pub struct ClockLink {
    stream: Stream,
    context: Context,
    kernel: Kernel,
    pings: Pinned<u64>,
    answers: Pinned<u64>,
    step: Nanos,
}

impl ClockLink {
    pub fn new(context: &Context) -> Result<Self> {
        context.require_asynchronous_launches()?;
        Ok(Self {
            step: context.facts()?.timer_step_ns,
            kernel: context.kernel(kernels::CLOCK, "exchange")?,
            pings: Pinned::new(context, ROUNDS * STRIDE)?,
            answers: Pinned::new(context, ROUNDS * STRIDE)?,
            // A stream of its own would take one of the context's few hardware channels.
            stream: Stream::null(context)?,
            context: context.clone(),
        })
    }

    /// Ties the two clocks together at this moment. Takes a few milliseconds on an idle GPU.
    pub fn anchor(&self) -> Result<Anchor> {
        self.context.bind()?;
        for slots in [&self.pings, &self.answers] {
            (0..ROUNDS).for_each(|round| slots.store(round * STRIDE, 0));
        }
        let slots = Args::default().with(self.pings.address()).with(self.answers.address());
        let args = slots.with(ROUNDS as u64).with(STRIDE as u64).with(TIMEOUT.unsigned());
        self.stream.launch(&self.kernel, &Geometry::ONE_THREAD, &args)?;
        let exchanges = self.burst();
        (0..ROUNDS).for_each(|round| self.pings.store(round * STRIDE, 1));
        let exchanges = exchanges?;
        self.stream.synchronize()?;
        Anchor::bracket(&exchanges, self.step).ok_or_else(|| {
            Error::Unavailable("the GPU's clock jumped while it was being read".into())
        })
    }

    /// Runs a lone kernel for a few time slices, and returns the longest that it was kept waiting.
    pub fn longest_gap(&self) -> Result<Nanos> {
        const SPAN: Nanos = Nanos::millis(10);
        let kernel = self.context.kernel(kernels::CLOCK, "longest_gap")?;
        let args = Args::default().with(self.answers.address()).with(SPAN.unsigned());
        self.stream.launch(&kernel, &Geometry::ONE_THREAD, &args)?;
        self.stream.synchronize()?;
        Ok(Nanos(self.answers.read(0) as i64))
    }

    fn burst(&self) -> Result<Vec<Exchange>> {
        let mut exchanges: Vec<Exchange> = Vec::with_capacity(ROUNDS);
        while exchanges.len() < ROUNDS
            && exchanges.first().is_none_or(|first| now() - first.after < LONGEST_BURST)
        {
            exchanges.push(self.exchange(exchanges.len())?);
        }
        Ok(exchanges)
    }

    fn exchange(&self, round: usize) -> Result<Exchange> {
        let slot = round * STRIDE;
        // Brings the line to this core before it is timed.
        self.pings.store(slot, 0);
        // The kernel polls at a steady beat. Uneven pauses let some ping land just before a poll.
        let pause = now() + Nanos(round as i64 * 617 % 1500);
        while now() < pause {}

        let before = now();
        self.pings.store(slot, 1);
        loop {
            for _ in 0..100_000 {
                if let stamp @ 1.. = self.answers.read(slot) {
                    return Ok(Exchange { before, stamp: GpuTime(stamp), after: now() });
                }
            }
            if now() - before > TIMEOUT {
                return Err(Error::Unavailable(format!(
                    "the GPU did not answer a clock exchange within {TIMEOUT}"
                )));
            }
        }
    }
}
