//! The run of an experiment.

use std::io::Write;

use anyhow::Result;
use model::run::Run;
use records::RunFolder;
use report::export::csv;
use report::{RunReport, terminal};

use crate::commands::stored::result::{Compared, Rendered, StoredResult, same_type};

impl StoredResult for Run {
    fn open(folder: &RunFolder) -> Result<Self> {
        let mut run = folder.load()?;
        orchestrator::migrate_settings(&mut run);
        Ok(run)
    }

    fn render(&self, folder: &RunFolder) -> Result<Rendered> {
        let summary = analysis::summarise(self, folder)?;
        let report = RunReport::read(self, &summary, folder)?;
        let (plots, page) = (report.charts(), report.html());
        Ok(Rendered { text: terminal::render(self, &summary), plots, page, summary: Some(summary) })
    }

    fn missing_records(&self, folder: &RunFolder) -> Option<String> {
        folder.missing_records(self)
    }

    fn tables(&self) -> &'static [&'static str] {
        &csv::TABLES
    }

    fn write_table(&self, table: &str, folder: &RunFolder, out: &mut dyn Write) -> Result<()> {
        csv::write(table, self, folder, out)
    }

    fn timeline(&self) -> Result<&Run> {
        Ok(self)
    }

    fn compare(
        &self,
        b: &dyn StoredResult,
        [a_folder, b_folder]: [&RunFolder; 2],
        threshold: Option<f64>,
    ) -> Result<Compared> {
        let sides = [(self, a_folder), (same_type(self, b)?, b_folder)];
        Compared::of_metrics(threshold, |tolerance| analysis::compare::runs(sides, tolerance))
    }
}
