//! A column of one's own, worked out from the measurement and the device.

use jostle::bench::{Args, Benchmark, Geometry, Result, State};

fn wait(state: &mut State) -> Result<()> {
    let (kernel, args) =
        (state.context()?.kernel(kernels::PLAIN, "wait_for")?, Args::default().with(10_000u64));
    let measured = state.measure(|stream| stream.launch(&kernel, &Geometry::ONE_THREAD, &args))?;
    let clock = f64::from(state.gpu()?.limits.default_clock_mhz) * 1e6;
    state.summary("nominal cycles", measured.time_ns.p50.as_secs() * clock)
}

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("summaries", wait)
}
