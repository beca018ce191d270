//! `jostle report`, `jostle export` and `jostle compare`, which need nothing but result folders.

mod compare;
mod export;
mod messages;
mod open;
mod report;
mod result;
mod types;

pub(super) use compare::Compare;
pub(super) use export::Export;
pub(super) use report::Report;
pub(crate) use result::rebuild_report;
