//! What NVML adds to CUDA's facts. A measurement never fails for want of it.

use std::sync::OnceLock;

use model::facts::{DeviceId, GpuFacts, NvmlFacts};
use model::rows::TelemetryRow;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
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
fn device(gpu: &GpuFacts) -> Result<Device<'static>> {
    let nvml = start()?;
    match gpu.id {
        DeviceId::Gpu(_) => safe!(nvml.device_by_uuid(gpu.id.to_string())),
        _ => safe!(nvml.device_by_pci_bus_id(gpu.pci_id.as_str())),
    }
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
    match device(gpu) {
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
    let device = device(gpu).ok().filter(|_| matches!(gpu.id, DeviceId::Gpu(_)))?;
    device.running_compute_processes().ok().map(|processes| processes.len() as u32)
}

/// Reads a GPU's clocks, power and temperature. That leaves no gap in a running kernel, but a call
/// can take milliseconds.
pub struct Sensors(Device<'static>);

impl Sensors {
    pub fn of(gpu: &GpuFacts) -> Result<Self> {
        device(gpu).map(Self)
    }

    pub fn sample(&self) -> TelemetryRow {
        TelemetryRow {
            time: now(),
            sm_clock_mhz: self.0.clock_info(Clock::SM).ok(),
            memory_clock_mhz: self.0.clock_info(Clock::Memory).ok(),
            power_mw: self.0.power_usage().ok(),
            temperature_c: self.0.temperature(TemperatureSensor::Gpu).ok(),
            throttle_reasons: self.0.current_throttle_reasons().ok().map(|reasons| reasons.bits()),
        }
    }
}
