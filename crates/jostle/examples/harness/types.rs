//! A type axis. Try `-a Item=u8`.

use jostle::bench::{Args, Benchmark, Buffer, Geometry, Location, Result, State, generic};

const BYTES: usize = 1 << 20;

fn copy<Item>(state: &mut State) -> Result<()> {
    let (context, count) = (state.context()?, (BYTES / size_of::<Item>()) as u64);
    let kernel = context.kernel(kernels::PLAIN, &format!("move_{}", size_of::<Item>()))?;
    let buffer = || Buffer::new(&context, Location::Device, BYTES);
    let (from, to) = (buffer()?, buffer()?);
    let args = Args::default().with(from.address()).with(to.address()).with(count);
    state
        .elements(count)
        .measure(|stream| stream.launch(&kernel, &Geometry::new(128, 256), &args))
        .map(drop)
}

pub(crate) fn benchmark() -> Benchmark {
    generic!("types", copy, Item in [u8, f32, f64])
}
