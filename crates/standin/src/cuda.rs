//! The driver's calls on devices, modules and memory.

use std::ffi::{c_char, c_void};

use crate::machine::{CLOCK_MHZ, sms, under_mps, visible};
use crate::profile::profile;
use crate::{INVALID_VALUE, export, fault, give, give_text, text};

export! {
    fn cuInit(_flags: u32) {
        while fault("init-hangs") {
            std::thread::park();
        }
        if fault("stub") { 34 } else if visible().is_empty() { 100 } else { 0 }
    }
    fn cuDriverGetVersion(out: *mut i32) {
        // CUDA 12.2 has no green contexts.
        give(out, if fault("old-driver") || fault("old-ptx") { 12020 } else { 12050 })
    }
    fn cuGetErrorName(code: u32, out: *mut *const c_char) {
        let name = match code {
            _ if fault("stub") => return 34,
            2 => c"CUDA_ERROR_OUT_OF_MEMORY",
            36 => c"CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER",
            100 => c"CUDA_ERROR_NO_DEVICE",
            222 => c"CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
            700 => c"CUDA_ERROR_ILLEGAL_ADDRESS",
            917 => c"CUDA_ERROR_STREAM_DETACHED",
            _ => return give(out, std::ptr::null()) + INVALID_VALUE,
        };
        give(out, name.as_ptr())
    }
    fn cuGetErrorString(_code: u32, out: *mut *const c_char) {
        if fault("stub") { 34 } else { give(out, c"the stand-in's description".as_ptr()) }
    }

    fn cuDeviceGetCount(out: *mut i32) { give(out, visible().len() as i32) }
    fn cuDeviceGet(out: *mut i32, ordinal: i32) { give(out, ordinal) }
    fn cuDeviceGetUuid(out: *mut [u8; 16], device: i32) { give(out, [visible()[device as usize].0.uuid_byte; 16]) }
    fn cuDeviceGetUuid_v2(out: *mut [u8; 16], device: i32) { give(out, [visible()[device as usize].1; 16]) }
    fn cuDeviceGetName(out: *mut u8, _length: i32, _device: i32) { give_text(out, "Stand-in") }
    fn cuDeviceTotalMem_v2(out: *mut usize, _device: i32) { give(out, MEMORY) }
    fn cuDeviceCanAccessPeer(out: *mut i32, _device: i32, _peer: i32) { give(out, 0) }
    fn cuDeviceGetAttribute(out: *mut i32, attribute: u32, device: i32) {
        give(out, match attribute {
            2 | 3 => 1024,                                  // threads along x and y
            4 => 64,                                        // threads along z
            5 => i32::MAX,                                  // blocks along x
            6 | 7 => 65_535,                                // blocks along y and z
            13 => CLOCK_MHZ as i32 * 1000,
            16 => sms() as i32,
            17 => fault("watchdog").into(),
            33 => visible()[device as usize].0.bus.into(),
            36 => 1_000_000,                                // the memory's clock, in kHz
            37 => 4000,                                     // its bus, in bits
            38 => 1 << 20,                                  // L2
            39 => 2048,                                     // threads on an SM
            75 => profile().compute_capability.0,
            76 => profile().compute_capability.1,
            97 => 96 << 10,                                 // shared memory, opted in
            133 => under_mps().into(),
            _ => 0,
        })
    }


    fn cuModuleLoadDataEx(out: *mut usize, _image: *const c_char) { if fault("old-ptx") { 222 } else { give(out, 1) } }
    fn cuModuleUnload(_module: usize) { 0 }
    fn cuModuleGetFunction(out: *mut *mut String, _module: usize, name: *const c_char) {
        if text(name) == "missing" { 500 } else { give(out, Box::into_raw(Box::new(text(name).to_owned()))) }
    }
    fn cuFuncGetParamInfo(name: *const String, index: usize, _offset: *mut usize, size: *mut usize) {
        if index < crate::plain::parameters(&*name) { give(size, 8) } else { 1 }
    }
    fn cuFuncGetAttribute(out: *mut i32, attribute: u32, _function: usize) {
        give(out, match attribute { 0 => 1024, 8 => 48 << 10, _ => 0 })
    }
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(out: *mut i32, _function: usize, threads: i32, shared: usize) {
        give(out, (2048 / threads).min((96 << 10) / shared.max(3 << 10) as i32))
    }
    fn cuFuncSetAttribute(_function: usize, _attribute: u32, _value: i32) { 0 }

    fn cuMemAlloc_v2(out: *mut *mut c_void, size: usize) { if size > MEMORY { 2 } else { give(out, libc::calloc(size, 1)) } }
    fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize) { give(free, MEMORY / 2) + give(total, MEMORY) }
    fn cuMemHostAlloc(out: *mut *mut c_void, size: usize, _flags: u32) { cuMemAlloc_v2(out, size) }
    fn cuMemFree_v2(memory: *mut c_void) { libc::free(memory); 0 }
    fn cuMemFreeHost(memory: *mut c_void) { cuMemFree_v2(memory) }
    fn cuMemcpy(to: *mut u8, from: *const u8, size: usize) { to.copy_from(from, size); 0 }
    fn cuMemsetD8_v2(memory: *mut u8, byte: u8, size: usize) { memory.write_bytes(byte, size); 0 }
}

const MEMORY: usize = 1 << 30;
