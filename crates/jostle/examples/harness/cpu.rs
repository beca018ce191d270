//! Work on the host, which needs no GPU.

use jostle::bench::{Axis, Benchmark, Result, State};

fn sum(state: &mut State) -> Result<()> {
    let items = Vec::from_iter(0..state.int::<u64>("items")?);
    state
        .elements(items.len() as u64)
        .measure_cpu(|| std::hint::black_box(&items).iter().sum::<u64>())
        .map(drop)
}

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("cpu", sum).axis(Axis::pow2("items", [10, 14])).cpu_only()
}
