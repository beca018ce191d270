//! Streams, the work that goes into them, and events.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use model::Nanos;

use crate::context::Origin;
use crate::memory::Allocation;
use crate::sys::{self, CUevent_flags, CUresult, CUstream_flags, Handle};
use crate::{Args, Buffer, Context, Error, Geometry, Kernel, Location, Result, safe};

/// Dropping a stream waits for its work. Declare it before the memory that the work uses.
pub struct Stream {
    pub(crate) raw: Handle<sys::CUstream>,
    pub(crate) context: Context,
    /// Whether a [`Graph`](crate::Graph) is capturing its work.
    pub(crate) capturing: AtomicBool,
}

impl Stream {
    fn adopt(raw: sys::CUstream, context: &Context) -> Self {
        Self { raw: Handle(raw), context: context.clone(), capturing: false.into() }
    }

    /// A stream of the given priority, which the null stream blocks as it does any ordinary stream.
    pub fn new(context: &Context, priority: i32) -> Result<Self> {
        Self::create(context, priority, CUstream_flags::CU_STREAM_DEFAULT)
    }

    /// A stream that the null stream neither blocks nor waits for.
    pub fn independent(context: &Context, priority: i32) -> Result<Self> {
        Self::create(context, priority, CUstream_flags::CU_STREAM_NON_BLOCKING)
    }

    /// An ordinary stream, created without specifying a priority, and the priority that it got.
    pub fn plain(context: &Context) -> Result<(Self, i32)> {
        let mut raw = ptr::null_mut();
        context.bind()?;
        // SAFETY: the pointer is to a live handle.
        unsafe { safe!(sys::cuStreamCreate(&mut raw, CUstream_flags::CU_STREAM_DEFAULT as u32)) }?;
        let stream = Self::adopt(raw, context);
        stream.priority().map(|priority| (stream, priority))
    }

    fn priority(&self) -> Result<i32> {
        let mut granted = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { safe!(sys::cuStreamGetPriority(self.raw.0, &mut granted)) }.map(|()| granted)
    }

    fn create(context: &Context, priority: i32, flags: CUstream_flags) -> Result<Self> {
        let mut raw = ptr::null_mut();
        context.bind()?;
        // SAFETY: the pointer is to a live handle.
        unsafe {
            match context.origin() {
                Origin::Green { raw: green, .. } => {
                    let required = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
                    safe!(sys::cuGreenCtxStreamCreate(&mut raw, green.0, required, priority))
                }
                _ => safe!(sys::cuStreamCreateWithPriority(&mut raw, flags as u32, priority)),
            }
        }?;
        let stream = Self::adopt(raw, context);
        let granted = stream.priority()?;
        if granted != priority {
            return Err(Error::Unavailable(format!(
                "this GPU has no stream priority {priority}; the nearest is {granted}"
            )));
        }
        Ok(stream)
    }

    /// The context's default stream.
    pub fn null(context: &Context) -> Result<Self> {
        context.bind()?;
        Ok(Self::adopt(ptr::null_mut(), context))
    }

    /// The driver's handle, for a library such as cuBLAS. It lives as long as `self`.
    pub fn handle(&self) -> sys::CUstream {
        self.raw.0
    }

    /// Queues a kernel, or fails if `args` differ from its parameters in number or size.
    ///
    /// What the kernel does with an address is not checked: keep that memory until it has ended.
    #[inline]
    pub fn launch(&self, kernel: &Kernel, geometry: &Geometry, args: &Args) -> Result<()> {
        kernel.check_args(args)?;
        let size = args.packed().len();
        let mut packed = [
            ptr::without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize),
            args.packed().as_ptr().cast_mut().cast(),
            ptr::without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize),
            (&raw const size).cast_mut().cast(),
            ptr::without_provenance_mut(sys::CU_LAUNCH_PARAM_END_AS_INT as usize),
        ];
        // Given pointers, the driver follows as many as the kernel has parameters. So arguments that
        // could not be checked go in one buffer, whose size it is told.
        let (args, extra) = match kernel.has_known_parameters() {
            true => (args.pointers(), ptr::null_mut()),
            false => (ptr::null_mut(), packed.as_mut_ptr()),
        };
        let Geometry { blocks: [bx, by, bz], threads: [tx, ty, tz], shared } = *geometry;
        let (function, stream) = (kernel.raw.0, self.raw.0);
        // SAFETY: the driver reads only within the arguments, and copies them before it returns.
        unsafe {
            safe!(sys::cuLaunchKernel(
                function, bx, by, bz, tx, ty, tz, shared, stream, args, extra
            ))
        }
    }

    /// Queues a copy of the whole of `from`.
    #[inline]
    pub fn copy(&self, to: &Buffer, from: &Buffer) -> Result<()> {
        assert!(from.size() <= to.size());
        if self.capturing.load(Ordering::Relaxed)
            && [to, from].iter().any(|end| end.location() == Location::Pageable)
        {
            return Err(Error::Unavailable("a graph cannot hold a copy of pageable memory".into()));
        }
        // SAFETY: both ranges are in bounds. The driver is done with pageable memory when the call
        // returns, and freeing any other waits for the device.
        unsafe { safe!(sys::cuMemcpyAsync(to.address(), from.address(), from.size(), self.raw.0)) }
    }

    /// Queues the setting of every byte of a device buffer.
    pub fn fill(&self, buffer: &Buffer, byte: u8) -> Result<()> {
        // SAFETY: the range is the buffer's own, and freeing it waits for the device.
        unsafe { safe!(sys::cuMemsetD8Async(buffer.address(), byte, buffer.size(), self.raw.0)) }
    }

    /// Queues all of a batch's copies in one call.
    pub fn copy_batch(&self, batch: &mut CopyBatch) -> Result<()> {
        let anywhere = sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_INVALID,
            id: 0,
        };
        let mut order = sys::CUmemcpyAttributes {
            srcAccessOrder: sys::CUmemcpySrcAccessOrder::CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
            srcLocHint: anywhere,
            dstLocHint: anywhere,
            flags: 0,
        };
        let (count, mut first, mut failed) = (batch.sizes.len(), 0, 0);
        let (to, from, sizes) =
            (batch.to.as_mut_ptr(), batch.from.as_mut_ptr(), batch.sizes.as_mut_ptr());
        // SAFETY: the arrays hold `count` items each, and the batch keeps every range allocated.
        unsafe {
            safe!(sys::cuMemcpyBatchAsync(
                to,
                from,
                sizes,
                count,
                &mut order,
                &mut first,
                1,
                &mut failed,
                self.raw.0
            ))
        }
    }

    #[inline]
    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { safe!(sys::cuEventRecord(event.raw.0, self.raw.0)) }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is alive.
        unsafe { safe!(sys::cuStreamSynchronize(self.raw.0)) }
    }
}

impl Context {
    /// The stream of this number, which is made if nobody holds it.
    pub fn shared_stream(&self, number: u8, priority: i32) -> Result<Arc<Stream>> {
        let mut streams =
            self.cache().streams.lock().expect("no thread panics while it makes a stream");
        let held =
            streams.get(&number).and_then(|stream| stream.upgrade()?.downcast::<Stream>().ok());
        let Some(stream) = held else {
            let stream = Arc::new(Stream::new(self, priority)?);
            streams.insert(number, Arc::downgrade(&stream) as _);
            return Ok(stream);
        };
        self.bind()?;
        match stream.priority()? {
            own if own == priority => Ok(stream),
            own => Err(Error::Unavailable(format!(
                "stream {number} cannot have both priority {own} and {priority}"
            ))),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.context.bind().and_then(|()| self.synchronize());
        if !self.raw.0.is_null() {
            // SAFETY: the stream is ours, and idle.
            unsafe { sys::cuStreamDestroy_v2(self.raw.0) };
        }
    }
}

/// Many copies of one size between two buffers, whose memory it keeps allocated.
pub struct CopyBatch {
    to: Vec<u64>,
    from: Vec<u64>,
    sizes: Vec<usize>,
    _memory: [Arc<Allocation>; 2],
}

impl CopyBatch {
    /// A copy of `size` bytes at each offset.
    pub fn new(to: &Buffer, from: &Buffer, size: usize, offsets: &[usize]) -> Self {
        assert!(
            offsets.iter().all(|&offset| to.contains(offset, size) && from.contains(offset, size)),
            "a copy is out of bounds"
        );
        let within = |buffer: &Buffer| {
            offsets.iter().map(|&offset| buffer.address() + offset as u64).collect()
        };
        Self {
            to: within(to),
            from: within(from),
            sizes: vec![size; offsets.len()],
            _memory: [to.memory.clone(), from.memory.clone()],
        }
    }
}

/// A mark in a stream, which tells the host when the work before it is done.
pub struct Event {
    raw: Handle<sys::CUevent>,
    _context: Context,
}

impl Event {
    /// With `sleeps`, [`wait`](Self::wait) gives up the core; without, it spins.
    pub fn new(context: &Context, sleeps: bool) -> Result<Self> {
        let waiting = if sleeps {
            CUevent_flags::CU_EVENT_BLOCKING_SYNC
        } else {
            CUevent_flags::CU_EVENT_DEFAULT
        };
        Self::create(context, waiting as u32 | CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)
    }

    /// An event that the device stamps, for [`since`](Self::since).
    pub fn timed(context: &Context) -> Result<Self> {
        Self::create(context, CUevent_flags::CU_EVENT_DEFAULT as u32)
    }

    fn create(context: &Context, flags: u32) -> Result<Self> {
        let mut raw = ptr::null_mut();
        context.bind()?;
        // SAFETY: the pointer is to a live handle.
        unsafe { safe!(sys::cuEventCreate(&mut raw, flags)) }?;
        Ok(Self { raw: Handle(raw), _context: context.clone() })
    }

    /// Both events must be timed, and done.
    pub fn since(&self, earlier: &Self) -> Result<Nanos> {
        let mut millis = 0.0;
        // SAFETY: the pointer is to a live float, and both handles are alive.
        unsafe { safe!(sys::cuEventElapsedTime(&mut millis, earlier.raw.0, self.raw.0)) }?;
        Ok(Nanos((f64::from(millis) * 1e6).round() as i64))
    }

    #[inline]
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the handle is alive.
        unsafe { safe!(sys::cuEventQuery(self.raw.0), or CUresult::CUDA_ERROR_NOT_READY) }
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the handle is alive.
        unsafe { safe!(sys::cuEventSynchronize(self.raw.0)) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        unsafe { sys::cuEventDestroy_v2(self.raw.0) };
    }
}
