//! How `jostle` ends, and where its output goes.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use harness::BadInput;
use instruments::exit::SIGPIPE;
pub(crate) use instruments::exit::{Exit, UsageError, note, print};
use orchestrator::PlanError;

/// In place of a file's name.
pub(crate) const STDOUT: &str = "-";

/// Takes an error for a fault in what the user typed.
pub(crate) fn usage(error: anyhow::Error) -> UsageError {
    UsageError(format!("{error:#}"))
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

pub(crate) fn finish(result: anyhow::Result<Exit>) -> ExitCode {
    instruments::exit::finish(match result {
        Err(error) if report::is_broken_pipe(&error) => Ok(Exit::Signal(SIGPIPE)),
        Err(error) if error.is::<PlanError>() || error.is::<BadInput>() => Err(usage(error).into()),
        other => other,
    })
}
