//! What NVML adds to CUDA's facts. A measurement never fails for want of it.

use std::sync::OnceLock;

use model::facts::{DeviceId, GpuFacts, NvmlFacts};
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::{Device, Nvml};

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
