//! The hardware that the stand-ins agree on.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::profile::profile;

pub struct Chip {
    /// Every byte of its UUID.
    pub uuid_byte: u8,
    pub bus: u8,
    pub max_clock_mhz: u32,
}

impl Chip {
    pub(crate) fn has_uuid(&self, uuid: &str) -> bool {
        uuid.starts_with(&format!("GPU-{:02x}", self.uuid_byte))
    }
}

/// In NVML's order.
pub const CHIPS: [Chip; 2] = [
    Chip { uuid_byte: 0xAA, bus: 0x17, max_clock_mhz: 1111 },
    Chip { uuid_byte: 0xBB, bus: 0x65, max_clock_mhz: 2222 },
];

/// An instance on the second chip.
pub const MIG_UUID: &str = "MIG-cccccccc-cccc-cccc-cccc-cccccccccccc";
pub(crate) const CLOCK_MHZ: u64 = 1000;

/// A client of the daemon that the tests' stand-in for the control program plays.
pub(crate) fn under_mps() -> bool {
    let pipe = std::env::var("CUDA_MPS_PIPE_DIRECTORY").unwrap_or_default();
    (std::path::Path::new(&pipe).join("control").exists() && !crate::fault("mps-unreachable"))
        || crate::fault("mps-always")
}

/// The SMs that this process may use, which an MPS cap lowers.
pub(crate) fn sms() -> u32 {
    let all = profile().sms;
    let cap = std::env::var("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
        .ok()
        .filter(|_| under_mps() && !crate::fault("mps-uncapped"));
    cap.map_or(all, |percent| (percent.parse::<f64>().unwrap() * f64::from(all) / 100.0) as u32)
}

/// The chip, and the byte of the UUID, of each device that CUDA sees.
pub(crate) fn visible() -> Vec<(&'static Chip, u8)> {
    let list = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or("0,1".into());
    let device = |entry: &str| match entry {
        MIG_UUID => Some((&CHIPS[1], 0xCC)),
        _ => CHIPS
            .iter()
            .enumerate()
            .find(|(place, chip)| entry == place.to_string() || chip.has_uuid(entry))
            .map(|(_, chip)| chip)
            .map(|chip| (chip, chip.uuid_byte)),
    };
    list.split(',').map_while(device).collect()
}

pub(crate) fn timer_step() -> u64 {
    if crate::fault("coarse-timer") { 1024 } else { 32 }
}

/// Like a real GPU's, it counts from 1970.
pub(crate) fn timer() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64 & !31
}
