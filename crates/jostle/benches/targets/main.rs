//! Measures the figures in `docs/performance.md`, through the binaries that users call.
//!
//! Name the benchmarks to run, or none for all. It needs a GPU to itself.

mod harness;
mod pair;
mod precision;
mod pressure;
mod programs;
mod reports;
mod requests;
mod sanitizer;
mod scale;
mod sharing;
#[path = "../../tests/support/mod.rs"]
mod support;
mod trace;
mod worst;

use std::process::ExitCode;

use support::Lab;

type Benchmark = (&'static str, fn(&mut Lab));

const BENCHMARKS: &[Benchmark] = &[
    ("slices", precision::slices),
    ("gaps", precision::gaps),
    ("clock", precision::clock),
    ("wall", pressure::wall_time),
    ("release", precision::release),
    ("spin", precision::spinner),
    ("spin-long", precision::long_spinner),
    ("copy", pressure::copies),
    ("pages", precision::pages),
    ("launch", pressure::launches),
    ("memory", pressure::memory),
    ("ten", harness::ten_configurations),
    ("coverage", harness::coverage),
    ("tune", harness::tuner),
    ("worst", worst::in_a_partition),
    ("worst-held-out", worst::held_out),
    ("worst-others", worst::other_winners),
    ("report", reports::ten_million),
    ("scale", scale::commands),
    ("scale-small", scale::small_binaries),
    ("endurance", scale::endurance),
    ("trace", trace::large_files),
    ("compare", reports::comparisons),
    ("sharing", sharing::facts),
    ("pipelines", sharing::pipelines),
    ("pair", pair::started_ahead),
    ("pair-in-turn", pair::started_in_turn),
    ("preload", pair::preload_cost),
    ("requests", requests::arrival_error),
    ("kernels", sanitizer::every_kernel),
    ("overrun", sanitizer::overrun),
];

fn main() -> ExitCode {
    if let Some(main) = programs::called_for() {
        return main();
    }
    // Cargo passes `--bench`.
    let wanted: Vec<_> = std::env::args().skip(1).filter(|name| !name.starts_with("--")).collect();
    for name in &wanted {
        assert!(BENCHMARKS.iter().any(|(known, _)| known == name), "there is no benchmark {name}");
    }
    let mut lab = Lab::new();
    for (name, benchmark) in BENCHMARKS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        println!("== {name}");
        benchmark(&mut lab);
    }
    ExitCode::SUCCESS
}

/// By nearest rank.
fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share).ceil() as usize).max(1) - 1]
}
