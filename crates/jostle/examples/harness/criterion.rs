//! A stopping rule of one's own.

use std::rc::Rc;

use jostle::bench::criteria::{Criterion, Progress};
use jostle::bench::{Args, Benchmark, Geometry, Result, Settings, State};

/// Stop once the last so many samples have brought no new worst case.
#[derive(Debug)]
struct NoNewWorst(usize);

impl Criterion for NoNewWorst {
    fn is_met(&self, progress: &Progress) -> bool {
        let (earlier, latest) =
            progress.times.split_at(progress.times.len().saturating_sub(self.0));
        latest.iter().max() <= earlier.iter().max()
    }
}

fn wait(state: &mut State) -> Result<()> {
    let (kernel, args) =
        (state.context()?.kernel(kernels::PLAIN, "wait_for")?, Args::default().with(10_000u64));
    state.measure(|stream| stream.launch(&kernel, &Geometry::ONE_THREAD, &args)).map(drop)
}

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("criterion", wait)
        .settings(Settings { criterion: Rc::new(NoNewWorst(50)), ..Settings::default() })
}
