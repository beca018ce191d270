//! The devices that `--device` names.

use std::str::FromStr;

use anyhow::Result;
use itertools::Itertools;
use model::facts::{DeviceId, Limits};
use settings::units::show_size;
use testbench::{Context, Device};

use instruments::device::find_gpu;

#[derive(Clone, Debug)]
pub(crate) enum Devices {
    All,
    These(Vec<DeviceId>),
}

impl FromStr for Devices {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(Self::All);
        }
        let devices: Vec<DeviceId> = text.split(',').map(str::parse).try_collect()?;
        match devices.len() > 1 && devices.contains(&DeviceId::Cpu) {
            true => Err("`cpu` cannot be listed with GPUs".into()),
            false => Ok(Self::These(devices)),
        }
    }
}

impl Devices {
    /// One of them, which tells GPUs from the CPU.
    pub(crate) fn any(&self) -> DeviceId {
        self.only().unwrap_or(DeviceId::Ordinal(0))
    }

    pub(super) fn only(&self) -> Option<DeviceId> {
        if let Self::These(devices) = self {
            devices.iter().copied().exactly_one().ok()
        } else {
            None
        }
    }

    /// Call it before starting any thread.
    pub(super) fn find(&self) -> Result<Vec<Device>> {
        let found: Vec<_> = match self {
            Self::All => Device::all()?,
            Self::These(devices) => devices.iter().copied().map(find_gpu).try_collect()?,
        };
        Ok(found.into_iter().unique_by(|device| device.id).collect())
    }
}

pub(super) fn describe(device: Device) -> Result<String> {
    let context = Context::new(device)?;
    let (gpu, limits) = (context.facts()?, context.limits()?);
    let Limits { blocks_per_sm, threads_per_block, registers_per_sm, registers_per_block, .. } =
        limits;
    let [per_sm, per_block] = [limits.shared_bytes_per_sm, limits.shared_bytes_per_block]
        .map(|bytes| show_size(bytes.into()));
    let lines = [
        format!("GPU {}: {}, {}", device.ordinal, gpu.name, gpu.id),
        format!(
            "compute capability {}, {} SMs at {} MHz",
            gpu.compute_capability, gpu.sms, limits.default_clock_mhz
        ),
        format!(
            "each SM: {blocks_per_sm} blocks, {} threads, {registers_per_sm} registers, {per_sm} shared",
            gpu.threads_per_sm
        ),
        format!(
            "each block: {threads_per_block} threads, {registers_per_block} registers, {per_block} shared"
        ),
        format!(
            "memory: {} of {} free, {} of L2, ECC {}",
            show_size(limits.free_memory_bytes),
            show_size(gpu.memory_bytes),
            show_size(gpu.l2_bytes),
            if limits.ecc { "on" } else { "off" }
        ),
        format!(
            "bus: {} bits at {} MHz, {:.0} GB/s at the peak",
            limits.memory_bus_bits,
            limits.memory_clock_mhz,
            limits.peak_bytes_per_s as f64 / 1e9
        ),
    ];
    Ok(lines.join("\n  ") + "\n")
}
