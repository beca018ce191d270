//! NVML's calls. It has no power limit to report.

use std::ffi::c_char;

use crate::machine::{CHIPS, Chip};
use crate::{export, give, give_text, text};

const NOT_SUPPORTED: u32 = 3;
const NOT_FOUND: u32 = 6;

unsafe fn find(out: *mut &'static Chip, matches: impl Fn(&&Chip) -> bool) -> u32 {
    CHIPS.iter().find(matches).map_or(NOT_FOUND, |chip| unsafe { give(out, chip) })
}

export! {
    fn nvmlInit_v2() { 0 }
    fn nvmlShutdown() { 0 }
    fn nvmlSystemGetDriverVersion(out: *mut u8, _length: u32) { give_text(out, "535.0") }
    fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, out: *mut &'static Chip) {
        find(out, |chip| text(uuid).starts_with(&format!("GPU-{:02x}", chip.uuid_byte)))
    }
    fn nvmlDeviceGetHandleByPciBusId_v2(id: *const c_char, out: *mut &'static Chip) {
        find(out, |chip| text(id) == format!("00000000:{:02X}:00.0", chip.bus))
    }
    fn nvmlDeviceGetMaxClockInfo(chip: &Chip, _clock: u32, out: *mut u32) { give(out, chip.max_clock_mhz) }
    fn nvmlDeviceGetEnforcedPowerLimit(_chip: &Chip, _out: *mut u32) { NOT_SUPPORTED }
    fn nvmlDeviceGetPersistenceMode(_chip: &Chip, out: *mut u32) { give(out, 0) }
}
