//! The run folder: its writer and its reader. `docs/run-folder.md` gives the format.

mod columns;
mod folder;
mod stream;

pub use columns::Row;
pub use folder::RunFolder;
pub use stream::{TableWriter, TaskWriter};
