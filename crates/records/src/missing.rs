//! Records that a result once had, and that its folder now lacks. What was made from them cannot be made again.

use std::path::{Path, PathBuf};

use model::bench::{Bench, SampleRow};
use model::header::Status;
use model::rows::{IntervalRow, JobRow, PageRow};
use model::run::{Run, Trial};

use crate::RunFolder;

impl RunFolder {
    /// The tables that a trial is known to have written.
    fn tables_written(&self, number: usize, trial: &Trial) -> Vec<PathBuf> {
        let outcomes =
            trial.tasks.iter().zip(0..).filter_map(|(task, place)| Some((task.outcome?, place)));
        let counted = outcomes.flat_map(|(outcome, task)| {
            [
                (outcome.job_rows > 0).then(|| self.table_path::<JobRow>(number, task)),
                (outcome.interval_rows > 0).then(|| self.table_path::<IntervalRow>(number, task)),
                (outcome.page_rows > 0).then(|| self.table_path::<PageRow>(number, task)),
            ]
        });
        let listed = trial.tables.iter().map(|name| self.trial_path(number).join(name));
        counted.flatten().chain(listed).collect()
    }

    fn describe_if_absent(&self, path: &Path) -> Option<String> {
        let name = path.strip_prefix(self.path()).unwrap_or(path).display();
        (!path.exists()).then(|| format!("{name} is missing"))
    }

    fn first_truncated(&self, trial: usize) -> Option<String> {
        self.truncated_tables(trial).first().map(|name| format!("{name} is cut short or damaged"))
    }

    /// The first of a run's records that is missing or damaged, in words. A trial that was cut short
    /// is expected to have tables that end early.
    pub fn missing_records(&self, run: &Run) -> Option<String> {
        let of_trial = |(number, trial): (usize, &Trial)| {
            let absent = self
                .tables_written(number, trial)
                .iter()
                .find_map(|path| self.describe_if_absent(path));
            absent.or_else(|| trial.complete.then(|| self.first_truncated(number))?)
        };
        let all = self.describe_if_absent(&self.records_path()).filter(|_| !run.trials.is_empty());
        all.or_else(|| run.trials.iter().enumerate().find_map(of_trial))
    }

    /// The first of the harness's tables of samples that is missing or damaged, in words.
    pub fn missing_samples(&self, bench: &Bench) -> Option<String> {
        let mut tables = (0..self.trials()).map(|part| self.table_path::<SampleRow>(part, 0));
        let was_measured = bench.rows.iter().any(|row| row.headline().is_some());
        if was_measured && !tables.any(|table| table.exists()) {
            return Some("its samples are missing".into());
        }
        let ended = if bench.header.status == Status::Running { 0 } else { self.trials() };
        (0..ended).find_map(|part| self.first_truncated(part))
    }
}
