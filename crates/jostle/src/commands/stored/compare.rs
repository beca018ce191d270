//! `jostle compare`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::open::open;
use crate::exit::{Exit, UsageError, print};

#[derive(clap::Args)]
pub(crate) struct Compare {
    a: PathBuf,
    b: PathBuf,
    /// Exit with 3 if a figure is worse by more than this, if B is incomplete, or if a fingerprint's verdict changed
    #[arg(long, value_name = "PERCENT", value_parser = settings::units::percent)]
    threshold: Option<f64>,
    #[arg(long)]
    json: bool,
}

impl Compare {
    pub(crate) fn run(&self) -> Result<Exit> {
        let ((a_folder, a), (b_folder, b)) = (open(&self.a)?, open(&self.b)?);
        let compared = a.compare(&*b, [&a_folder, &b_folder], self.threshold)?;
        print(&if self.json { compared.json + "\n" } else { compared.text })?;
        if compared.fails {
            return Ok(Exit::ExpectationFailed);
        }
        ensure!(
            compared.is_comparable,
            UsageError(
                "they have no figure in common: points go by their swept values, and tasks by name"
                    .into()
            )
        );
        Ok(Exit::Done)
    }
}
