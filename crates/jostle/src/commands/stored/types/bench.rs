//! A result of the harness, from `jostle bench` or `jostle tune`.

use std::io::Write;

use anyhow::{Result, bail};
use model::bench::Bench;
use model::run::Run;
use records::RunFolder;
use report::BenchReport;

use crate::commands::stored::result::{Compared, Rendered, StoredResult, same_type};
use crate::exit::UsageError;

impl StoredResult for Bench {
    fn render(&self, folder: &RunFolder) -> Result<Rendered> {
        let report = BenchReport::read(self, folder)?;
        Ok(Rendered {
            text: report::bench::markdown(self),
            plots: report.charts(),
            page: report.html(),
            summary: None,
        })
    }

    fn missing_records(&self, folder: &RunFolder) -> Option<String> {
        folder.missing_samples(self)
    }

    fn tables(&self) -> &'static [&'static str] {
        &["summary", "samples"]
    }

    fn write_table(&self, table: &str, folder: &RunFolder, out: &mut dyn Write) -> Result<()> {
        match table {
            "samples" => report::bench::write_samples(self, folder, out),
            _ => report::csv::write(&self.rows, out),
        }
    }

    fn timeline(&self) -> Result<&Run> {
        bail!(UsageError("the harness records no timeline to trace: use --csv".into()))
    }

    fn compare(
        &self,
        b: &dyn StoredResult,
        _: [&RunFolder; 2],
        threshold: Option<f64>,
    ) -> Result<Compared> {
        let sides = [self, same_type(self, b)?];
        Compared::of_metrics(threshold, |tolerance| {
            Ok(analysis::compare::benches(sides, tolerance))
        })
    }
}
