//! The JSON Schema that follows from the declarations of keys.

mod tables;
mod values;

pub use tables::{by_kind, table};
pub use values::{Json, either, json, list, quantity};
