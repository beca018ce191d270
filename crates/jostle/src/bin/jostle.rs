//! The orchestrator's command line.

use std::process::ExitCode;

use clap::Parser;
use jostle::commands::Cli;

pub(crate) fn main() -> ExitCode {
    jostle::exit::finish(Cli::parse().run())
}
