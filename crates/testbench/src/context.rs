//! A CUDA context, and the modules loaded into it.

use std::collections::HashMap;
use std::path::Path;
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use kernels::Family;
use model::Nanos;
use model::facts::{Chip, GpuFacts, Limits, NvmlFacts};

use crate::module::Module;
use crate::sys::{self, CUdevice_attribute as Attribute, CUresult};
use crate::{Device, Error, Kernel, Result, Stream, driver, exchange, module, safe};

/// A driver object's handle.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Handle<T>(pub(crate) T);

// SAFETY: the driver's objects may be used from any thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above; the driver does its own locking.
unsafe impl<T> Sync for Handle<T> {}

/// Clones share one context, and whatever is made in it keeps it alive.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

pub(crate) enum Origin {
    Primary,
    Separate,
    Green { raw: Handle<sys::CUgreenCtx>, whole: Context, sms: u32 },
}

struct Shared {
    raw: Handle<sys::CUcontext>,
    device: Device,
    origin: Origin,
    modules: Mutex<HashMap<String, Module>>,
    streams: Mutex<HashMap<u8, Weak<Stream>>>,
    facts: OnceLock<GpuFacts>,
}

impl Context {
    /// The device's primary context, bound to this thread. Creating it disturbs other processes.
    pub fn new(device: Device) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { safe!(sys::cuDevicePrimaryCtxRetain(&mut raw, device.raw)) }?;
        Self::adopt(raw, device, Origin::Primary)
    }

    /// A further context, which the GPU schedules as it would another process's.
    pub fn separate(device: Device) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { safe!(sys::cuCtxCreate_v2(&mut raw, 0, device.raw)) }?;
        Self::adopt(raw, device, Origin::Separate)
    }

    pub(crate) fn adopt(raw: sys::CUcontext, device: Device, origin: Origin) -> Result<Self> {
        let shared = Shared {
            raw: Handle(raw),
            device,
            origin,
            modules: Mutex::default(),
            streams: Mutex::default(),
            facts: OnceLock::new(),
        };
        let context = Self(Arc::new(shared));
        context.bind()?;
        Ok(context)
    }

    pub(crate) fn raw(&self) -> sys::CUcontext {
        self.0.raw.0
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.0.origin
    }

    /// The SMs that its kernels can use.
    pub fn sms(&self) -> Result<u32> {
        match self.origin() {
            Origin::Green { sms, .. } => Ok(*sms),
            _ => self.device().sms(),
        }
    }

    /// Waits for all its streams.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { safe!(sys::cuCtxSynchronize()) }
    }

    /// Makes this the calling thread's context. Each constructor in this crate does so, which lets
    /// launches and queries skip it: use a stream on the thread that made it, or bind first.
    pub fn bind(&self) -> Result<()> {
        // SAFETY: the context lives as long as `self`.
        unsafe { safe!(sys::cuCtxSetCurrent(self.0.raw.0)) }
    }

    pub fn device(&self) -> Device {
        self.0.device
    }

    /// What CUDA says of the device; [`nvml::facts`](crate::nvml::facts) gives the rest.
    ///
    /// The first call runs a short kernel, to measure the timer's step.
    pub fn facts(&self) -> Result<&GpuFacts> {
        if let Origin::Green { whole, .. } = self.origin() {
            return whole.facts();
        }
        if let Some(facts) = self.0.facts.get() {
            return Ok(facts);
        }
        let device = self.device();
        let (mut lowest, mut highest) = (0, 0);
        self.bind()?;
        // SAFETY: both pointers are to live integers.
        unsafe { safe!(sys::cuCtxGetStreamPriorityRange(&mut lowest, &mut highest)) }?;
        let Chip { id, pci_id, compute_capability } = device.chip()?;
        let facts = GpuFacts {
            id,
            name: device.name()?,
            pci_id,
            compute_capability,
            cuda_version: driver::version()?.to_string(),
            sms: device.sms()?,
            threads_per_sm: device
                .attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            memory_bytes: device.memory_bytes()?,
            l2_bytes: device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
            copy_engines: device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT)?,
            watchdog: self.has_watchdog()?,
            stream_priorities: [lowest, highest],
            timer_step_ns: exchange::timer_step(self)?,
            nvml: NvmlFacts::default(),
        };
        Ok(self.0.facts.get_or_init(|| facts))
    }

    pub fn limits(&self) -> Result<Limits> {
        use Attribute::*;
        let (mut free, mut total) = (0, 0);
        self.bind()?;
        // SAFETY: both pointers are to live integers.
        unsafe { safe!(sys::cuMemGetInfo_v2(&mut free, &mut total)) }?;
        let of = |attribute| self.device().attribute(attribute);
        let memory_khz = of(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?;
        let memory_bus_bits = of(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?;
        Ok(Limits {
            default_clock_mhz: of(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? / 1000,
            blocks_per_sm: of(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
            threads_per_block: of(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            registers_per_sm: of(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
            registers_per_block: of(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)?,
            shared_bytes_per_sm: of(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
            shared_bytes_per_block: of(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?,
            free_memory_bytes: free as u64,
            memory_clock_mhz: memory_khz / 1000,
            memory_bus_bits,
            // Data moves on both edges of the clock.
            peak_bytes_per_s: 2 * 1000 * u64::from(memory_khz) * u64::from(memory_bus_bits) / 8,
            ecc: of(CU_DEVICE_ATTRIBUTE_ECC_ENABLED)? != 0,
        })
    }

    fn has_watchdog(&self) -> Result<bool> {
        Ok(self.device().attribute(Attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0)
    }

    /// Refuses a kernel that a display's watchdog could end. `None` is a kernel with no end.
    pub fn admit_kernel(&self, length: Option<Nanos>) -> Result<()> {
        const SAFE_LENGTH: Nanos = Nanos::secs(2);
        if length.is_some_and(|length| length <= SAFE_LENGTH) || !self.has_watchdog()? {
            return Ok(());
        }
        let length = length.map_or("has no end".into(), |length| format!("would run for {length}"));
        Err(Error::Unavailable(format!(
            "this GPU drives a display, whose watchdog ends long kernels, and this kernel {length}: \
             keep it within {SAFE_LENGTH}, or use a GPU with no display"
        )))
    }

    /// Refuses `CUDA_LAUNCH_BLOCKING`, under which the host cannot act while a kernel runs.
    pub fn require_asynchronous_launches(&self) -> Result<()> {
        driver::require_asynchronous_launches()
    }

    /// The stream of this number, which is made if nobody holds it.
    pub fn shared_stream(&self, number: u8, priority: i32) -> Result<Arc<Stream>> {
        let mut streams = self.0.streams.lock().expect("no thread panics while it makes a stream");
        let Some(stream) = streams.get(&number).and_then(Weak::upgrade) else {
            let stream = Arc::new(Stream::new(self, priority)?);
            streams.insert(number, Arc::downgrade(&stream));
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

    /// The most shared memory that one block can have.
    pub fn most_shared_bytes(&self) -> Result<u32> {
        self.device().attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    }

    /// One of the built-in kernels. Its family is loaded on first use.
    pub fn kernel(&self, family: Family, entry: &str) -> Result<Kernel> {
        self.kernel_in(family.name, entry, || module::load_built_in(self.device(), family))
    }

    /// A kernel in a `.ptx`, `.cubin` or `.cu` file, which is loaded on first use.
    pub fn kernel_from_file(&self, file: &Path, entry: &str) -> Result<Kernel> {
        self.kernel_in(&file.to_string_lossy(), entry, || module::load_file(self.device(), file))
    }

    fn kernel_in(
        &self,
        name: &str,
        entry: &str,
        load: impl FnOnce() -> Result<Module>,
    ) -> Result<Kernel> {
        self.bind()?;
        let mut modules = self.0.modules.lock().expect("no thread panics while loading");
        let module = match modules.get(name) {
            Some(module) => module,
            None => modules.entry(name.into()).or_insert(load()?),
        };
        Kernel::find(self, module, entry).map_err(|error| {
            error.explain(CUresult::CUDA_ERROR_NOT_FOUND, || {
                format!("{name} has no kernel `{entry}`{}", module::list_entries(module.raw.0))
            })
        })
    }

    /// Lets this context reach `peer`'s memory directly. Where the hardware cannot, the driver
    /// stages copies through the host.
    pub fn reach(&self, peer: &Self) -> Result<()> {
        let mut possible = 0;
        self.bind()?;
        // SAFETY: the pointer is to a live integer, and both contexts are alive.
        unsafe {
            safe!(sys::cuDeviceCanAccessPeer(&mut possible, self.device().raw, peer.device().raw))?;
            if possible == 0 {
                return Ok(());
            }
            safe!(sys::cuCtxEnablePeerAccess(peer.0.raw.0, 0), or CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
                .map(drop)
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: everything made in the context held a reference to it, so nothing is left to use it.
        unsafe {
            match &self.origin {
                Origin::Primary => sys::cuDevicePrimaryCtxRelease_v2(self.device.raw),
                Origin::Separate => sys::cuCtxDestroy_v2(self.raw.0),
                Origin::Green { raw, whole, .. } => {
                    let _ = whole.bind();
                    sys::cuGreenCtxDestroy(raw.0)
                }
            }
        };
    }
}
