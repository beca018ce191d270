//! `jostle export`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use model::header::Status;
use records::RunFolder;
use report::export::{examiner, perfetto};

use super::messages::{warn, would_lose};
use super::open::open;
use crate::exit::{STDOUT, UsageError, write_to};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("format").required(true).multiple(true))]
pub(crate) struct Export {
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A folder for every table; or a .csv file, or `-`, for one
    #[arg(long, value_name = "OUT", group = "format")]
    csv: Option<PathBuf>,
    /// That one: summary, jobs, intervals, blocks, pages or telemetry; of the harness, summary or samples
    #[arg(long, requires = "csv")]
    table: Option<String>,
    /// A trace for Perfetto's viewer
    #[arg(long, value_name = "FILE", group = "format")]
    perfetto: Option<PathBuf>,
    /// A folder for the logs that cuda_scheduling_examiner's plotting scripts read
    #[arg(long, value_name = "DIR", group = "format")]
    examiner: Option<PathBuf>,
}

impl Export {
    pub(crate) fn run(&self) -> Result<()> {
        let (folder, stored) = open(&self.folder)?;
        let known = stored.tables();
        ensure!(!known.is_empty(), stored.lacks("records"));
        if let Some(table) = self.table.as_deref().filter(|table| !known.contains(table)) {
            bail!(UsageError(format!(
                "there is no table `{table}`; this result has {}",
                known.join(", ")
            )));
        }
        let missing = stored.missing_records(&folder);
        for out in [&self.perfetto, &self.examiner, &self.csv].into_iter().flatten() {
            ensure!(
                !RunFolder::is_stored(out),
                UsageError(format!(
                    "{} is part of a stored result: name another file",
                    out.display()
                ))
            );
            let is_used =
                out.is_file() || fs::read_dir(out).is_ok_and(|mut all| all.next().is_some());
            if let Some(missing) = missing.as_ref().filter(|_| is_used) {
                bail!(would_lose(&folder, missing, out));
            }
        }
        if let Some(path) = &self.perfetto {
            let run = stored.timeline()?;
            write_to(path, |out| perfetto::write(run, &folder, out))?;
        }
        if let Some(path) = &self.examiner {
            examiner::write(stored.timeline()?, &folder, path)?;
        }
        for (table, path) in self.tables(known)? {
            write_to(&path, |out| stored.write_table(table, &folder, out))?;
        }
        let unfinished =
            (stored.status() != Status::Complete).then(|| "the run did not reach its end".into());
        let cut = analysis::truncated_tables(&folder, 0..folder.trials());
        unfinished.into_iter().chain(cut.or(missing)).for_each(|warning| warn(&warning));
        Ok(())
    }

    /// Each table to write, and where.
    fn tables<'a>(&'a self, known: &[&'a str]) -> Result<Vec<(&'a str, PathBuf)>> {
        let Some(out) = &self.csv else { return Ok(Vec::new()) };
        if out == STDOUT || out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv"))
        {
            return Ok(vec![(self.table.as_deref().unwrap_or(known[0]), out.clone())]);
        }
        fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
        let wanted =
            known.iter().filter(|&&table| self.table.as_deref().is_none_or(|only| only == table));
        Ok(wanted.map(|&table| (table, out.join(table).with_extension("csv"))).collect())
    }
}
