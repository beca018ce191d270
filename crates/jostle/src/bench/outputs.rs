//! Where the harness's results go.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use model::bench::Bench;
use records::RunFolder;

use crate::commands::rebuild_report;
use crate::exit::{STDOUT, UsageError, print, write_to};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Outputs {
    /// The result folder, which must be new or empty [default: results/NAME-TIMESTAMP]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Write Markdown here. It goes to standard output too, unless a FILE is `-`
    #[arg(long, alias = "md", value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write a line for each configuration
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write all that was found, as the folder's bench.json has it
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a line for each launch
    #[arg(long, value_name = "FILE")]
    samples_csv: Option<PathBuf>,
}

fn write_if(
    path: Option<&PathBuf>,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    path.map_or(Ok(()), |path| write_to(path, write))
}

impl Outputs {
    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.markdown, &self.csv, &self.json, &self.samples_csv].into_iter().flatten()
    }

    /// Before anything is measured.
    pub(super) fn check(&self) -> Result<()> {
        if let Some(path) = self.files().duplicates().next() {
            return Err(UsageError(format!("two outputs would go to {}", path.display())).into());
        }
        for path in self.files() {
            ensure!(
                !RunFolder::is_stored(path),
                UsageError(format!(
                    "{} is part of a stored result: name another file",
                    path.display()
                ))
            );
            let folder = path
                .parent()
                .filter(|&folder| folder != Path::new("") && Some(folder) != self.out.as_deref());
            ensure!(
                folder.is_none_or(Path::is_dir) && !path.is_dir(),
                UsageError(format!(
                    "cannot write {}: it must be a file in a folder that exists",
                    path.display()
                ))
            );
        }
        Ok(())
    }

    pub(super) fn write(&self, bench: &Bench, folder: &RunFolder) -> Result<()> {
        let markdown = report::bench::markdown(bench);
        let written = [
            rebuild_report(bench, folder).map(drop),
            write_if(self.markdown.as_ref(), |out| Ok(out.write_all(markdown.as_bytes())?)),
            write_if(self.csv.as_ref(), |out| report::csv::write(&bench.rows, out)),
            write_if(self.json.as_ref(), |out| {
                Ok(writeln!(out, "{}", serde_json::to_string_pretty(bench)?)?)
            }),
            write_if(self.samples_csv.as_ref(), |out| {
                report::bench::write_samples(bench, folder, out)
            }),
        ];
        if self.files().all(|path| path != STDOUT) {
            print(&format!("{markdown}\nResults are in {folder}\n"))?;
        }
        written.into_iter().collect()
    }
}
