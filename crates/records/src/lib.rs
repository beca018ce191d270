//! The run folder: its writer and its reader. `docs/run-folder.md` gives the format.

mod checksum;
mod columns;
mod draft;
mod folder;
mod merge;
mod missing;
mod reader;
mod writer;

pub use columns::Row;
pub use folder::RunFolder;
pub use merge::Shards;
pub use writer::{TableWriter, TaskWriter};
