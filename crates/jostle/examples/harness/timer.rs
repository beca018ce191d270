//! A manual timer leaves each launch's preparation out.

use jostle::bench::{Args, Benchmark, Geometry, Result, State};

fn wait(state: &mut State) -> Result<()> {
    let kernel = state.context()?.kernel(kernels::PLAIN, "wait_for")?;
    let [preparation, work] = [100_000u64, 10_000].map(|ns| Args::default().with(ns));
    let measured = state.measure_part(|timer| {
        timer.stream().launch(&kernel, &Geometry::ONE_THREAD, &preparation)?;
        timer.time(|stream| stream.launch(&kernel, &Geometry::ONE_THREAD, &work))
    });
    measured.map(drop)
}

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("timer", wait)
}
