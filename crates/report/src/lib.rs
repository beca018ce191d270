//! Results, laid out for people.

pub mod bench;
pub mod csv;
mod findings;
mod format;
pub mod terminal;

pub use format::{printable, table};
