//! A benchmark for each feature of the harness, each in a file of its own.
//!
//! `cargo run --release --example harness -- --list`

mod axes;
mod counters;
mod cpu;
mod criterion;
mod own_stream;
mod skip;
mod summaries;
mod synchronises;
mod throughput;
mod timer;
mod tune;
mod types;

pub(crate) fn main() -> std::process::ExitCode {
    jostle::bench::main(vec![
        axes::benchmark(),
        types::benchmark(),
        throughput::benchmark(),
        summaries::benchmark(),
        skip::benchmark(),
        synchronises::benchmark(),
        timer::benchmark(),
        own_stream::benchmark(),
        criterion::benchmark(),
        counters::benchmark(),
        tune::benchmark(),
        cpu::benchmark(),
    ])
}
