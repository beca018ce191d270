//! How a program ends: its exit status, and the one place where errors are printed.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use harness::BadInput;
use orchestrator::PlanError;

/// In place of a file's name.
pub(crate) const STDOUT: &str = "-";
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

/// Writes to a file, or to standard output.
pub(crate) fn write_to(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let write = || {
        let sink: Box<dyn Write> = if path == STDOUT {
            Box::new(std::io::stdout())
        } else {
            Box::new(File::create(path)?)
        };
        let mut sink = BufWriter::with_capacity(1 << 16, sink);
        write(&mut sink).and_then(|()| Ok(sink.flush()?))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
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
        Err(error) if report::is_broken_pipe(&error) => 128 + SIGPIPE,
        Err(error) => {
            note(&format!("error: {}", report::printable(&format!("{error:#}"))));
            let is_usage =
                error.is::<UsageError>() || error.is::<PlanError>() || error.is::<BadInput>();
            if is_usage { 2 } else { 1 }
        }
    })
}
