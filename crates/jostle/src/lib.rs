//! What Jostle's binaries share. Each of them is a thin `main`, as one's own benchmarks can be: see [`mod@bench`].

pub mod bench;
pub mod commands;
pub mod exit;
pub mod instrument;
pub mod small;
