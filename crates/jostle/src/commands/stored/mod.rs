//! `jostle report`, `jostle export` and `jostle compare`, which need nothing but result folders.

mod compare;
mod export;
mod messages;
mod open;
mod report;
mod result;
mod types;

use analysis::Summary;
use anyhow::Result;
use model::bench::Bench;
use model::run::Run;
use records::RunFolder;

pub(super) use compare::Compare;
pub(super) use export::Export;
pub(super) use report::Report;
pub(crate) use result::rebuild_report;

pub(super) fn save_report(run: &Run, _: &Summary, folder: &RunFolder) -> Result<()> {
    rebuild_report(run, folder).map(drop)
}

pub(crate) fn save_bench_report(bench: &Bench, folder: &RunFolder) -> Result<()> {
    rebuild_report(bench, folder).map(drop)
}
