//! Results, laid out for people.

mod findings;
mod format;
pub mod terminal;

pub use format::{printable, table};
