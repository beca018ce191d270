//! The kernels that have no stamps: the harness's own, and some that stand for a user's.

use std::ffi::c_void;
use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use ::kernels::abi::Reading;

use crate::kernels::{read, write};
use crate::machine::{CLOCK_MHZ, timer};
use crate::work::{FAULT, Work, spend};
use crate::{arg, fault};

/// How many parameters a kernel has. Each is of 8 bytes.
pub(crate) fn parameters(name: &str) -> usize {
    if name.starts_with("move_") { 3 } else { 1 }
}

/// A pointer to each argument in the buffer that a launch's `extra` gives, if it has the right size.
pub(crate) unsafe fn unpack(name: &str, extra: *const usize) -> Option<Vec<*const c_void>> {
    let [1, buffer, 2, size, 0] = (unsafe { extra.cast::<[usize; 5]>().read() }) else {
        return None;
    };
    let pointers = (0..parameters(name)).map(|index| (buffer + 8 * index) as *const c_void);
    (unsafe { read::<usize>(size as u64) } == 8 * parameters(name)).then(|| pointers.collect())
}

/// The SM clock, as a hold finds it. There are two holds to a sample.
fn clock() -> u64 {
    static HOLDS: AtomicU64 = AtomicU64::new(0);
    let slow = fault("slow") || (fault("throttles") && HOLDS.fetch_add(1, SeqCst) / 2 % 4 == 3);
    CLOCK_MHZ * if slow { 58 } else { 100 } / 100
}

pub(crate) unsafe fn bind(
    name: &str,
    blocks: u64,
    threads: u64,
    args: *const *const c_void,
) -> Option<Work> {
    unsafe {
        Some(match name {
            "empty" => Box::new(|| ()),
            "hold" => {
                let (released, reading, limit) =
                    (arg!(args[0]: u64), arg!(args[1]: u64), arg!(args[2]: u64));
                Box::new(move || {
                    let (start, is_held) = (timer(), || read::<u32>(released) == 0);
                    while is_held() && timer() - start <= limit {
                        std::thread::yield_now();
                    }
                    write(
                        reading,
                        0,
                        Reading { cycles: clock(), ns: 1000, gave_up: is_held().into() },
                    );
                })
            }
            "digest" => {
                let (bytes, size, parts) =
                    (arg!(args[0]: usize), arg!(args[1]: usize), arg!(args[2]: u64));
                Box::new(move || {
                    let mut hasher = DefaultHasher::new();
                    hasher.write(std::slice::from_raw_parts(bytes as *const u8, size));
                    write(parts, 0, hasher.finish());
                })
            }
            // With a wait of 666 ns it faults, and with one of 667 it never ends.
            "wait_for" => {
                let ns = arg!(args[0]: u64);
                Box::new(move || match ns {
                    666 => FAULT.store(700, SeqCst),
                    667 => std::thread::sleep(std::time::Duration::MAX),
                    _ => spend(ns),
                })
            }
            // Fastest with 4,096 threads in all, in blocks of 128 or 256. `move_once` has no loop,
            // and `move_tiled` faults in blocks of over 512 threads.
            _ if name.starts_with("move_") => {
                let (from, to, count) =
                    (arg!(args[0]: usize), arg!(args[1]: usize), arg!(args[2]: u64));
                let moved = if name == "move_once" { count.min(blocks * threads) } else { count };
                let bytes = moved as usize * name["move_".len()..].parse().unwrap_or(4);
                let (faults, noisy) = (name == "move_tiled" && threads > 512, name == "move_noisy");
                let off = (blocks * threads).ilog2().abs_diff(12)
                    + u32::from(![128, 256].contains(&threads));
                Box::new(move || {
                    FAULT.fetch_max(if faults { 700 } else { 0 }, SeqCst);
                    (to as *mut u8).copy_from(from as *const u8, bytes);
                    if noisy {
                        write(to as u64, 0, timer());
                    }
                    spend(100_000 + 10_000 * u64::from(off));
                })
            }
            _ => return None,
        })
    }
}
