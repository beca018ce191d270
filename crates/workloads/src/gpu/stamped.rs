//! The host's side of a built-in kernel: see `kernels/job.cuh`.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use kernels::abi::{self, Entry, FIRST_INTERVAL, LAST_INTERVAL, REPORT_SLOTS, Report, State};
use model::rows::{BlockRow, IntervalRow, Rows};
use model::{GpuTime, Nanos};
use testbench::{Args, Buffer, Context, DeviceRing, Geometry, Kernel, Location, Pinned, Stream};

use super::GpuWork;
use crate::recorder::Tap;
use crate::workload::Bench;

/// How long a kernel outlives its task's horizon if the host never stops it.
const GRACE: Nanos = Nanos::secs(2);
const REHEARSAL: Nanos = Nanos::micros(20);
const INTERVAL_SLOTS: usize = 1 << 15;

/// A kernel whose first parameter is a `Job`.
pub(crate) struct Stamped {
    kernel: Kernel,
    geometry: Geometry,
    pub(crate) args: Args,
    job: abi::Job,
    state: Buffer,
    reports: Pinned<Report>,
    rings: Vec<SharedRing>,
}

impl Stamped {
    /// The caller appends the kernel's other arguments to `args`. A kernel that logs its gaps
    /// must have its threshold noted in `bench` first.
    pub(crate) fn new(
        bench: &mut Bench,
        context: &Context,
        kernel: Kernel,
        geometry: Geometry,
        record_blocks: bool,
    ) -> Result<Self> {
        kernel.fit(&geometry)?;
        bench.facts.sms = Some(context.facts()?.sms);
        (bench.facts.blocks, bench.facts.threads) = (Some(geometry.blocks), Some(geometry.threads));

        let mut rings = Vec::new();
        let mut ring = |slots: usize, holds: Holds| -> Result<abi::Ring> {
            let ring = DeviceRing::new(context, slots)?;
            let (for_kernel, shared) = (ring.for_kernel(), SharedRing(Arc::new(Mutex::new(ring))));
            rings.push(shared.clone());
            bench.taps.push(Box::new(DeviceTap { ring: shared, holds }));
            Ok(for_kernel)
        };
        let per_job = geometry.block_count();
        // Short blocks end at many millions a second, and every job in flight must fit.
        let block_slots = (per_job as usize * 2 * REPORT_SLOTS).clamp(1 << 19, 1 << 24);
        let intervals =
            bench.facts.threshold_ns.map(|_| ring(INTERVAL_SLOTS, Holds::Intervals)).transpose()?;
        let blocks =
            record_blocks.then(|| ring(block_slots, Holds::Blocks { per_job })).transpose()?;

        let state = Buffer::new(context, Location::Device, size_of::<State>())?;
        let reports = Pinned::new(context, REPORT_SLOTS)?;
        let job = abi::Job {
            stop: bench.stop.address(),
            state: state.address(),
            reports: reports.address(),
            intervals: intervals.unwrap_or_default(),
            blocks: blocks.unwrap_or_default(),
            limit: bench.spec.horizon.map_or(u64::MAX, |horizon| (horizon + GRACE).unsigned()),
        };
        Ok(Self { kernel, geometry, args: Args::default().with(job), job, state, reports, rings })
    }

    /// Appends an argument.
    pub(crate) fn with(mut self, value: impl bytemuck::Pod) -> Self {
        self.args = self.args.with(value);
        self
    }

    pub(crate) fn report_of(&self, job: u64) -> Report {
        self.reports.read(job as usize % REPORT_SLOTS)
    }
}

impl GpuWork for Stamped {
    fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        Ok(stream.launch(&self.kernel, &self.geometry, &self.args)?)
    }

    fn rehearse(&mut self, stream: &Stream) -> Result<()> {
        self.args.set(0, abi::Job { limit: REHEARSAL.unsigned(), ..self.job });
        let launched = self.enqueue(stream);
        self.args.set(0, self.job);
        launched
    }

    fn report(&self, job: u64) -> Result<Option<Report>> {
        Ok(Some(self.report_of(job)))
    }

    fn reset(&mut self) -> Result<()> {
        self.rings.iter().try_for_each(|ring| ring.lock().clear())?;
        Ok(self.state.fill(0)?)
    }
}

/// The task's thread clears the ring during set-up, and never locks it while it runs.
#[derive(Clone)]
struct SharedRing(Arc<Mutex<DeviceRing>>);

impl SharedRing {
    fn lock(&self) -> MutexGuard<'_, DeviceRing> {
        self.0.lock().expect("nothing panics while it holds a ring")
    }
}

#[derive(Clone, Copy)]
enum Holds {
    Intervals,
    Blocks { per_job: u64 },
}

struct DeviceTap {
    ring: SharedRing,
    holds: Holds,
}

impl Tap for DeviceTap {
    fn drain(&mut self, rows: &mut Rows) {
        self.ring.lock().drain(|Entry { sequence, start, end, tag, .. }| {
            let (start, end) = (GpuTime(start), GpuTime(end));
            match self.holds {
                Holds::Intervals => {
                    let (first, last) = (tag & FIRST_INTERVAL != 0, tag & LAST_INTERVAL != 0);
                    rows.intervals.push(IntervalRow { index: sequence, start, end, first, last });
                }
                Holds::Blocks { per_job } => {
                    let (job, block) = (sequence / per_job, (sequence % per_job) as u32);
                    rows.blocks.push(BlockRow { job, block, sm: tag, start, end });
                }
            }
        });
    }

    fn dropped(&self) -> u64 {
        self.ring.lock().dropped()
    }
}
