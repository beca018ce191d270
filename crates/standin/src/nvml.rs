//! NVML's calls. It has no power limit to report, and lacks the calls for mean power, temperature and processes.

use std::ffi::c_char;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::machine::{CHIPS, Chip};
use crate::{export, fault, give, give_text, log, text};

const NOT_SUPPORTED: u32 = 3;
const NO_PERMISSION: u32 = 4;
const NOT_FOUND: u32 = 6;
const SM_CLOCK: u32 = 1;
const POWER_CAP: u64 = 4;

unsafe fn find(out: *mut &'static Chip, matches: impl Fn(&&Chip) -> bool) -> u32 {
    CHIPS.iter().find(matches).map_or(NOT_FOUND, |chip| unsafe { give(out, chip) })
}

/// Notes a change of settings in the file that `STANDIN_SETTINGS` names.
fn change(chip: &Chip, what: &str) -> u32 {
    if fault("not-root") {
        return NO_PERMISSION;
    }
    log("STANDIN_SETTINGS", &format!("{:02x} {what}", chip.uuid_byte));
    0
}

export! {
    fn nvmlInit_v2() { 0 }
    fn nvmlShutdown() { 0 }
    fn nvmlSystemGetDriverVersion(out: *mut u8, _length: u32) { give_text(out, "535.0") }
    fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, out: *mut &'static Chip) {
        find(out, |chip| chip.has_uuid(text(uuid)))
    }
    fn nvmlDeviceGetHandleByPciBusId_v2(id: *const c_char, out: *mut &'static Chip) {
        find(out, |chip| text(id) == format!("00000000:{:02X}:00.0", chip.bus))
    }
    fn nvmlDeviceGetMaxClockInfo(chip: &Chip, _clock: u32, out: *mut u32) { give(out, chip.max_clock_mhz) }
    fn nvmlDeviceGetClockInfo(chip: &Chip, clock: u32, out: *mut u32) {
        static SAMPLES: AtomicU32 = AtomicU32::new(0);
        let halved = clock == SM_CLOCK && fault("throttles") && SAMPLES.fetch_add(1, Relaxed) % 2 == 1;
        give(out, chip.max_clock_mhz >> u32::from(halved))
    }
    fn nvmlDeviceGetCurrentClocksThrottleReasons(_chip: &Chip, out: *mut u64) { give(out, if fault("throttles") { POWER_CAP } else { 0 }) }
    fn nvmlDeviceGetUtilizationRates(_chip: &Chip, out: *mut [u32; 2]) { give(out, [77, 0]) }
    fn nvmlDeviceGetFieldValues(_chip: &Chip, _count: i32, field: *mut [u32; 10]) {
        // An unsigned value, of a thousand times the field's number.
        let id = (*field)[0];
        give(field, [id, 0, 0, 0, 0, 0, 1, 0, id * 1000, 0])
    }
    fn nvmlDeviceGetEnforcedPowerLimit(_chip: &Chip, _out: *mut u32) { NOT_SUPPORTED }
    fn nvmlDeviceSetGpuLockedClocks(chip: &Chip, least: u32, most: u32) { change(chip, &format!("lock {least} {most}")) }
    fn nvmlDeviceResetGpuLockedClocks(chip: &Chip) { change(chip, "unlock") }
    fn nvmlDeviceSetPersistenceMode(chip: &Chip, mode: u32) { change(chip, &format!("persistence {mode}")) }
    fn nvmlDeviceGetPersistenceMode(_chip: &Chip, out: *mut u32) { give(out, 0) }
}
