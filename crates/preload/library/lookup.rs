//! Giving the hooks to programs that look the driver's functions up, by `dlsym` or `cuGetProcAddress`.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int};

use crate::driver::{self, Address, Dlsym, RTLD_NEXT, SUCCESS, Status};
use crate::hooks::{HOOKS, Hook};

/// Puts a hook in place of the function that `cuGetProcAddress` has written to `out`.
///
/// # Safety
/// The arguments are those of the call that gave `status`.
pub(crate) unsafe fn replace(
    status: Status,
    name: *const c_char,
    version: c_int,
    out: *mut Address,
) -> Status {
    // SAFETY: the driver has accepted both pointers.
    unsafe {
        if status == SUCCESS && !out.read().is_null() {
            let name = CStr::from_ptr(name).to_bytes();
            let is_asked_for = |hook: &&Hook| {
                let unversioned = hook.symbol.to_bytes().split(|&byte| byte == b'_').next();
                unversioned == Some(name) && hook.since <= version
            };
            HOOKS.iter().rfind(is_asked_for).inspect(|hook| out.write(hook.address));
        }
    }
    status
}

fn hook_named(name: &CStr) -> Option<&'static Hook> {
    HOOKS.iter().find(|hook| hook.symbol == name)
}

/// `dlsym` for a hooked name in a library that the program opened.
unsafe extern "C" fn hooked_dlsym(library: Address, name: *const c_char) -> Address {
    // SAFETY: the arguments are the program's own to `dlsym`.
    let (name, real) = (unsafe { CStr::from_ptr(name) }, driver::real_dlsym());
    // The program's own lookup comes last, so that `dlerror` tells of it.
    let drivers = driver::loaded_function(name);
    // SAFETY: as above.
    let found = unsafe { real(library, name.as_ptr()) };
    hook_named(name).filter(|_| drivers == Some(found)).map_or(found, |hook| hook.address)
}

/// The function that is to answer a call of `dlsym`. A search of every library finds the exported hooks.
unsafe extern "C" fn route(library: Address, name: *const c_char) -> Dlsym {
    let is_opened = !library.is_null() && library != RTLD_NEXT;
    // SAFETY: `dlsym` takes a name that ends in NUL.
    let is_hooked = is_opened && hook_named(unsafe { CStr::from_ptr(name) }).is_some();
    if is_hooked { hooked_dlsym } else { driver::real_dlsym() }
}

/// The C library finds `RTLD_NEXT` and `RTLD_DEFAULT` from its caller's address, so this jumps to it.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym(library: Address, name: *const c_char) -> Address {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "push rdi", "push rsi", "sub rsp, 8",
        "call {route}",
        "add rsp, 8", "pop rsi", "pop rdi",
        "jmp rax",
        route = sym route,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x29, x30, [sp, #-32]!", "stp x0, x1, [sp, #16]",
        "bl {route}",
        "mov x16, x0",
        "ldp x0, x1, [sp, #16]", "ldp x29, x30, [sp], #32",
        "br x16",
        route = sym route,
    );
}
