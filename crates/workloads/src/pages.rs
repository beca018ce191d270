//! Watching a copy's pages arrive. The watcher polls each page's last byte.

use std::sync::atomic::Ordering;

use anyhow::Result;
use kernels::abi::Report;
use model::Nanos;
use model::rows::PageRow;
use testbench::time::now;
use testbench::{Buffer, Context, Location, Pinned, StopFlag, Stream};

use crate::gpu::{GpuWork, RingContent, Shape, StampedKernel};
use crate::recorder::Recorder;
use crate::setup::Setup;

pub const PAGE: usize = 4096;
/// A pause between two pages that is longer than this is a gap. An interrupt of the watcher is shorter.
const THRESHOLD: Nanos = Nanos::micros(100);

/// Room for the pages of several copies, since they arrive at over ten million a second.
fn slots(setup: &mut Setup, pages: usize) -> usize {
    setup.facts.threshold_ns = Some(THRESHOLD);
    let all = setup.timing.jobs.map_or(usize::MAX, |jobs| pages.saturating_mul(jobs as usize));
    all.min(1 << 21).max(pages)
}

pub(crate) fn watched_by_gpu(
    setup: &mut Setup,
    context: &Context,
    to: Buffer,
    from: Buffer,
) -> Result<Box<dyn GpuWork>> {
    context.require_asynchronous_launches()?;
    let (pages, shape) = (to.size().div_ceil(PAGE), Shape::default());
    let kernel = context.kernel(kernels::ARRIVALS, "watch_pages")?;
    // Few enough that all are resident at once.
    let geometry = shape.resolve(context, &kernel, 1, |_, sms| (8 * sms).min(pages as u64))?;
    let mut kernel = StampedKernel::new(setup, context, kernel, geometry, &shape)?;
    let slots = slots(setup, pages);
    let ring = kernel.ring(setup, slots, RingContent::Pages { per_job: pages as u64 })?;
    let watching = Pinned::new(context, 1)?;
    let kernel =
        kernel.with(to.address()).with(to.size() as u64).with(ring).with(watching.address());
    Ok(Box::new(GpuWatcher {
        watcher_stream: Stream::independent(context, 0)?,
        kernel,
        watching,
        stop: setup.stop.clone(),
        to,
        from,
    }))
}

struct GpuWatcher {
    watcher_stream: Stream,
    kernel: StampedKernel,
    watching: Pinned<u32>,
    stop: StopFlag,
    to: Buffer,
    from: Buffer,
}

impl GpuWork for GpuWatcher {
    fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        // Pages that came before the watcher ran would all get one late stamp.
        self.watching.word(0).store(0, Ordering::Release);
        self.kernel.enqueue(&self.watcher_stream)?;
        while self.watching.read(0) == 0 && !self.stop.is_raised() {}
        Ok(stream.copy(&self.to, &self.from)?)
    }

    /// Runs the copy and the watcher in turn: a first copy may load code, which waits for running kernels.
    fn enqueue_warm_up(&mut self, stream: &Stream) -> Result<()> {
        stream.copy(&self.to, &self.from)?;
        stream.synchronize()?;
        self.kernel.enqueue(&self.watcher_stream)?;
        Ok(self.watcher_stream.synchronize()?)
    }

    fn report(&self, job: u64) -> Result<Option<Report>> {
        self.watcher_stream.synchronize()?;
        Ok(Some(Report { stopped: self.kernel.report_of(job).stopped, ..Report::default() }))
    }

    fn reset(&mut self) -> Result<()> {
        self.kernel.reset()
    }
}

/// Clearing each page would make the watcher fall behind, so jobs take turns between two sources
/// that hold different bytes.
pub(crate) fn watched_by_cpu(
    setup: &mut Setup,
    context: &Context,
    to: Buffer,
    from: Buffer,
) -> Result<Box<dyn GpuWork>> {
    let slots = slots(setup, to.size().div_ceil(PAGE));
    let (recorder, reader) = Recorder::new(slots, PageRow::default(), |rows| &mut rows.pages);
    setup.readers.push(reader);
    let sources = [(from.read(0)?, from), (0, Buffer::new(context, Location::Device, to.size())?)];
    Ok(Box::new(CpuWatcher { recorder, stop: setup.stop.clone(), job: 0, to, sources }))
}

struct CpuWatcher {
    recorder: Recorder<PageRow>,
    stop: StopFlag,
    job: u64,
    to: Buffer,
    /// Each source with the byte that fills it. The next job's comes first.
    sources: [(u8, Buffer); 2],
}

impl GpuWork for CpuWatcher {
    fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        // A look at a page can take longer than a page takes to arrive. Pages come in order, so a
        // watcher that has fallen behind catches up by looking only at the last of a few.
        const LEAP: usize = 4;
        stream.copy(&self.to, &self.sources[0].1)?;
        let awaited = self.sources[0].0;
        self.sources.swap(0, 1);
        let size = self.to.size();
        let has_arrived = |page: usize| {
            self.to.host_byte(size.min((page + 1) * PAGE) - 1).load(Ordering::Acquire) == awaited
        };
        let (mut next, pages) = (0, size.div_ceil(PAGE));
        while next < pages && !self.stop.is_raised() {
            let leap = LEAP.min(pages - next);
            let arrived =
                if has_arrived(next + leap - 1) { leap } else { has_arrived(next).into() };
            let seen_by_cpu = (arrived > 0).then(now);
            for page in next..next + arrived {
                self.recorder.record(PageRow {
                    job: self.job,
                    page: page as u32,
                    seen_by_cpu,
                    seen_by_gpu: None,
                });
            }
            next += arrived;
        }
        self.job += 1;
        Ok(())
    }

    fn reset(&mut self) -> Result<()> {
        self.job = 0;
        Ok(())
    }
}
