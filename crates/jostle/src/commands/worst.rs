//! `jostle worst`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use indicatif::ProgressBar;
use model::Nanos;
use model::worst::{Search, SearchStatistic};
use studies::worst::{Options, SearchSpec, search};

use super::catalogue;
use super::experiment::ExperimentArgs;
use super::run::{exit_of, launcher, new_folder, progress_bar, run_for_study};
use crate::exit::{Exit, print};

#[derive(clap::Args)]
pub(super) struct Worst {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// How long it may take in all
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = budget)]
    budget: Nanos,
    /// The statistic of the victim's response times to make as high as possible
    #[arg(long, default_value = "p50", value_parser = PossibleValuesParser::new(["p50", "p99", "max"])
        .try_map(|name| serde_json::from_value::<SearchStatistic>(name.into())))]
    metric: SearchStatistic,
    /// The task to slow [default: the file's first victim]
    #[arg(long, value_name = "TASK")]
    victim: Option<String>,
    /// The most contenders in a mix
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = RangedU64ValueParser::<usize>::new().range(1..=8))]
    contenders: usize,
    /// Seeds the search and the experiment [default: the file's]
    #[arg(long)]
    seed: Option<u64>,
    /// The folder for the results, which must be new or empty [default: results/worst-NAME-TIMESTAMP]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn budget(text: &str) -> Result<Nanos, String> {
    let budget = if text.trim() == "0" { Nanos::ZERO } else { settings::units::duration(text)? };
    Some(budget)
        .filter(|&budget| budget > Nanos::ZERO)
        .ok_or("a budget of no time can try nothing".into())
}

impl Worst {
    pub(super) fn run(self) -> Result<Exit> {
        let ExperimentArgs { experiment, mut set } = self.experiment;
        set.extend(self.seed.map(|seed| format!("seed={seed}")));
        let spec = SearchSpec::new(&catalogue::source(&experiment)?, &set, self.victim.as_deref())?;
        let options =
            Options { budget: self.budget, metric: self.metric, most_contenders: self.contenders };

        let launcher = launcher(None)?;
        let folder = new_folder(self.out.as_deref(), &format!("worst-{}", spec.name()))?;
        let (bar, began) =
            (progress_bar(self.budget.to_duration().as_millis() as u64)?, Instant::now());
        bar.set_message("measuring the victim alone");
        let mut show = |search: &Search| {
            bar.set_position(began.elapsed().as_millis() as u64);
            bar.set_message(report::worst::so_far(search));
        };
        let (search, ending) =
            search((&spec, &options), &folder, &launcher, &mut show, |plan, folder| {
                bar.set_prefix("measuring the winner afresh; ");
                run_for_study(plan, folder, &launcher, &ProgressBar::hidden())
            })?;
        bar.finish_and_clear();
        let text = super::stored::rebuild_report(&search, &folder)?.text;
        if !search.attempts.is_empty() {
            let repeats =
                if search.winner.is_some() { ", where worst.toml repeats it" } else { "" };
            print(&format!("{text}\nResults are in {folder}{repeats}\n"))?;
        }
        exit_of(ending, || Ok(Exit::Done))
    }
}
