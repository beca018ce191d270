//! `jostle report`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use report::chart::{holds_figures, write_figures};

use super::messages::{warn, would_lose};
use super::open::open;
use super::result::Rendered;
use crate::exit::print;

#[derive(clap::Args)]
pub(crate) struct Report {
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Write each plot here as SVG, PDF and CSV; for several results, into folders 0, 1 and so on
    #[arg(long, value_name = "DIR")]
    figures: Option<PathBuf>,
}

impl Report {
    pub(crate) fn run(&self) -> Result<()> {
        let all: Vec<_> = self.folders.iter().map(|path| open(path)).collect::<Result<_>>()?;
        let mut printed = Ok(());
        for (index, (folder, stored)) in all.iter().enumerate() {
            let figures = self.figures.as_ref().map(|out| match all.len() {
                1 => out.clone(),
                _ => out.join(index.to_string()),
            });
            ensure!(figures.is_none() || stored.has_plots(), stored.lacks("figures"));
            let missing = stored.missing_records(folder);
            if let Some((missing, out)) = missing.as_ref().zip(figures.as_deref()) {
                ensure!(!holds_figures(out), would_lose(folder, missing, out));
            }
            let kept = missing.filter(|_| folder.holds_report());
            folder.remove_abandoned_drafts();
            let rendered @ Rendered { text, plots, .. } = &stored.render(folder)?;
            let saved = if kept.is_none() { rendered.save(folder) } else { Ok(()) };
            let drawn = figures.map(|out| write_figures(plots, &out));
            // A folder that cannot be written is still shown, and a closed pipe loses no file.
            printed = printed
                .and_then(|()| print(&format!("{}{text}", if index > 0 { "\n" } else { "" })));
            if let Some(missing) = kept {
                warn(&format!(
                    "in {folder}, {missing}, so this shows only what is left. \
                     The report that was there is kept: remove report.html and any summary.json to replace it"
                ));
            }
            match (drawn.transpose()?, saved) {
                (Some(()), Err(error)) => warn(&format!("the plots are drawn, but {error:#}")),
                (_, saved) => saved?,
            }
        }
        Ok(printed?)
    }
}
