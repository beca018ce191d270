//! Streams as threads, events as counters, and launches as closures.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::sync::{LazyLock, Mutex};

use crate::contexts::{SmIds, all_sms, current_sms};
use crate::kernels::Grid;
use crate::work::{ELAPSED, FAULT, Work, nap, spend};
use crate::{INVALID_VALUE, export, give, kernels, log, numbered_fault, plain};

/// What a kernel takes beyond its work.
const LAUNCH_NS: u64 = 2000;

/// As on a real GPU, a fault spoils the whole context.
static STICKY_ERROR: AtomicU32 = AtomicU32::new(0);
static KERNELS_IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
static LOADED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static NULL_STREAM: LazyLock<Stream> = LazyLock::new(|| Stream::new(0, all_sms()));

pub struct Stream {
    queue: Sender<Work>,
    priority: i32,
    sm_ids: SmIds,
}

/// The records that have not been reached, and the time of the last that has.
#[derive(Default)]
pub struct Event(AtomicUsize, AtomicU64);

impl Stream {
    fn new(priority: i32, sm_ids: SmIds) -> Self {
        let (queue, work) = channel::<Work>();
        std::thread::spawn(move || work.iter().for_each(|work| work()));
        Self { queue, priority: priority.clamp(-5, 0), sm_ids }
    }

    /// A handle for `cuStreamDestroy_v2` to free.
    pub(crate) fn create(priority: i32, sm_ids: SmIds) -> *mut Self {
        Box::into_raw(Box::new(Self::new(priority, sm_ids)))
    }
}

fn enqueue(stream: Option<&Stream>, work: impl FnOnce() + Send + 'static) -> u32 {
    stream.unwrap_or(&NULL_STREAM).queue.send(Box::new(work)).unwrap();
    STICKY_ERROR.load(SeqCst)
}

/// Only a wait or a query discovers a fault, so the host's scheduler cannot pick the call that fails.
fn discover_fault() -> u32 {
    STICKY_ERROR.fetch_max(FAULT.load(SeqCst), SeqCst);
    STICKY_ERROR.load(SeqCst)
}

/// With lazy loading, a kernel's first launch waits until the context is idle.
fn load(name: &str) {
    if LOADED.lock().unwrap().insert(name.into())
        && std::env::var("CUDA_MODULE_LOADING").is_ok_and(|mode| mode == "LAZY")
    {
        while KERNELS_IN_FLIGHT.load(SeqCst) > 0 {
            nap();
        }
    }
    log("STANDIN_LOG", name);
}

export! {
    fn cuStreamCreateWithPriority(out: *mut *mut Stream, _flags: u32, priority: i32) {
        give(out, Stream::create(priority, current_sms()))
    }
    fn cuStreamCreate(out: *mut *mut Stream, flags: u32) { cuStreamCreateWithPriority(out, flags, 0) }
    fn cuStreamGetPriority(stream: &Stream, out: *mut i32) { give(out, stream.priority) }
    fn cuStreamDestroy_v2(stream: *mut Stream) { drop(Box::from_raw(stream)); 0 }
    fn cuStreamSynchronize(stream: Option<&Stream>) {
        let (reached, wait) = channel();
        enqueue(stream, move || reached.send(()).unwrap());
        wait.recv().unwrap();
        discover_fault()
    }

    fn cuEventCreate(out: *mut &'static Event, _flags: u32) { give(out, Box::leak(Box::default())) }
    fn cuEventDestroy_v2(_event: &Event) { 0 }
    fn cuEventRecord(event: &'static Event, stream: Option<&Stream>) {
        event.0.fetch_add(1, SeqCst);
        enqueue(stream, || {
            event.1.store(ELAPSED.get(), SeqCst);
            event.0.fetch_sub(1, SeqCst);
        })
    }
    fn cuEventElapsedTime(out: *mut f32, start: &Event, end: &Event) {
        give(out, ((end.1.load(SeqCst) - start.1.load(SeqCst)) as f64 / 1e6) as f32)
    }
    fn cuCtxSynchronize() {
        while KERNELS_IN_FLIGHT.load(SeqCst) > 0 {
            nap();
        }
        discover_fault()
    }
    fn cuEventQuery(event: &Event) {
        std::thread::yield_now();
        if event.0.load(SeqCst) > 0 { 600 } else { discover_fault() }
    }
    fn cuEventSynchronize(event: &Event) {
        while event.0.load(SeqCst) > 0 {
            nap();
        }
        discover_fault()
    }

    fn cuMemcpyAsync(to: usize, from: usize, size: usize, stream: Option<&Stream>) {
        enqueue(stream, move || {
            (to as *mut u8).copy_from(from as *const u8, size);
            spend(size as u64 / 100);
            nap();
        })
    }
    fn cuMemsetD8Async(memory: usize, byte: u8, size: usize, stream: Option<&Stream>) {
        enqueue(stream, move || (memory as *mut u8).write_bytes(byte, size))
    }
    fn cuLaunchKernel(
        name: *const String, bx: u32, by: u32, bz: u32, tx: u32, ty: u32, tz: u32, _shared: u32,
        stream: Option<&Stream>, args: *const *const c_void, extra: *const usize,
    ) {
        if let Some(status) = numbered_fault("launch-status") {
            return status;
        }
        let unpacked = (!extra.is_null()).then(|| plain::unpack(&*name, extra));
        let args = match &unpacked {
            None => args,
            Some(Some(pointers)) => pointers.as_ptr(),
            Some(None) => return INVALID_VALUE,
        };
        load(&*name);
        let (blocks, threads) = (u64::from(bx * by * bz), u64::from(tx * ty * tz));
        let grid = Grid { blocks, sm_ids: stream.map_or_else(current_sms, |stream| stream.sm_ids.clone()) };
        let kernel = plain::bind(&*name, blocks, threads, args).unwrap_or_else(|| kernels::bind(&*name, grid, args));
        KERNELS_IN_FLIGHT.fetch_add(1, SeqCst);
        let name = (*name).clone();
        log("STANDIN_TIMELINE", &format!("launch {name}"));
        enqueue(stream, move || {
            spend(LAUNCH_NS);
            kernel();
            log("STANDIN_TIMELINE", &format!("end {name}"));
            KERNELS_IN_FLIGHT.fetch_sub(1, SeqCst);
        })
    }
}
