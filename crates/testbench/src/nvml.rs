//! What NVML adds to CUDA: facts, sensors and settings. A measurement never fails for want of it.

use std::sync::OnceLock;

use model::facts::{Chip, ClockLock, DeviceId, GpuFacts, NvmlFacts};
use model::rows::TelemetryRow;
use nvml_wrapper::enum_wrappers::device::{Clock, ClockLimitId, TemperatureSensor};
use nvml_wrapper::enums::device::{GpuLockedClocksSetting, SampleValue};
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id::NVML_FI_DEV_POWER_INSTANT;
use nvml_wrapper::{Device, Nvml};

use crate::time::now;
use crate::{Error, Result, safe};

/// Loads and starts NVML, once. That is slow, so callers do it early and on the side.
pub fn start() -> Result<&'static Nvml> {
    static NVML: OnceLock<Result<Nvml>> = OnceLock::new();
    NVML.get_or_init(|| safe!(Nvml::init())).as_ref().map_err(Error::clone)
}

/// NVML's handle for the GPU that CUDA described. Their ordinals differ, so it is found by UUID.
/// A MIG instance gives the chip that it is part of, found by PCI id.
fn device(gpu: &Chip) -> Result<Device<'static>> {
    let nvml = start()?;
    match gpu.id {
        DeviceId::Gpu(_) => safe!(nvml.device_by_uuid(gpu.id.to_string())),
        _ => safe!(nvml.device_by_pci_bus_id(gpu.pci_id.as_str())),
    }
}

fn required(gpu: &Chip) -> Result<Device<'static>> {
    device(gpu).map_err(|error| {
        Error::Unavailable(format!(
            "clocks need NVML (libnvidia-ml.so.1), which cannot reach {}: {error}",
            gpu.id
        ))
    })
}

pub fn facts(gpu: &GpuFacts) -> NvmlFacts {
    let mut facts = NvmlFacts::default();
    macro_rules! ask {
        ($field:ident, $call:expr) => {
            match safe!($call) {
                Ok(value) => facts.$field = Some(value),
                Err(error) => {
                    drop(facts.unavailable.insert(stringify!($field).into(), error.to_string()))
                }
            }
        };
    }
    match device(&gpu.chip()) {
        Ok(device) => {
            ask!(driver, device.nvml().sys_driver_version());
            ask!(max_sm_clock_mhz, device.max_clock_info(Clock::SM));
            ask!(max_memory_clock_mhz, device.max_clock_info(Clock::Memory));
            ask!(power_limit_mw, device.enforced_power_limit());
            ask!(persistence, device.is_in_persistent_mode());
        }
        Err(error) => drop(facts.unavailable.insert("all".into(), error.to_string())),
    }
    facts
}

/// The compute processes on the GPU. NVML cannot tell those of one MIG instance from the rest.
pub fn process_count(gpu: &GpuFacts) -> Option<u32> {
    let device = device(&gpu.chip()).ok().filter(|_| matches!(gpu.id, DeviceId::Gpu(_)))?;
    device.running_compute_processes().ok().map(|processes| processes.len() as u32)
}

/// Reads a GPU's clocks, power and temperature. That leaves no gap in a running kernel, but a call
/// can take milliseconds.
pub struct Sensors(Device<'static>);

impl Sensors {
    pub fn of(gpu: &Chip) -> Result<Self> {
        required(gpu).map(Self)
    }

    pub fn throttle_reasons(&self) -> Option<u64> {
        self.0.current_throttle_reasons().ok().map(|reasons| reasons.bits())
    }

    /// Since Ampere, the plain query gives the mean over a second. Older drivers have only that.
    fn instant_power(&self) -> Option<u32> {
        match self
            .0
            .field_values_for(&[FieldId(NVML_FI_DEV_POWER_INSTANT)])
            .ok()?
            .pop()?
            .ok()?
            .value
        {
            Ok(SampleValue::U32(milliwatts)) => Some(milliwatts),
            _ => None,
        }
    }

    pub fn sample(&self) -> TelemetryRow {
        TelemetryRow {
            time: now(),
            sm_clock_mhz: self.0.clock_info(Clock::SM).ok(),
            memory_clock_mhz: self.0.clock_info(Clock::Memory).ok(),
            power_mw: self.instant_power().or_else(|| self.0.power_usage().ok()),
            temperature_c: self.0.temperature(TemperatureSensor::Gpu).ok(),
            utilization: self.0.utilization_rates().ok().map(|rates| rates.gpu),
            throttle_reasons: self.throttle_reasons(),
        }
    }
}

/// A GPU's settings. Change them through the `clocks` crate, which puts them back.
pub struct Knobs {
    device: Device<'static>,
    can_lock: bool,
}

fn needing_root(result: Result<()>) -> Result<()> {
    const NO_PERMISSION: u32 = 4;
    result.map_err(|error| match &error {
        Error::Call(call) if call.code == NO_PERMISSION => Error::Unavailable(
            "changing a GPU's clocks or persistence mode needs root, and NVML refused".into(),
        ),
        _ => error,
    })
}

impl Knobs {
    pub fn of(gpu: &Chip) -> Result<Self> {
        const VOLTA: f64 = 7.0;
        Ok(Self {
            device: required(gpu)?,
            can_lock: gpu
                .compute_capability
                .parse()
                .is_ok_and(|capability: f64| capability >= VOLTA),
        })
    }

    pub fn max_clock_mhz(&self) -> Result<u32> {
        safe!(self.device.max_clock_info(Clock::SM))
    }

    /// The bytes that are free, and those in all.
    pub fn memory(&self) -> Result<(u64, u64)> {
        safe!(self.device.memory_info()).map(|memory| (memory.free, memory.total))
    }

    pub fn persistence(&self) -> Result<bool> {
        safe!(self.device.is_in_persistent_mode())
    }

    pub fn set_persistence(&mut self, on: bool) -> Result<()> {
        needing_root(safe!(self.device.set_persistent(on)))
    }

    pub fn lock(&mut self, lock: ClockLock) -> Result<()> {
        if !self.can_lock {
            return Err(Error::Unavailable("locking clocks needs a Volta GPU or later".into()));
        }
        let at = |mhz| GpuLockedClocksSetting::Numeric { min_clock_mhz: mhz, max_clock_mhz: mhz };
        let setting = match (lock, self.max_clock_mhz()?) {
            (ClockLock::Base, _) => GpuLockedClocksSetting::Symbolic {
                lower_bound: ClockLimitId::Tdp,
                upper_bound: ClockLimitId::Tdp,
            },
            (ClockLock::Max, most) => at(most),
            (ClockLock::Mhz(mhz), most) if mhz <= most => at(mhz),
            (_, most) => {
                return Err(Error::Unavailable(format!(
                    "this GPU's SM clock is at most {most} MHz"
                )));
            }
        };
        needing_root(safe!(self.device.set_gpu_locked_clocks(setting)))
    }

    pub fn unlock(&mut self) -> Result<()> {
        needing_root(safe!(self.device.reset_gpu_locked_clocks()))
    }
}
