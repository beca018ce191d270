//! The command line around the harness, for `jostle bench`, `jostle tune` and one's own benchmarks.
//!
//! ```no_run
//! use jostle::bench::{Axis, Benchmark, Result, State};
//!
//! fn sort(state: &mut State) -> Result<()> {
//!     let items: Vec<u32> = (0..state.int("items")?).rev().collect();
//!     state.measure_cpu(|| items.clone().sort()).map(drop)
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     jostle::bench::main(vec![Benchmark::new("sort", sort).axis(Axis::pow2("items", 10..=12)).cpu_only()])
//! }
//! ```

mod devices;
mod outputs;
mod run;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
pub use harness::*;
pub use model::Nanos;

use crate::commands::Control;
use crate::exit::finish;
use crate::helper::Helper;
pub(crate) use devices::Devices;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only this benchmark; can be given again
    #[arg(short, long, value_name = "NAME")]
    benchmark: Vec<String>,
    /// Give an axis its values: NAME=4, NAME=[1,2], NAME=[10:50:10]us or NAME[pow2]=[4:10]
    #[arg(short, long, value_name = "NAME=[..]", verbatim_doc_comment)]
    #[allow(rustdoc::broken_intra_doc_links, reason = "the brackets are help text")]
    pub(crate) axis: Vec<Override>,
    /// List the devices, benchmarks and axes, and measure nothing
    #[arg(short, long)]
    list: bool,
    /// Ordinals or UUIDs parted by commas, `all`, or `cpu` if the work can run there
    #[arg(short, long, alias = "devices", default_value = "0")]
    pub(crate) device: Devices,
    /// Measure again with this experiment's tasks running, and give the slowdown
    #[arg(long, value_name = "EXPERIMENT")]
    beside: Option<PathBuf>,
    /// Set a key of that experiment
    #[arg(long, value_name = "KEY=VALUE", requires = "beside")]
    set: Vec<String>,
    #[command(flatten)]
    control: Control,
    #[command(flatten)]
    outputs: outputs::Outputs,
    #[command(flatten)]
    pub(crate) overrides: Overrides,
}

/// Measure this program's benchmarks
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
struct Program {
    #[command(subcommand)]
    helper: Option<Helper>,
    #[command(flatten)]
    options: Options,
    /// Cargo passes this to a `[[bench]]` target.
    #[arg(long, hide = true)]
    bench: bool,
}

/// The whole `main` of a program of benchmarks. The program is run again to serve as its own
/// helpers, and to go on after a kernel faults, so do nothing before this call.
pub fn main(benchmarks: Vec<Benchmark>) -> ExitCode {
    let Program { helper, options, .. } = Program::parse();
    finish(match helper {
        Some(helper) => helper.run(),
        None => {
            let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
            options.run(&program.file_stem().unwrap_or_default().to_string_lossy(), benchmarks)
        }
    })
}
