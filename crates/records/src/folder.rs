//! The layout of a result folder, and loading and saving its files.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use model::bench::{Bench, SampleRow};
use model::header::{FORMAT, ResultFile};
use model::map_result_types;
use serde::{Deserialize, Serialize};

use crate::{Row, draft, reader};

const RECORDS: &str = "records";
const WORST: &str = "worst.toml";
const SUMMARY: &str = "summary.json";
const REPORT: &str = "report.html";

#[derive(Clone, Debug)]
pub struct RunFolder(PathBuf);

impl std::fmt::Display for RunFolder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.display().fmt(f)
    }
}

impl RunFolder {
    /// Starts a run in `path`, which must be new or empty.
    pub fn create(path: &Path) -> Result<Self> {
        match Self::try_create(path).with_context(|| format!("cannot create {}", path.display()))? {
            Some(folder) => Ok(folder),
            None => bail!(
                "{} is not empty, and a run never overwrites: name another folder",
                path.display()
            ),
        }
    }

    /// Starts a run in a new folder under `parent`, named after the experiment and the time.
    pub fn create_under(parent: &Path, experiment: &str) -> Result<Self> {
        let safe = |c: char| if c.is_alphanumeric() || c == '_' { c } else { '-' };
        let name: String = experiment.chars().take(48).map(safe).collect();
        let time = humantime::format_rfc3339_seconds(SystemTime::now())
            .to_string()
            .replace(['-', ':'], "");
        let stem = format!(
            "{}-{time}",
            Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("run")
        );
        let (mut path, mut attempt) = (parent.join(&stem), 1);
        loop {
            if let Some(folder) = Self::try_create(&path)
                .with_context(|| format!("cannot create {}", path.display()))?
            {
                return Ok(folder);
            }
            attempt += 1;
            path = parent.join(format!("{stem}-{attempt}"));
        }
    }

    /// `None` if the folder is in use. Of two runs that race for it, only one can make its `records`.
    fn try_create(path: &Path) -> std::io::Result<Option<Self>> {
        fs::create_dir_all(path)?;
        if fs::read_dir(path)?.next().is_some() {
            return Ok(None);
        }
        match fs::create_dir(path.join(RECORDS)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
            made => made.map(|()| Some(Self::at(path))),
        }
    }

    /// Empties a folder in which the harness measured nothing, and removes it if it then can.
    pub fn discard(&self) -> Result<()> {
        fs::remove_file(self.0.join(Bench::FILE))
            .and_then(|()| fs::remove_dir_all(self.0.join(RECORDS)))
            .map(|()| drop(fs::remove_dir(&self.0)))
            .with_context(|| format!("cannot empty {}", self.0.display()))
    }

    /// The folder of a result that exists already.
    pub fn at(path: &Path) -> Self {
        Self(path.into())
    }

    /// Locks other runs out of the folder until the returned file is dropped.
    pub fn lock(&self) -> Result<fs::File> {
        let records = fs::File::open(self.0.join(RECORDS))
            .with_context(|| format!("cannot open the records of {self}"))?;
        // Some network file systems have no locks.
        ensure!(
            !matches!(records.try_lock(), Err(fs::TryLockError::WouldBlock)),
            "a run is still writing to {self}"
        );
        Ok(records)
    }

    pub fn holds<T: ResultFile>(&self) -> bool {
        self.0.join(T::FILE).exists()
    }

    pub fn holds_report(&self) -> bool {
        [SUMMARY, REPORT].iter().any(|name| self.0.join(name).exists())
    }

    /// Whether `file` is there, and is part of any stored result.
    pub fn is_stored(file: &Path) -> bool {
        let result_files = map_result_types!(T => T::FILE);
        let Ok(file) = file.canonicalize() else { return false };
        let is_result = |folder: &Path| result_files.iter().any(|name| folder.join(name).exists());
        let mut own =
            file.ancestors().skip(1).filter(|folder| is_result(folder)).flat_map(|folder| {
                result_files
                    .iter()
                    .chain(&[RECORDS, SUMMARY, REPORT, WORST])
                    .map(|name| folder.join(name))
            });
        file.is_file() && own.any(|part| file.starts_with(part))
    }

    /// Whether a run created the folder, and was killed before it wrote anything.
    pub fn is_unstarted(&self) -> bool {
        let entries = |path: &Path| {
            Some(fs::read_dir(path).ok()?.flatten().filter(|entry| !draft::is_draft(entry)).count())
        };
        (entries(&self.0), entries(&self.0.join(RECORDS))) == (Some(1), Some(0))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn create_trial(&self, trial: usize) -> Result<()> {
        let path = self.trial_path(trial);
        fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))
    }

    /// Removes what the set-up of a trial left, when that trial will not run.
    pub fn discard_trial(&self, trial: usize) -> Result<()> {
        self.create_trial(trial)?;
        let path = self.trial_path(trial);
        fs::remove_dir_all(&path).with_context(|| format!("cannot remove {}", path.display()))
    }

    /// Where a program's output goes, less the ending `.stdout` or `.stderr`.
    pub fn output_stem(&self, trial: usize, task: usize) -> Result<PathBuf> {
        self.create_trial(trial)?;
        Ok(self.trial_path(trial).join(task.to_string()))
    }

    /// The same, for the program that `worker` starts ahead of its trial, until that trial's turn.
    pub fn early_output_stem(&self, worker: u32) -> PathBuf {
        self.0.join(format!("ahead-{worker}"))
    }

    /// Removes what a killed run left under those names.
    pub fn discard_early_output(&self) -> Result<()> {
        for entry in fs::read_dir(&self.0)? {
            let name = entry?.file_name();
            let stem = name
                .to_str()
                .and_then(|name| name.strip_suffix(".stdout").or(name.strip_suffix(".stderr")));
            if stem
                .and_then(|stem| stem.strip_prefix("ahead-"))
                .is_some_and(|pid| pid.parse::<u32>().is_ok())
            {
                fs::remove_file(self.0.join(name))?;
            }
        }
        Ok(())
    }

    pub fn mps_logs(&self) -> PathBuf {
        self.0.join("mps")
    }

    pub(crate) fn records_path(&self) -> PathBuf {
        self.0.join(RECORDS)
    }

    pub(crate) fn trial_path(&self, trial: usize) -> PathBuf {
        self.records_path().join(trial.to_string())
    }

    /// Files are named by number, so that no name of the user's becomes a path.
    pub fn table_path<R: Row>(&self, trial: usize, task: usize) -> PathBuf {
        self.trial_path(trial).join(format!("{task}.{}.arrows", R::TABLE))
    }

    /// Hands `take` each row of a task's table that can be read, and returns how many there were.
    pub fn read<R: Row>(&self, trial: usize, task: usize, take: impl FnMut(R)) -> Result<u64> {
        reader::read(&self.table_path::<R>(trial, task), take)
    }

    /// The rows of a task's table, up to any that cannot be read.
    pub fn rows<R: Row>(
        &self,
        trial: usize,
        task: usize,
    ) -> Result<impl Iterator<Item = R> + use<R>> {
        Ok(reader::batches(self.table_path::<R>(trial, task))?.map_while(Result::ok).flatten())
    }

    /// The names of a trial's files of rows, in order.
    pub fn tables(&self, trial: usize) -> Vec<String> {
        let entries = fs::read_dir(self.trial_path(trial)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| name.ends_with(".arrows")).sorted().collect()
    }

    /// The tables of a trial that end early, by their paths within the folder.
    pub fn truncated_tables(&self, trial: usize) -> Vec<String> {
        let paths = self.tables(trial).into_iter().map(|name| format!("{RECORDS}/{trial}/{name}"));
        paths.filter(|path| !reader::is_whole(&self.0.join(path))).collect()
    }

    /// Hands `take` the harness's samples. Each process that measured wrote a table of its own.
    pub fn read_samples(&self, mut take: impl FnMut(SampleRow)) -> Result<()> {
        (0..self.trials()).try_for_each(|part| self.read(part, 0, &mut take).map(drop))
    }

    /// How many folders of records there are.
    pub fn trials(&self) -> usize {
        (0..).take_while(|&trial| self.trial_path(trial).exists()).count()
    }

    /// The experiment that a search has found, if it has.
    pub fn load_worst(&self) -> Option<String> {
        fs::read_to_string(self.0.join(WORST)).ok()
    }

    pub fn load<T: ResultFile>(&self) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let (name, path) = (T::FILE, self.0.join(T::FILE));
        let not_a_run =
            || format!("{} is not a run folder: cannot read its {name}", self.0.display());
        let text = fs::read_to_string(&path).with_context(not_a_run)?;
        let Versioned { format } = serde_json::from_str(&text).with_context(not_a_run)?;
        ensure!(
            format <= FORMAT,
            "{} has format {format}, and this Jostle reads up to {FORMAT}: update it",
            path.display()
        );
        let mut result: T = serde_json::from_str(&text).with_context(not_a_run)?;
        result.after_load().map_err(|cause| anyhow!("{} is damaged: {cause}", path.display()))?;
        Ok(result)
    }

    pub fn save<T: ResultFile>(&self, result: &T) -> Result<()> {
        self.save_json(T::FILE, result)
    }

    pub fn save_worst(&self, experiment: &str) -> Result<()> {
        self.save_text(WORST, experiment)
    }

    pub fn save_summary(&self, summary: &impl Serialize) -> Result<()> {
        self.save_json(SUMMARY, summary)
    }

    pub fn save_report(&self, html: &str) -> Result<()> {
        self.save_text(REPORT, html)
    }

    /// Removes what `jostle report` can rebuild.
    pub fn discard_reports(&self) {
        [SUMMARY, REPORT].iter().for_each(|name| drop(fs::remove_file(self.0.join(name))));
    }

    /// Removes the files that killed processes were writing. Every save does this too.
    pub fn remove_abandoned_drafts(&self) {
        draft::remove_abandoned(&self.0);
    }

    fn save_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.save_text(name, &(serde_json::to_string_pretty(value)? + "\n"))
    }

    fn save_text(&self, name: &str, text: &str) -> Result<()> {
        draft::replace(&self.0, name, text)
            .with_context(|| format!("cannot write {}", self.0.join(name).display()))
    }
}

#[cfg(test)]
mod tests {
    use model::run::Run;

    use super::*;

    #[test]
    fn a_name_never_leaves_the_parent_and_no_folder_is_used_twice() {
        let scratch = tempfile::tempdir().unwrap();
        let [first, second] =
            [(); 2].map(|()| RunFolder::create_under(scratch.path(), "../../é t/c").unwrap());
        assert_ne!(first.path(), second.path());
        assert_eq!(first.path().parent(), Some(scratch.path()));
        assert!(first.path().file_name().unwrap().to_str().unwrap().starts_with("é-t-c-2"));
        assert!(
            RunFolder::create(first.path()).unwrap_err().to_string().contains("never overwrites")
        );
    }

    #[test]
    fn a_newer_format_is_refused_by_name() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = RunFolder::at(scratch.path());
        assert!(folder.load::<Run>().unwrap_err().to_string().contains("not a run folder"));
        fs::write(scratch.path().join("run.json"), r#"{"format": 99}"#).unwrap();
        assert!(folder.load::<Run>().unwrap_err().to_string().contains("has format 99"));
    }
}
