//! Results, laid out for people and for other tools.

pub mod bench;
pub mod chart;
pub mod comparison;
pub mod csv;
pub mod export;
mod findings;
pub mod fingerprint;
mod format;
mod headline;
mod html;
pub mod logs;
mod overview;
mod plots;
mod ranking;
mod recorded;
mod run;
mod tables;
pub mod terminal;
mod verdicts;
pub mod worst;

pub use format::{printable, table};
pub use html::bench::BenchReport;
pub use html::fingerprint::page as fingerprint_page;
pub use html::search::page as worst_page;
pub use run::RunReport;

/// Whether writing failed because the reader had gone, as after `| head`.
pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let of_csv = error.downcast_ref::<::csv::Error>().and_then(|error| match error.kind() {
        ::csv::ErrorKind::Io(io) => Some(io),
        _ => None,
    });
    error
        .downcast_ref::<std::io::Error>()
        .or(of_csv)
        .is_some_and(|io| io.kind() == std::io::ErrorKind::BrokenPipe)
}
