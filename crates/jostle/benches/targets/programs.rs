//! The other programs, built into this one, so that the bundle holds their shared code once.

use std::path::PathBuf;
use std::process::ExitCode;

#[path = "../../examples/harness/main.rs"]
mod harness;

/// The `main` of the program whose name this one was called by.
pub(crate) fn called_for() -> Option<fn() -> ExitCode> {
    let called = PathBuf::from(std::env::args_os().next()?);
    match called.file_name()?.to_str()? {
        "harness" => Some(harness::main),
        "jostle" => Some(jostle::commands::main),
        name => instruments::ALL
            .into_iter()
            .find(|(command, _)| command().get_name() == name)
            .map(|(_, main)| main),
    }
}
