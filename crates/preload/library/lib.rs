//! Preloaded into a CUDA program, this puts the program's work in green contexts.
//!
//! It replaces the few driver functions that make or bind a context, so launches never pass through it.
//! It goes last in `LD_PRELOAD` and calls the driver directly, so any other preloaded library sits
//! between the program and it.

#![allow(non_snake_case, reason = "the symbols have the driver's names")]
#![allow(unreachable_pub, reason = "`interface` is public in the crate that embeds this one")]

mod driver;
mod green;
mod hooks;
mod interface;
mod lookup;
mod report;

use std::sync::OnceLock;

use interface::{SMS_VARIABLE, SmRange};

/// The SMs that the program is confined to, if it is.
fn range() -> Option<SmRange> {
    static RANGE: OnceLock<Option<SmRange>> = OnceLock::new();
    let read = |text: String| {
        text.parse().unwrap_or_else(|cause| fail(format_args!("{SMS_VARIABLE}={text}: {cause}")))
    };
    *RANGE.get_or_init(|| std::env::var(SMS_VARIABLE).ok().map(read))
}

/// Ends the program, which must not run unconfined. Its exit handlers could call the driver again.
fn fail(cause: std::fmt::Arguments) -> ! {
    unsafe extern "C" {
        safe fn _exit(status: i32) -> !;
    }
    // In one write, since a program's processes tend to fail together.
    let message = format!("jostle: cannot confine this program: {cause}\n");
    eprint!("{message}");
    _exit(1)
}
