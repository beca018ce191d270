//! A CUDA context, and the modules loaded into it.

use std::collections::HashMap;
use std::ffi::CString;
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use kernels::Family;
use model::Nanos;
use model::facts::{GpuFacts, NvmlFacts};

use crate::{Device, Error, Kernel, Result, driver, exchange, safe};

/// A driver object's handle.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Handle<T>(pub(crate) T);

// SAFETY: the driver's objects may be used from any thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above; the driver does its own locking.
unsafe impl<T> Sync for Handle<T> {}

/// A device's primary context. Clones share it, and whatever is made in it keeps it alive.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    raw: Handle<sys::CUcontext>,
    device: Device,
    modules: Mutex<HashMap<&'static str, Handle<sys::CUmodule>>>,
    facts: OnceLock<GpuFacts>,
}

impl Context {
    /// Creates the context, and binds it to this thread. Doing so disturbs other processes.
    pub fn new(device: Device) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { safe!(sys::cuDevicePrimaryCtxRetain(&mut raw, device.raw)) }?;
        let shared =
            Shared { raw: Handle(raw), device, modules: Mutex::default(), facts: OnceLock::new() };
        let context = Self(Arc::new(shared));
        context.bind()?;
        Ok(context)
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
        if let Some(facts) = self.0.facts.get() {
            return Ok(facts);
        }
        let device = self.device();
        let (mut lowest, mut highest) = (0, 0);
        self.bind()?;
        // SAFETY: both pointers are to live integers.
        unsafe { safe!(sys::cuCtxGetStreamPriorityRange(&mut lowest, &mut highest)) }?;
        let major = device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let facts = GpuFacts {
            id: device.id,
            name: device.name()?,
            pci_id: device.pci_id()?,
            compute_capability: format!("{major}.{minor}"),
            cuda_version: driver::version()?,
            sms: device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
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

    /// One of the built-in kernels. Its family is loaded on first use.
    pub fn kernel(&self, family: Family, entry: &str) -> Result<Kernel> {
        self.bind()?;
        let mut modules = self.0.modules.lock().expect("no thread panics while loading");
        let module = match modules.get(family.name) {
            Some(&module) => module,
            None => *modules.entry(family.name).or_insert(load(family)?),
        };
        Kernel::find(self, module.0, entry)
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

fn load(family: Family) -> Result<Handle<sys::CUmodule>> {
    let image = CString::new(family.ptx).expect("PTX holds no NUL");
    let mut module = ptr::null_mut();
    // SAFETY: the image is a C string that outlives the call.
    unsafe { safe!(sys::cuModuleLoadData(&mut module, image.as_ptr().cast())) }.map_err(|error| {
        error.explain(CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION, || {
            let ptx = family.ptx.lines().find_map(|line| line.strip_prefix(".version ")).unwrap_or("?");
            let cuda = driver::version().unwrap_or_default();
            format!("the `{}` kernels are PTX {ptx}, too new for this driver, which is for CUDA {cuda}: update it", family.name)
        })
    })?;
    Ok(Handle(module))
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: everything made in the context held a reference to it, so nothing is left to use it.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device.raw) };
    }
}
