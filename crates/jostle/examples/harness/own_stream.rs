//! Measuring on one's own stream, here of the highest priority.

use std::sync::Arc;

use jostle::bench::{Args, Benchmark, Geometry, Result, State, Stream};

fn wait(state: &mut State) -> Result<()> {
    let (context, [_, highest]) = (state.context()?, state.gpu()?.facts.stream_priorities);
    let (kernel, args) =
        (context.kernel(kernels::PLAIN, "wait_for")?, Args::default().with(10_000u64));
    let own = Arc::new(Stream::new(&context, highest)?);
    state
        .use_stream(own.clone())
        .measure(|_| own.launch(&kernel, &Geometry::ONE_THREAD, &args))
        .map(drop)
}

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("own-stream", wait)
}
