//! Leaving a configuration out, with the reason. An illegal geometry is left out likewise.

use jostle::bench::{Args, Axis, Benchmark, Geometry, Result, State};

fn wait(state: &mut State) -> Result<()> {
    let threads: u32 = state.int("threads")?;
    if !threads.is_multiple_of(32) {
        return state.skip("a block must be whole warps");
    }
    let (kernel, geometry) =
        (state.context()?.kernel(kernels::PLAIN, "wait_for")?, Geometry::new(1, threads));
    kernel.fit(&geometry)?;
    let args = Args::default().with(0u64);
    state.measure(|stream| stream.launch(&kernel, &geometry, &args)).map(drop)
}

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("skip", wait).axis(Axis::int("threads", [100, 1024, 8192]))
}
