//! Running every trial of a plan, from its start or from where an earlier run stopped.

mod program_files;
mod resume;
mod sweep;

pub use sweep::Sweep;
