//! What Jostle's binaries share. Each of them is a thin `main`.

pub mod commands;
pub mod exit;
pub mod instrument;
