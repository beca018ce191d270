//! Work that waits for the GPU must say so. Try `-a declared=no` to see why.

use jostle::bench::{Args, Axis, Benchmark, Geometry, Result, State};

fn wait(state: &mut State) -> Result<()> {
    let (kernel, args) =
        (state.context()?.kernel(kernels::PLAIN, "wait_for")?, Args::default().with(10_000u64));
    if state.text("declared")? == "yes" {
        state.synchronises();
    }
    let measured = state.measure(|stream| {
        stream.launch(&kernel, &Geometry::ONE_THREAD, &args)?;
        stream.synchronize()
    });
    measured.map(drop)
}

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("synchronises", wait).axis(Axis::text("declared", ["yes"]))
}
