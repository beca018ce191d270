//! The small binaries, each of which answers one question for a shell script. They stand on
//! `testbench` and `workloads` alone, so that they build quickly.

use std::process::ExitCode;

use clap::{Command, CommandFactory};

pub mod constant_cycles_kernel;
pub mod copy_contender;
pub mod copy_monitor;
pub mod device;
pub mod exit;
pub mod measure_launch_oh;
pub mod measure_startup_oh;
mod options;
pub mod preemption_logger;
mod run;

pub use run::Standalone;

/// A program's command line, and its `main`.
pub type Program = (fn() -> Command, fn() -> ExitCode);

pub const ALL: [Program; 6] = [
    (constant_cycles_kernel::Cli::command, constant_cycles_kernel::main),
    (copy_contender::Cli::command, copy_contender::main),
    (copy_monitor::Cli::command, copy_monitor::main),
    (measure_launch_oh::Cli::command, measure_launch_oh::main),
    (measure_startup_oh::Cli::command, measure_startup_oh::main),
    (preemption_logger::Cli::command, preemption_logger::main),
];
