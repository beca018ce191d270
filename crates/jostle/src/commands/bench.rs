//! `jostle bench` and `jostle tune`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::Definition;
use harness::tune::Space;
use orchestrator::Source;

use crate::bench::Options;
use crate::exit::{Exit, UsageError};

#[derive(clap::Args)]
pub(super) struct Bench {
    /// A built-in kind; a kernel in a .cu, .ptx or .cubin file; or a .toml file of benchmarks
    #[arg(value_name = "KIND|FILE")]
    subject: PathBuf,
    /// Its keys, as in an experiment, such as entry=saxpy or width=512
    #[arg(value_name = "KEY=VALUE")]
    keys: Vec<String>,
    /// A kernel's next argument, such as u32=5, f32=0.5 or buffer=64MiB,fill=random
    #[arg(long, value_name = "TYPE=VALUE")]
    arg: Vec<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct Tune {
    /// Try 3-D block shapes, and not only rows of threads
    #[arg(long)]
    shapes: bool,
    /// Measure every geometry in full, and drop none early
    #[arg(long)]
    exhaustive: bool,
    /// Rank geometries whatever output they give
    #[arg(long)]
    skip_check: bool,
    #[command(flatten)]
    bench: Bench,
}

impl Bench {
    /// With a `space`, it tunes.
    pub(super) fn run(&self, space: Option<Space>) -> Result<Exit> {
        let device = self.options.device.any();
        let definitions =
            if self.subject.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml")) {
                ensure!(
                    self.keys.is_empty() && self.arg.is_empty(),
                    UsageError(
                        "a file of benchmarks has its own keys and arguments: vary them with -a"
                            .into()
                    )
                );
                let Source { label, text, folder, .. } = Source::from_file(&self.subject)?;
                Definition::from_file(&label, &text, &folder)?
            } else {
                let definition = Definition::from_words(&self.subject, &self.keys, &self.arg)?;
                vec![if space.is_some() {
                    definition
                } else {
                    definition.with_default_axes(&self.options.axis, device)
                }]
            };
        let benchmarks = definitions
            .into_iter()
            .map(|definition| definition.into_benchmark(device, space.clone()));
        let (verb, stem) = (
            if space.is_some() { "tune" } else { "bench" },
            self.subject.file_stem().unwrap_or_default(),
        );
        self.options.run(&format!("{verb} {}", stem.display()), benchmarks.collect())
    }
}

impl Tune {
    pub(super) fn run(&self) -> Result<Exit> {
        let options = &self.bench.options;
        ensure!(
            !options.overrides.run_once,
            UsageError("--run-once cannot rank geometries".into())
        );
        ensure!(
            !self.shapes || options.axis.iter().all(|axis| axis.name != "threads"),
            UsageError("--shapes and `-a threads` both give the blocks to try: keep one".into())
        );
        let defaults = if self.shapes { Space::of_shapes() } else { Space::default() };
        self.bench.run(Some(Space {
            exhaustive: self.exhaustive,
            check_output: !self.skip_check,
            ..defaults
        }))
    }
}
