//! The page of what the harness measured.

use analysis::truncated_tables;
use anyhow::Result;
use itertools::Itertools;
use maud::html;
use model::bench::Bench;
use model::header::Status;
use records::RunFolder;

use super::{command, document, figures, list, machine, table};
use crate::bench::sections::{Section, conditions, headline, sections};
use crate::chart::Chart;
use crate::{findings, plots, tables};

/// The most sections with plots. Later sections have only their tables.
const MOST_PLOTTED: usize = 24;

pub struct BenchReport<'a> {
    bench: &'a Bench,
    sections: Vec<(Section<'a>, Vec<Chart>)>,
    missing: Option<String>,
}

impl<'a> BenchReport<'a> {
    pub fn read(bench: &'a Bench, folder: &RunFolder) -> Result<Self> {
        let samples = plots::bench::distributions(bench, folder)?;
        let plotted = sections(bench).into_iter().enumerate().map(|(number, section)| {
            let charts = if number < MOST_PLOTTED {
                plots::bench::of_section(number, &section, &samples)
            } else {
                Vec::new()
            };
            (section, charts)
        });
        let lost = (samples.is_empty() && bench.rows.iter().any(|row| row.headline().is_some()))
            .then(|| "the samples are missing".into());
        let missing = truncated_tables(folder, 0..folder.trials())
            .filter(|_| bench.header.status != Status::Running)
            .or(lost);
        Ok(Self { bench, sections: plotted.collect(), missing })
    }

    pub fn charts(&self) -> Vec<Chart> {
        self.sections.iter().flat_map(|(_, charts)| charts).cloned().collect()
    }

    pub fn html(&self) -> String {
        let Self { bench, sections, missing } = self;
        let warnings =
            bench.warnings.iter().chain(missing).map(|warning| format!("Warning: {warning}."));
        let warnings = findings::status_note(bench.header.status, bench.header.error.as_deref())
            .into_iter()
            .chain(warnings)
            .collect_vec();
        let finding = headline(bench, sections.iter().map(|(section, _)| section));
        let body = html! {
            p { (conditions(bench)) }
            (list("warnings", &warnings))
            @for (section, charts) in sections { section {
                h2 { (section.title) }
                @if let Some(sentence) = section.finding.as_ref().filter(|sentence| !sentence.starts_with(&finding)) { p { (sentence) } }
                @if let Some(check) = &section.check { p { (check) } }
                (figures(charts))
                @if !section.rows.is_empty() { (table(&section.table())) }
                (list("findings", &section.notes))
            } }
            @for mark in tables::footnotes(sections.iter().map(|(section, _)| section.table())) { p.note { (mark) } }
            section {
                h2 { "To repeat it" }
                (machine(&bench.header.provenance, bench.devices.iter().map(|gpu| &gpu.facts)))
                (command([&bench.program].into_iter().chain(&bench.arguments).map(String::as_str)))
            }
        };
        document(&bench.name, &finding, &body)
    }
}
