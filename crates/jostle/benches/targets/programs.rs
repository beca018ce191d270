//! The other programs, built into this one, so that the bundle holds their shared code once.

use std::path::PathBuf;
use std::process::ExitCode;

#[path = "../../src/bin/constant_cycles_kernel.rs"]
mod constant_cycles_kernel;
#[path = "../../src/bin/copy_contender.rs"]
mod copy_contender;
#[path = "../../src/bin/copy_monitor.rs"]
mod copy_monitor;
#[path = "../../examples/harness/main.rs"]
mod harness;
#[path = "../../src/bin/jostle.rs"]
mod jostle;
#[path = "../../src/bin/measure_launch_oh.rs"]
mod measure_launch_oh;
#[path = "../../src/bin/preemption_logger.rs"]
mod preemption_logger;

/// The `main` of the program whose name this one was called by.
pub(crate) fn called_for() -> Option<fn() -> ExitCode> {
    let called = PathBuf::from(std::env::args_os().next()?);
    Some(match called.file_name()?.to_str()? {
        "constant_cycles_kernel" => constant_cycles_kernel::main,
        "copy_contender" => copy_contender::main,
        "copy_monitor" => copy_monitor::main,
        "harness" => harness::main,
        "jostle" => jostle::main,
        "measure_launch_oh" => measure_launch_oh::main,
        "preemption_logger" => preemption_logger::main,
        _ => return None,
    })
}
