//! Stand-ins for `libcuda` and NVML, which tests load in their place to inject faults. It is never
//! shipped, and no measurement comes from it.
//!
//! It poses as two GPUs and a MIG instance, behind a CUDA 12.5 driver. Each stream is a thread.
//! `STANDIN_GPU` picks the kind of GPU, `STANDIN_FAULT` picks a fault, and `STANDIN_LOG` names a file
//! that gets a line for each launch. `STANDIN_TIMELINE` names one that also gets a line as each ends.

#![allow(non_snake_case, reason = "the symbols have the driver's names")]
#![allow(
    unreachable_pub,
    clippy::missing_safety_doc,
    clippy::undocumented_unsafe_blocks,
    reason = "the driver's contract holds"
)]

mod contexts;
mod cuda;
mod green;
mod kernels;
mod lookup;
mod machine;
mod nvml;
mod plain;
mod profile;
mod streams;
mod work;

pub use machine::{CHIPS, Chip, MIG_UUID};

const INVALID_VALUE: u32 = 1;

fn fault(name: &str) -> bool {
    std::env::var("STANDIN_FAULT").is_ok_and(|fault| fault == name)
}

/// The number in a fault of the form `NAME=NUMBER`.
fn numbered_fault(name: &str) -> Option<u32> {
    std::env::var("STANDIN_FAULT").ok()?.strip_prefix(name)?.strip_prefix('=')?.parse().ok()
}

/// Appends a line to the file that `variable` names, if it is set.
fn log(variable: &str, line: &str) {
    if let Ok(path) = std::env::var(variable) {
        let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
        std::io::Write::write_all(&mut file, format!("{line}\n").as_bytes()).unwrap();
    }
}

/// Writes a result through a pointer, and returns success.
unsafe fn give<T>(out: *mut T, value: T) -> u32 {
    unsafe { out.write(value) };
    0
}

unsafe fn give_text(out: *mut u8, text: &str) -> u32 {
    unsafe { out.copy_from(format!("{text}\0").as_ptr(), text.len() + 1) };
    0
}

unsafe fn text<'a>(pointer: *const std::ffi::c_char) -> &'a str {
    unsafe { std::ffi::CStr::from_ptr(pointer) }.to_str().unwrap()
}

/// Exports each function under its own name, with a status as its result.
macro_rules! export {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        pub unsafe extern "C" fn $name($($arg: $type),*) -> u32 {
            unsafe { $body }
        }
    )*};
}
use export;

/// A launch's argument, by its place.
macro_rules! arg {
    ($args:ident[$index:literal]: $type:ty) => {
        $args.add($index).read().cast::<$type>().read_unaligned()
    };
}
use arg;
