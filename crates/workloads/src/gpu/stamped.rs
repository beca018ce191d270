//! The host's side of a built-in kernel: see `kernels/job.cuh`.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use kernels::abi::{self, Entry, FIRST_INTERVAL, LAST_INTERVAL, REPORT_SLOTS, Report, State};
use model::rows::{BlockRow, IntervalRow, PageRow, Rows};
use model::{GpuTime, Nanos};
use testbench::{Args, Buffer, Context, DeviceRing, Geometry, Kernel, Location, Pinned, Stream};

use super::{GpuWork, Shape, fit};
use crate::recorder::RowReader;
use crate::setup::Setup;

/// How long a kernel outlives its task's horizon if the host never stops it.
const GRACE: Nanos = Nanos::secs(2);
/// How long a block may run in the warm-up. A block whose result is checked gets time to finish.
const WARM_UP_LIMIT: Nanos = Nanos::micros(20);
const CHECKED_WARM_UP_LIMIT: Nanos = Nanos::millis(100);
const INTERVAL_SLOTS: usize = 1 << 15;

/// Checks a kernel's result, given its report and its buffers.
type Check = Box<dyn FnOnce(Report, &[Buffer]) -> Result<()>>;

/// The places at which a result of `count` items is checked: both ends, and a scattering between.
pub(crate) fn spot_checks(count: usize) -> impl Iterator<Item = usize> {
    (0..64usize).map(move |spot| spot.wrapping_mul(0x9E37_79B9) % count).chain([count - 1])
}

/// A kernel whose first parameter is a `Job`. Its second is its iterations, if it has any.
pub(crate) struct StampedKernel {
    context: Context,
    kernel: Kernel,
    geometry: Geometry,
    args: Args,
    job: abi::Job,
    state: Buffer,
    reports: Pinned<Report>,
    rings: Vec<SharedRing>,
    buffers: Vec<Buffer>,
    check: Option<Check>,
}

impl StampedKernel {
    /// The caller appends the kernel's other arguments.
    pub(crate) fn new(
        setup: &mut Setup,
        context: &Context,
        kernel: Kernel,
        geometry: Geometry,
        shape: &Shape,
    ) -> Result<Self> {
        fit(setup, context, &kernel, &geometry)?;
        let state = Buffer::new(context, Location::Device, size_of::<State>())?;
        let reports = Pinned::new(context, REPORT_SLOTS)?;
        let job = abi::Job {
            stop: setup.stop.address(),
            state: state.address(),
            reports: reports.address(),
            intervals: abi::Ring::default(),
            blocks: abi::Ring::default(),
            limit: setup.trial.horizon.map_or(u64::MAX, |horizon| (horizon + GRACE).unsigned()),
        };
        let (args, rings, buffers) = (Args::default().with(job), Vec::new(), Vec::new());
        let mut stamped = Self {
            context: context.clone(),
            kernel,
            geometry,
            args,
            job,
            state,
            reports,
            rings,
            buffers,
            check: None,
        };
        if shape.record_blocks {
            // Short blocks end at many millions a second, and every job in flight must fit.
            let (per_job, step) = (geometry.block_count(), setup.step.unwrap_or(0));
            let slots = (per_job as usize * 2 * REPORT_SLOTS).clamp(1 << 19, 1 << 24);
            stamped.job.blocks =
                stamped.ring(setup, slots, RingContent::Blocks { per_job, step })?;
        }
        Ok(stamped)
    }

    /// Records the gaps that the kernel logs. Those of a sequence's steps would not make one series.
    pub(crate) fn logging_gaps(mut self, setup: &mut Setup, threshold: Nanos) -> Result<Self> {
        if setup.step.is_none() {
            setup.facts.threshold_ns = Some(threshold);
            self.job.intervals = self.ring(setup, INTERVAL_SLOTS, RingContent::Intervals)?;
        }
        Ok(self)
    }

    /// A ring for the kernel to write, whose entries become rows.
    pub(crate) fn ring(
        &mut self,
        setup: &mut Setup,
        slots: usize,
        content: RingContent,
    ) -> Result<abi::Ring> {
        let ring = SharedRing(Arc::new(Mutex::new(DeviceRing::new(&self.context, slots)?)));
        self.rings.push(ring.clone());
        setup.readers.push(Box::new(DeviceReader { ring: ring.clone(), content }));
        Ok(ring.lock().for_kernel())
    }

    /// Appends an argument.
    pub(crate) fn with(mut self, value: impl bytemuck::Pod) -> Self {
        self.args = self.args.with(value);
        self
    }

    /// Keeps the buffers that the kernel uses.
    pub(crate) fn with_buffers(self, buffers: Vec<Buffer>) -> Self {
        Self { buffers, ..self }
    }

    /// Keeps the buffers that the kernel uses, and checks what its warm-up left in them.
    pub(crate) fn with_checked_buffers(
        self,
        buffers: Vec<Buffer>,
        check: impl FnOnce(Report, &[Buffer]) -> Result<()> + 'static,
    ) -> Self {
        Self { buffers, check: Some(Box::new(check)), ..self }
    }

    fn launch(&mut self, stream: &Stream, job: abi::Job) -> Result<()> {
        self.args.set(0, job);
        Ok(stream.launch(&self.kernel, &self.geometry, &self.args)?)
    }

    pub(crate) fn report_of(&self, job: u64) -> Report {
        self.reports.read(job as usize % REPORT_SLOTS)
    }
}

impl GpuWork for StampedKernel {
    fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        self.launch(stream, self.job)
    }

    fn enqueue_warm_up(&mut self, stream: &Stream) -> Result<()> {
        self.launch(
            stream,
            abi::Job {
                limit: if self.check.is_some() { CHECKED_WARM_UP_LIMIT } else { WARM_UP_LIMIT }
                    .unsigned(),
                ..self.job
            },
        )
    }

    fn report(&self, job: u64) -> Result<Option<Report>> {
        Ok(Some(self.report_of(job)))
    }

    fn verify(&mut self) -> Result<bool> {
        let report = self.report_of(0);
        let check = self.check.take().filter(|_| report.stopped == 0);
        Ok(check.map(|check| check(report, &self.buffers)).transpose()?.is_some())
    }

    fn reshape(&mut self, geometry: &Geometry) -> Result<()> {
        self.kernel.fit(geometry)?;
        self.geometry = *geometry;
        Ok(())
    }

    fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    fn set_iterations(&mut self, iterations: u64) {
        self.args.set(1, iterations);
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

/// The kind of row that a ring's entries become.
#[derive(Clone, Copy)]
pub(crate) enum RingContent {
    Intervals,
    Blocks { per_job: u64, step: u32 },
    Pages { per_job: u64 },
}

struct DeviceReader {
    ring: SharedRing,
    content: RingContent,
}

fn interval(Entry { sequence, start, end, tag, .. }: Entry) -> IntervalRow {
    let (first, last) = (tag & FIRST_INTERVAL != 0, tag & LAST_INTERVAL != 0);
    IntervalRow { index: sequence, start: GpuTime(start), end: GpuTime(end), first, last }
}

impl RowReader for DeviceReader {
    fn drain(&mut self, rows: &mut Rows) {
        self.ring.lock().drain(|entry @ Entry { sequence, start, end, tag, .. }| {
            let (start, end) = (GpuTime(start), GpuTime(end));
            match self.content {
                RingContent::Intervals => rows.intervals.push(interval(entry)),
                RingContent::Pages { per_job } => {
                    let (job, page) = (sequence / per_job, (sequence % per_job) as u32);
                    rows.pages.push(PageRow {
                        job,
                        page,
                        seen_by_cpu: None,
                        seen_by_gpu: Some(start),
                    });
                }
                RingContent::Blocks { per_job, step } => {
                    let (job, block) = (sequence / per_job, (sequence % per_job) as u32);
                    rows.blocks.push(BlockRow { job, step, block, sm: tag, start, end });
                }
            }
        });
    }

    fn dropped(&self) -> u64 {
        self.ring.lock().dropped()
    }

    fn open_interval(&self) -> Option<IntervalRow> {
        self.ring.lock().open_entry().map(interval)
    }
}
