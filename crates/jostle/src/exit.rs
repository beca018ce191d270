//! How a program ends: its exit status, and the one place where errors are printed.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use harness::BadInput;
use orchestrator::PlanError;

const SIGPIPE: u8 = 13;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Done,
    ExpectationFailed,
    Signal(u8),
}

/// Something wrong with what the user typed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// Writes to standard output. Unlike `print!`, a closed pipe is an error and not a panic.
pub fn print(text: &str) -> std::io::Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

/// Writes a line to standard error, if there is one to write to.
pub fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub fn finish(result: anyhow::Result<Exit>) -> ExitCode {
    ExitCode::from(match result {
        Ok(Exit::Done) => 0,
        Ok(Exit::ExpectationFailed) => 3,
        Ok(Exit::Signal(signal)) => 128 + signal,
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|io: &std::io::Error| io.kind() == ErrorKind::BrokenPipe) =>
        {
            128 + SIGPIPE
        }
        Err(error) => {
            note(&format!("error: {}", report::printable(&format!("{error:#}"))));
            let is_usage =
                error.is::<UsageError>() || error.is::<PlanError>() || error.is::<BadInput>();
            if is_usage { 2 } else { 1 }
        }
    })
}
