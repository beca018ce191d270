//! Elements and bytes give rates, and the share of the peak bandwidth.

use jostle::bench::{Benchmark, Buffer, Location, Result, State};

const BYTES: u64 = 16 << 20;

fn copy(state: &mut State) -> Result<()> {
    let context = state.context()?;
    let buffer = || Buffer::new(&context, Location::Device, BYTES as usize);
    let (from, to) = (buffer()?, buffer()?);
    state.elements(BYTES / 4).reads(BYTES).writes(BYTES).buffer(2 * BYTES);
    state.measure(|stream| stream.copy(&to, &from)).map(drop)
}

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("throughput", copy)
}
