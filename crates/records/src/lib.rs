//! The run folder: its writer and its reader. `docs/run-folder.md` gives the format.

mod columns;
mod folder;
mod merge;
mod missing;
mod seal;
mod stream;

pub use columns::Row;
pub use folder::RunFolder;
pub use merge::Shards;
pub use stream::{TableWriter, TaskWriter};
