//! How a program ends: its exit status, and the one place where errors are printed.

use std::io::{self, Write};
use std::process::ExitCode;

use settings::printable;

pub const SIGPIPE: u8 = 13;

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

/// Prints any error, and gives the exit status. A [`UsageError`] gives 2.
pub fn finish(result: anyhow::Result<Exit>) -> ExitCode {
    let is_broken_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    ExitCode::from(match result {
        Ok(Exit::Done) => 0,
        Ok(Exit::ExpectationFailed) => 3,
        Ok(Exit::Signal(signal)) => 128 + signal,
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => 128 + SIGPIPE,
        Err(error) => {
            note(&format!("error: {}", printable(&format!("{error:#}"))));
            if error.is::<UsageError>() { 2 } else { 1 }
        }
    })
}
