//! The harness's results: sentences and tables, whatever they are then written as.

mod columns;
mod markdown;
mod samples;
pub(crate) mod sections;

pub use markdown::markdown;
pub use samples::write_samples;
