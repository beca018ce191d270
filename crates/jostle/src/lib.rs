//! The commands of `jostle`, and the command line of one's own benchmarks: see [`mod@bench`].

#![cfg(feature = "full")]

pub mod bench;
pub mod commands;
mod exit;
mod helper;
