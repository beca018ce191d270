//! `jostle fingerprint`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use model::facts::DeviceId;
use orchestrator::{Plan, Source};
use studies::fingerprint::take;

use super::run::{exit_of, launcher, new_folder, progress_bar_for, run_for_study};
use crate::exit::{Exit, UsageError, print};
use instruments::device::find_gpu;

#[derive(clap::Args)]
pub(super) struct Fingerprint {
    /// Only these experiments [default: all that test a rule]
    #[arg(value_name = "NAME", hide_possible_values = true,
        value_parser = experiments::RULES.iter().map(|&(name, _)| name).collect_vec())]
    only: Vec<String>,
    /// An ordinal, a GPU's UUID or a MIG instance's UUID
    #[arg(long, default_value = "0")]
    device: DeviceId,
    /// Trials of each point
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// The folder for the results, which must be new or empty [default: results/fingerprint-TIMESTAMP]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Fingerprint {
    pub(super) fn run(&self) -> Result<Exit> {
        ensure!(
            self.device.is_gpu(),
            UsageError("the rules are a GPU's, so --device cannot be cpu".into())
        );
        let options = [format!("device={}", self.device), format!("repeat={}", self.repeat)];
        let plans: Vec<_> = experiments::RULES
            .iter()
            .filter(|(name, _)| self.only.is_empty() || self.only.iter().any(|own| own == name))
            .map(|(name, text)| Plan::new(&Source::from_text(name, text), &options))
            .try_collect()?;
        find_gpu(self.device)?;

        let launcher = launcher(None)?;
        let folder = new_folder(self.out.as_deref(), "fingerprint")?;
        let bar = progress_bar_for(&plans)?;
        let (fingerprint, ending) = take(&plans, &folder, |plan, folder| {
            bar.set_prefix(format!("{}: ", plan.experiment.name));
            run_for_study(plan, folder, &launcher, &bar)
        })?;
        bar.finish_and_clear();
        let text = super::stored::rebuild_report(&fingerprint, &folder)?.text;
        print(&format!("{text}\nResults are in {folder}\n"))?;
        exit_of(ending, || Ok(Exit::Done))
    }
}
