//! Integer, power-of-two, float and text axes, crossed. Try `-a 'threads[pow2]=[0:10]'`.

use jostle::bench::{Args, Axis, Benchmark, Geometry, Result, State};

fn wait(state: &mut State) -> Result<()> {
    // One's own kernel comes from `kernel_from_file`.
    let kernel = state.context()?.kernel(kernels::PLAIN, "wait_for")?;
    let geometry = Geometry::new(state.int("blocks")?, state.int("threads")?);
    let unit = match state.text("unit")? {
        "us" => 1e3,
        "ms" => 1e6,
        other => anyhow::bail!("there is no unit {other}"),
    };
    let args = Args::default().with((state.float("length")? * unit) as u64);
    state.measure(|stream| stream.launch(&kernel, &geometry, &args)).map(drop)
}

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("axes", wait)
        .axis(Axis::int("blocks", [1, 100]))
        .axis(Axis::pow2("threads", [0, 8]))
        .axis(Axis::float("length", [2.5, 10.0]))
        .axis(Axis::text("unit", ["us"]))
}
