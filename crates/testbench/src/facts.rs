//! What a context can tell of its GPU: its facts, its limits, and whether it has a watchdog.

use model::Nanos;
use model::facts::{Chip, GpuFacts, Limits, NvmlFacts};

use crate::context::Origin;
use crate::sys::{self, CUdevice_attribute as Attribute};
use crate::{Args, Context, Error, Geometry, Pinned, Result, Stream, driver, safe};

impl Context {
    /// What CUDA says of the device; [`nvml::facts`](crate::nvml::facts) gives the rest.
    ///
    /// The first call runs a short kernel, to measure the timer's step.
    pub fn facts(&self) -> Result<&GpuFacts> {
        if let Origin::Green { whole, .. } = self.origin() {
            return whole.facts();
        }
        if let Some(facts) = self.cache().facts.get() {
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
            timer_step_ns: timer_step(self)?,
            nvml: NvmlFacts::default(),
        };
        Ok(self.cache().facts.get_or_init(|| facts))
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
}

/// The usual step of the GPU's clock, as a kernel sees it.
fn timer_step(context: &Context) -> Result<Nanos> {
    const COUNT: usize = 63;
    let kernel = context.kernel(kernels::CLOCK, "timer_steps")?;
    let (seen, stream) = (Pinned::<u32>::new(context, COUNT)?, Stream::null(context)?);
    stream.launch(
        &kernel,
        &Geometry::ONE_THREAD,
        &Args::default().with(seen.address()).with(COUNT as u32),
    )?;
    stream.synchronize()?;
    let mut steps: [u32; COUNT] = std::array::from_fn(|index| seen.read(index));
    Ok(Nanos((*steps.select_nth_unstable(COUNT / 2).1).into()))
}
