//! The driver functions that this library replaces. A linked program finds them by their names.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each caller keeps the driver's contract")]

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::driver::{Address, Device, Handle, SUCCESS, Status, call, symbol};
use crate::{green, lookup, range, report};

const MULTIPROCESSOR_COUNT: c_int = 16;
const SCHEDULING_FLAGS: u32 = 0x7;
const NOT_SUPPORTED: Status = 801;

/// One version of a driver function.
pub(crate) struct Hook {
    /// As `dlsym` takes it. `cuGetProcAddress` takes it without any `_v2`.
    pub(crate) symbol: &'static CStr,
    /// The first CUDA version for which `cuGetProcAddress` gives it.
    pub(crate) since: c_int,
    pub(crate) address: Address,
}

/// Exports each function, and lists them all, with a function's versions from oldest to newest.
macro_rules! hooks {
    ($($(#[$doc:meta])* $since:literal fn $name:ident($($arg:ident: $type:ty),*) $body:block)*) => {
        $(
            $(#[$doc])*
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($arg: $type),*) -> Status {
                unsafe { own::$name($($arg),*) }
            }
        )*
        /// An exported name could stand for an earlier library's function, so lookups are given these.
        mod own {
            use super::*;
            $(pub(super) unsafe extern "C" fn $name($($arg: $type),*) -> Status { unsafe { $body } })*
        }
        pub(crate) const HOOKS: &[Hook] =
            &[$(Hook { symbol: symbol!($name), since: $since, address: own::$name as Address }),*];
    };
}

hooks! {
    2000 fn cuInit(flags: u32) {
        static REPORTED_BY: AtomicU32 = AtomicU32::new(0);
        if REPORTED_BY.load(Relaxed) != std::process::id() {
            report::initialising();
            REPORTED_BY.store(std::process::id(), Relaxed);
        }
        call!(cuInit(flags))
    }
    11030 fn cuGetProcAddress(name: *const c_char, out: *mut Address, version: c_int, flags: u64) {
        lookup::replace(call!(cuGetProcAddress(name, out, version, flags)), name, version, out)
    }
    12000 fn cuGetProcAddress_v2(name: *const c_char, out: *mut Address, version: c_int, flags: u64, found: Address) {
        lookup::replace(call!(cuGetProcAddress_v2(name, out, version, flags, found)), name, version, out)
    }

    4000 fn cuCtxSetCurrent(context: Handle) {
        green::instead_of(context).map_or_else(|status| status, |own| call!(cuCtxSetCurrent(own)))
    }
    2000 fn cuCtxPushCurrent(context: Handle) {
        green::instead_of(context).map_or_else(|status| status, |own| call!(cuCtxPushCurrent(own)))
    }
    4000 fn cuCtxPushCurrent_v2(context: Handle) {
        green::instead_of(context).map_or_else(|status| status, |own| call!(cuCtxPushCurrent_v2(own)))
    }

    2000 fn cuCtxCreate(out: *mut Handle, flags: u32, device: Device) {
        create(out, flags, device).unwrap_or_else(|| call!(cuCtxCreate(out, flags, device)))
    }
    3020 fn cuCtxCreate_v2(out: *mut Handle, flags: u32, device: Device) {
        create(out, flags, device).unwrap_or_else(|| call!(cuCtxCreate_v2(out, flags, device)))
    }
    11040 fn cuCtxCreate_v3(out: *mut Handle, affinity: Address, count: c_int, flags: u32, device: Device) {
        create(out, flags, device).unwrap_or_else(|| call!(cuCtxCreate_v3(out, affinity, count, flags, device)))
    }
    12050 fn cuCtxCreate_v4(out: *mut Handle, params: Address, flags: u32, device: Device) {
        create(out, flags, device).unwrap_or_else(|| call!(cuCtxCreate_v4(out, params, flags, device)))
    }
    2000 fn cuCtxDestroy(context: Handle) {
        if green::destroy_created(context) { SUCCESS } else { call!(cuCtxDestroy(context)) }
    }
    4000 fn cuCtxDestroy_v2(context: Handle) {
        if green::destroy_created(context) { SUCCESS } else { call!(cuCtxDestroy_v2(context)) }
    }
    7000 fn cuDevicePrimaryCtxReset(device: Device) {
        green::destroy_for_primary(device);
        call!(cuDevicePrimaryCtxReset(device))
    }
    11000 fn cuDevicePrimaryCtxReset_v2(device: Device) {
        green::destroy_for_primary(device);
        call!(cuDevicePrimaryCtxReset_v2(device))
    }

    /// Libraries size their grids by the count of SMs, and a cooperative launch must fit.
    2000 fn cuDeviceGetAttribute(out: *mut c_int, attribute: c_int, device: Device) {
        let status = call!(cuDeviceGetAttribute(out, attribute, device));
        if let Some(range) = range().filter(|_| status == SUCCESS && attribute == MULTIPROCESSOR_COUNT) {
            *out = (range.end - range.first) as c_int;
        }
        status
    }
    /// A green context of the program's own could have any SMs.
    12040 fn cuGreenCtxCreate(out: Address, description: Handle, device: Device, flags: u32) {
        if range().is_none() {
            return call!(cuGreenCtxCreate(out, description, device, flags));
        }
        eprintln!("jostle: a confined program cannot make green contexts of its own");
        NOT_SUPPORTED
    }
}

/// Creates a green context in place of a plain one, if the program is confined.
unsafe fn create(out: *mut Handle, flags: u32, device: Device) -> Option<Status> {
    let range = range()?;
    // A green context waits as its device's primary context does. This also checks the device.
    let status = unsafe { call!(cuDevicePrimaryCtxSetFlags_v2(device, flags & SCHEDULING_FLAGS)) };
    if status == SUCCESS {
        unsafe { out.write(green::create_and_push(device, range)) };
    }
    Some(status)
}
