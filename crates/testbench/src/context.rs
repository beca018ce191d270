//! A CUDA context.

use std::any::Any;
use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use model::facts::GpuFacts;

use crate::module::Module;
use crate::sys::{self, CUdevice_attribute as Attribute, CUresult, Handle};
use crate::{Device, Result, driver, safe};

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
    cache: Cache,
}

/// What is made once for each context.
#[derive(Default)]
pub(crate) struct Cache {
    pub(crate) modules: Mutex<HashMap<String, Module>>,
    /// The streams that tasks share, by number. A stream owns its context, so it is held weakly.
    pub(crate) streams: Mutex<HashMap<u8, Weak<dyn Any + Send + Sync>>>,
    pub(crate) facts: OnceLock<GpuFacts>,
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
        let shared = Shared { raw: Handle(raw), device, origin, cache: Cache::default() };
        let context = Self(Arc::new(shared));
        context.bind()?;
        Ok(context)
    }

    pub(crate) fn raw(&self) -> sys::CUcontext {
        self.0.raw.0
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.0.cache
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

    /// Refuses `CUDA_LAUNCH_BLOCKING`, under which the host cannot act while a kernel runs.
    pub fn require_asynchronous_launches(&self) -> Result<()> {
        driver::require_asynchronous_launches()
    }

    /// The most shared memory that one block can have.
    pub fn most_shared_bytes(&self) -> Result<u32> {
        self.device().attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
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
