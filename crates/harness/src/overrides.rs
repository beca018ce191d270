//! The command line's options, which take precedence over a benchmark's own settings.

use std::rc::Rc;

use model::Nanos;
use settings::units::{duration, percent};

use crate::criteria::{Count, Criterion, Deviation, Entropy, Median};
use crate::{BadInput, Benchmark, Settings};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Rule {
    Median,
    #[value(alias = "stdrel")]
    Deviation,
    Entropy,
    #[value(alias = "sample-count")]
    Count,
}

fn up_to(most: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| (0.0..=most).contains(number));
        number.ok_or(format!("expected a number from 0 to {most}"))
    }
}

fn positive(text: &str) -> Result<Nanos, String> {
    Some(duration(text)?)
        .filter(|&time| time > Nanos::ZERO)
        .ok_or("it must be more than zero".into())
}

fn samples() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=10_000_000).into()
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Measuring")]
pub struct Overrides {
    /// When to stop sampling [default: median, or the rule whose option is given]
    #[arg(long, alias = "stopping-criterion")]
    criterion: Option<Rule>,
    /// median: half the confidence interval, in percent of the median [default: 0.5]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    precision: Option<f64>,
    /// deviation: the standard deviation to reach, in percent of the mean [default: 0.5]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_noise: Option<f64>,
    /// deviation: what the samples must first add up to [default: 500ms]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    min_time: Option<Nanos>,
    /// entropy: the slope at which it has levelled off [default: 0.048]
    #[arg(long, value_name = "DEGREES", value_parser = up_to(90.0))]
    max_angle: Option<f64>,
    /// entropy: how well that slope must fit [default: 0.36]
    #[arg(long, value_name = "R2", value_parser = up_to(1.0))]
    min_r2: Option<f64>,
    /// count: how many samples [default: 100]
    #[arg(long, alias = "target-samples", value_name = "COUNT", value_parser = samples())]
    samples: Option<usize>,
    /// Take this many before any rule is asked [default: 10, or --samples if that is fewer]
    #[arg(long, value_name = "COUNT", value_parser = samples())]
    min_samples: Option<usize>,
    /// Stop a measurement or a race after this long, whatever the rule says [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = positive)]
    timeout: Option<Nanos>,
    /// Skip work that takes less than this once it is warm
    #[arg(long, value_name = "TIME", value_parser = duration)]
    skip_time: Option<Nanos>,
    /// Launch once, with no warm-up and no kernel around it, as a profiler needs
    #[arg(long, alias = "profile")]
    pub run_once: bool,
    /// Leave out the batched measurement
    #[arg(long, alias = "no-batch")]
    skip_batched: bool,
    /// Do not hold the stream while a sample is queued
    #[arg(long)]
    no_blocking_kernel: bool,
    /// How long the blocking kernel waits before it reports a deadlock [default: 2s]
    #[arg(long, value_name = "TIME", value_parser = positive)]
    blocking_timeout: Option<Nanos>,
    /// Fail a configuration if one launch takes longer than this [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = positive)]
    launch_timeout: Option<Nanos>,
    /// Flag samples below this share of the default or locked SM clock; 0 flags none [default: 75]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    throttle_threshold: Option<f64>,
    /// The pause after a throttled sample [default: 50ms]
    #[arg(long, alias = "throttle-recovery-delay", value_name = "TIME", value_parser = duration)]
    throttle_recovery: Option<Nanos>,
    /// Add cache hit rates, load and store efficiency and DRAM throughput, from CUPTI
    #[arg(long)]
    counters: bool,
}

impl Overrides {
    fn criterion(&self) -> Result<Option<Rc<dyn Criterion>>, BadInput> {
        let implied = [
            (Rule::Median, self.precision.is_some()),
            (Rule::Deviation, self.max_noise.is_some() || self.min_time.is_some()),
            (Rule::Entropy, self.max_angle.is_some() || self.min_r2.is_some()),
            (Rule::Count, self.samples.is_some()),
        ];
        let mut rules = implied
            .into_iter()
            .filter_map(|(rule, given)| given.then_some(rule))
            .chain(self.criterion);
        let Some(rule) = rules.next() else { return Ok(None) };
        if let Some(other) = rules.find(|&other| other != rule) {
            let both = format!("{rule:?} and {other:?}").to_lowercase();
            return Err(BadInput(format!(
                "the options ask for two stopping rules, {both}: keep one"
            )));
        }
        let (deviation, entropy) = (Deviation::default(), Entropy::default());
        Ok(Some(match rule {
            Rule::Median => Rc::new(self.median()),
            Rule::Deviation => Rc::new(Deviation {
                max_noise: self.max_noise.unwrap_or(deviation.max_noise),
                min_time: self.min_time.unwrap_or(deviation.min_time),
            }),
            Rule::Entropy => Rc::new(Entropy {
                max_angle: self.max_angle.unwrap_or(entropy.max_angle),
                min_r2: self.min_r2.unwrap_or(entropy.min_r2),
            }),
            Rule::Count => Rc::new(Count(self.samples.unwrap_or(100))),
        }))
    }

    fn median(&self) -> Median {
        self.precision.map_or_else(Median::default, |precision| Median { precision })
    }

    /// Lays the options over a benchmark's own settings.
    pub fn apply(&self, benchmark: &mut Benchmark) -> Result<(), BadInput> {
        let own = &benchmark.settings;
        benchmark.settings = Settings {
            criterion: self.criterion()?.unwrap_or_else(|| own.criterion.clone()),
            min_samples: self
                .min_samples
                .unwrap_or(own.min_samples.min(self.samples.unwrap_or(usize::MAX))),
            timeout: self.timeout.unwrap_or(own.timeout),
            skip_time: self.skip_time.unwrap_or(own.skip_time),
            run_once: self.run_once || own.run_once,
            skip_batched: self.skip_batched || own.skip_batched,
            blocking_kernel: !self.no_blocking_kernel && own.blocking_kernel,
            blocking_timeout: self.blocking_timeout.unwrap_or(own.blocking_timeout),
            launch_timeout: self.launch_timeout.unwrap_or(own.launch_timeout),
            throttle_threshold: self.throttle_threshold.unwrap_or(own.throttle_threshold),
            throttle_recovery: self.throttle_recovery.unwrap_or(own.throttle_recovery),
            counters: self.counters || own.counters,
        };
        Ok(())
    }
}
