//! Reaching the driver's own functions, past the ones that this library exports.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::fail;

pub(crate) type Status = c_int;
pub(crate) type Device = c_int;
/// A context, a module or any other handle of the driver's.
pub(crate) type Handle = usize;
pub(crate) type Address = *mut c_void;
pub(crate) type Dlsym = unsafe extern "C" fn(Address, *const c_char) -> Address;

pub(crate) const SUCCESS: Status = 0;
pub(crate) const RTLD_NEXT: Address = usize::MAX as Address;
const RTLD_NOW: c_int = 2;
const RTLD_NOLOAD: c_int = 4;

unsafe extern "C" {
    fn dlopen(file: *const c_char, flags: c_int) -> Address;
    fn dlvsym(library: Address, name: *const c_char, version: *const c_char) -> Address;
}

/// The C library's `dlsym`.
pub(crate) fn real_dlsym() -> Dlsym {
    /// Since it moved into `libc`, and before that on x86-64 and on aarch64.
    const VERSIONS: [&CStr; 3] = [c"GLIBC_2.34", c"GLIBC_2.2.5", c"GLIBC_2.17"];
    static DLSYM: OnceLock<Dlsym> = OnceLock::new();
    // Not `get_or_init`: a lock held across a call to the loader can deadlock with the loader's own.
    if let Some(&known) = DLSYM.get() {
        return known;
    }
    // SAFETY: the names end in NUL, and every version of the function has this type.
    let find = |version: &CStr| unsafe {
        std::mem::transmute::<Address, Option<Dlsym>>(dlvsym(
            RTLD_NEXT,
            c"dlsym".as_ptr(),
            version.as_ptr(),
        ))
    };
    let found = VERSIONS.into_iter().find_map(find);
    let found = found.unwrap_or_else(|| fail(format_args!("the C library is not glibc")));
    *DLSYM.get_or_init(|| found)
}

fn find(name: &CStr, flags: c_int) -> Option<Address> {
    // SAFETY: the names end in NUL, and the library is never closed.
    unsafe {
        let driver = dlopen(c"libcuda.so.1".as_ptr(), flags);
        let address = if driver.is_null() { driver } else { real_dlsym()(driver, name.as_ptr()) };
        (!address.is_null()).then_some(address)
    }
}

/// The driver's function, if the program has loaded the driver.
pub(crate) fn loaded_function(name: &CStr) -> Option<Address> {
    find(name, RTLD_NOW | RTLD_NOLOAD)
}

pub(crate) fn function(name: &CStr) -> Address {
    find(name, RTLD_NOW).unwrap_or_else(|| {
        fail(format_args!("libcuda.so.1 has no {name:?}; green contexts need a CUDA 12.5 driver"))
    })
}

/// A function's name as the loader takes it.
macro_rules! symbol {
    ($name:ident) => {
        const {
            match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            }
        }
    };
}
pub(crate) use symbol;

/// Calls the driver's function. The arguments must have the types that the driver declares.
macro_rules! call {
    ($name:ident($($arg:expr),*)) => {{
        use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
        use $crate::driver::{Address, Status, call, function, symbol};
        static ADDRESS: AtomicPtr<std::ffi::c_void> = AtomicPtr::new(std::ptr::null_mut());
        if ADDRESS.load(Relaxed).is_null() {
            ADDRESS.store(function(symbol!($name)), Relaxed);
        }
        let own: unsafe extern "C" fn($(call!(@type $arg)),*) -> Status =
            std::mem::transmute_copy::<Address, _>(&ADDRESS.load(Relaxed));
        own($($arg),*)
    }};
    (@type $arg:expr) => { _ };
}
pub(crate) use call;

/// As [`call`], and ends the program if the call fails.
macro_rules! require {
    ($name:ident $args:tt) => {
        match $crate::driver::call!($name $args) {
            $crate::driver::SUCCESS => {}
            status => $crate::fail(format_args!("{} gave error {status}", stringify!($name))),
        }
    };
}
pub(crate) use require;
