//! Hardware counters from CUPTI, over one kernel or several. `--counters` adds them to any benchmark.

use jostle::bench::{Args, Axis, Benchmark, Buffer, Geometry, Location, Result, Settings, State};

const WORDS: u64 = 1 << 20;

fn copy(state: &mut State) -> Result<()> {
    let (context, kernels): (_, u32) = (state.context()?, state.int("kernels")?);
    let kernel = context.kernel(kernels::PLAIN, "move_4")?;
    let buffer = || Buffer::new(&context, Location::Device, 4 * WORDS as usize);
    let (from, to) = (buffer()?, buffer()?);
    let args = Args::default().with(from.address()).with(to.address()).with(WORDS);
    state
        .measure(|stream| {
            (0..kernels).try_for_each(|_| stream.launch(&kernel, &Geometry::new(512, 256), &args))
        })
        .map(drop)
}

pub(crate) fn benchmark() -> Benchmark {
    let settings = Settings { counters: true, ..Settings::default() };
    Benchmark::new("counters", copy).axis(Axis::int("kernels", [1, 3])).settings(settings)
}
