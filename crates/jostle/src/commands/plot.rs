//! `jostle plot`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;
use model::Nanos;
use report::chart::write_figures;
use report::logs::{Log, timeline};

use crate::exit::usage;

#[derive(clap::Args)]
pub(super) struct Plot {
    /// The output of a `preemption_logger` in each. Its lane is named after the file
    #[arg(required = true, value_name = "FILE")]
    logs: Vec<PathBuf>,
    /// How much to show, from the middle of the time for which all ran
    #[arg(long, value_name = "TIME", default_value = "20ms", value_parser = settings::units::duration)]
    window: Nanos,
    /// Write the plot here as SVG, PDF and CSV
    #[arg(long, value_name = "DIR")]
    figures: PathBuf,
}

impl Plot {
    pub(super) fn run(&self) -> Result<()> {
        let read = |path: &PathBuf| {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let log = || Log::parse(&name, &std::fs::read_to_string(path)?);
            log().with_context(|| format!("cannot read {}", path.display()))
        };
        let logs: Vec<_> = self.logs.iter().map(read).try_collect().map_err(usage)?;
        write_figures(&[timeline(&logs, self.window).map_err(usage)?], &self.figures)
    }
}
