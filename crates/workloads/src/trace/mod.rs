//! Release times read from a file, in memory that does not grow with the file.

mod csv_rows;
mod duration_lines;
mod input;
mod json_rows;
mod releases;
mod scan;
mod source;
mod timestamp;

pub use releases::Trace;
pub(crate) use scan::{Scan, scan};
pub(crate) use source::{Source, TraceSpec};
