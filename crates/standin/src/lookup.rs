//! Looking the driver's functions up by name.

use std::ffi::c_char;

use crate::{contexts, cuda, export, give, green, text};

export! {
    fn cuGetProcAddress_v2(name: *const c_char, out: *mut usize, _version: i32, _flags: u64, _found: usize) {
        give(out, match text(name) {
            "cuGetProcAddress" => cuGetProcAddress_v2 as *const (),
            "cuInit" => cuda::cuInit as _,
            "cuDeviceGetAttribute" => cuda::cuDeviceGetAttribute as _,
            "cuDevicePrimaryCtxRetain" => contexts::cuDevicePrimaryCtxRetain as _,
            "cuCtxCreate" => contexts::cuCtxCreate_v2 as _,
            "cuCtxDestroy" => contexts::cuCtxDestroy_v2 as _,
            "cuCtxSetCurrent" => contexts::cuCtxSetCurrent as _,
            "cuCtxGetCurrent" => contexts::cuCtxGetCurrent as _,
            "cuCtxPushCurrent" => contexts::cuCtxPushCurrent_v2 as _,
            "cuCtxGetDevResource" => green::cuCtxGetDevResource as _,
            other => panic!("the stand-in does not look up {other}"),
        } as usize)
    }
}
