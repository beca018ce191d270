//! Searching for a launch geometry.

use jostle::bench::tune::{Space, Tunable};
use jostle::bench::{
    Args, Benchmark, Buffer, Geometry, Kernel, Location, Result, State, Timer, Work,
};

const WORDS: u32 = 1 << 16;

struct Copy {
    kernel: Kernel,
    geometry: Geometry,
    args: Args,
    to: Buffer,
}

impl Work for Copy {
    fn launch(&mut self, timer: &mut Timer) -> Result<()> {
        timer.time(|stream| stream.launch(&self.kernel, &self.geometry, &self.args))
    }
}

impl Tunable for Copy {
    fn reshape(&mut self, geometry: &Geometry) -> Result<()> {
        self.geometry = *geometry;
        Ok(self.kernel.fit(geometry)?)
    }

    fn buffers(&self) -> Vec<&Buffer> {
        vec![&self.to]
    }
}

fn search(state: &mut State) -> Result<()> {
    let context = state.context()?;
    let from = Buffer::holding(&context, &Vec::from_iter(0..WORDS))?;
    let to = Buffer::new(&context, Location::Device, from.size())?;
    let args = Args::default().with(from.address()).with(to.address()).with(u64::from(WORDS));
    let kernel = context.kernel(kernels::PLAIN, "move_4")?;
    state.tune(&mut Copy { kernel, geometry: Geometry::ONE_THREAD, args, to }, &Space::default())
}

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("tune", search)
}
