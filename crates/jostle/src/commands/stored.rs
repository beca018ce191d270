//! `jostle report`, `jostle export` and `jostle compare`, which need nothing but result folders.

use std::fs;
use std::path::{Path, PathBuf};

use analysis::{Summary, compare};
use anyhow::{Context, Result, bail, ensure};
use model::bench::Bench;
use model::fingerprint::Fingerprint;
use model::run::Run;
use model::worst::Search;
use records::RunFolder;
use report::chart::{Chart, holds_figures, write_figures};
use report::export::{csv, examiner, perfetto};
use report::{BenchReport, RunReport, printable, terminal};
use serde::Serialize;

use crate::exit::usage;
use crate::exit::{Exit, STDOUT, UsageError, note, print, write_to};

enum Stored {
    Run(Run),
    Bench(Bench),
    Fingerprint(Box<Fingerprint>),
    Search(Box<Search>),
}

impl Stored {
    fn what(&self) -> &'static str {
        match self {
            Self::Run(_) => "the run of an experiment",
            Self::Bench(_) => "a result of the harness",
            Self::Fingerprint(_) => "a fingerprint",
            Self::Search(_) => "a search",
        }
    }

    /// What its report and exports are made from, and `folder` no longer has.
    fn missing(&self, folder: &RunFolder) -> Option<String> {
        match self {
            Self::Run(run) => folder.missing_records(run),
            Self::Bench(bench) => folder.missing_samples(bench),
            Self::Fingerprint(_) => None,
            Self::Search(search) => (search.winner.is_some() && folder.load_worst().is_none())
                .then(|| "worst.toml is missing".into()),
        }
    }
}

fn open(path: &Path) -> Result<(RunFolder, Stored)> {
    let folder = RunFolder::at(path);
    let stored = if folder.holds::<Bench>() {
        folder.load::<Bench>().map(Stored::Bench)
    } else if folder.holds::<Fingerprint>() {
        folder.load::<Fingerprint>().map(Box::new).map(Stored::Fingerprint)
    } else if folder.holds::<Search>() {
        folder.load::<Search>().map(Box::new).map(Stored::Search)
    } else {
        folder.load::<Run>().map(Stored::Run)
    };
    Ok((folder, stored.map_err(usage)?))
}

fn lacks(stored: &Stored, what: &str) -> UsageError {
    UsageError(format!(
        "{} has no {what} of its own: name one of the run folders in it",
        stored.what()
    ))
}

fn would_lose(folder: &RunFolder, missing: &str, out: &Path) -> UsageError {
    UsageError(format!(
        "in {folder}, {missing}, so {} may hold more than would replace it: name a new place",
        out.display()
    ))
}

fn warn(warning: &str) {
    note(&format!("Warning: {}.", printable(warning)));
}

/// Rewrites `summary.json` and `report.html`.
pub(super) fn save_report(run: &Run, summary: &Summary, folder: &RunFolder) -> Result<()> {
    folder.save_summary(summary)?;
    folder.save_report(&RunReport::read(run, summary, folder)?.html())
}

pub(crate) fn save_bench_report(bench: &Bench, folder: &RunFolder) -> Result<()> {
    folder.save_report(&BenchReport::read(bench, folder)?.html())
}

#[derive(clap::Args)]
pub(super) struct Report {
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Write each plot here as SVG, PDF and CSV; for several results, into folders 0, 1 and so on
    #[arg(long, value_name = "DIR")]
    figures: Option<PathBuf>,
}

/// A result as text and as plots, and whether its page could be written.
struct Rebuilt {
    text: String,
    charts: Vec<Chart>,
    saved: Result<()>,
}

impl Rebuilt {
    /// Unless `save`, the folder is left as it is.
    fn new(stored: &Stored, folder: &RunFolder, save: bool) -> Result<Self> {
        let write = |files: &dyn Fn() -> Result<()>| if save { files() } else { Ok(()) };
        Ok(match stored {
            Stored::Bench(bench) => {
                let report = BenchReport::read(bench, folder)?;
                Self {
                    text: report::bench::markdown(bench),
                    charts: report.charts(),
                    saved: write(&|| folder.save_report(&report.html())),
                }
            }
            Stored::Fingerprint(fingerprint) => Self {
                text: report::fingerprint::render(fingerprint),
                charts: Vec::new(),
                saved: write(&|| folder.save_report(&report::fingerprint_page(fingerprint))),
            },
            Stored::Search(search) => Self {
                text: report::worst::render(search),
                charts: report::worst::charts(search),
                saved: write(&|| super::worst::save_report(search, folder)),
            },
            Stored::Run(run) => {
                let summary = analysis::summarise(run, folder)?;
                let report = RunReport::read(run, &summary, folder)?;
                Self {
                    text: terminal::render(run, &summary),
                    charts: report.charts(),
                    saved: write(&|| {
                        folder
                            .save_summary(&summary)
                            .and_then(|()| folder.save_report(&report.html()))
                    }),
                }
            }
        })
    }
}

impl Report {
    pub(super) fn run(&self) -> Result<()> {
        let all: Vec<_> = self.folders.iter().map(|path| open(path)).collect::<Result<_>>()?;
        let mut printed = Ok(());
        for (index, (folder, stored)) in all.iter().enumerate() {
            let figures = self.figures.as_ref().map(|out| match all.len() {
                1 => out.clone(),
                _ => out.join(index.to_string()),
            });
            let has_no_plots = matches!(stored, Stored::Fingerprint(_));
            ensure!(figures.is_none() || !has_no_plots, lacks(stored, "figures"));
            let missing = stored.missing(folder);
            if let Some((missing, out)) = missing.as_ref().zip(figures.as_deref()) {
                ensure!(!holds_figures(out), would_lose(folder, missing, out));
            }
            let kept = missing.filter(|_| folder.holds_report());
            let Rebuilt { text, charts, saved } = Rebuilt::new(stored, folder, kept.is_none())?;
            let drawn = figures.map(|out| write_figures(&charts, &out));
            // A folder that cannot be written is still shown, and a closed pipe loses no file.
            printed = printed
                .and_then(|()| print(&format!("{}{text}", if index > 0 { "\n" } else { "" })));
            if let Some(missing) = kept {
                warn(&format!(
                    "in {folder}, {missing}, so this shows only what is left. \
                     The report that was there is kept: remove report.html and any summary.json to replace it"
                ));
            }
            match (drawn.transpose()?, saved) {
                (Some(()), Err(error)) => warn(&format!("the plots are drawn, but {error:#}")),
                (_, saved) => saved?,
            }
        }
        Ok(printed?)
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("format").required(true).multiple(true))]
pub(super) struct Export {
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
    pub(super) fn run(&self) -> Result<()> {
        let (folder, stored) = open(&self.folder)?;
        let (known, status): (&[_], _) = match &stored {
            Stored::Run(run) => (&csv::TABLES, run.header.status),
            Stored::Bench(bench) => (&["summary", "samples"], bench.header.status),
            _ => bail!(lacks(&stored, "records")),
        };
        if let Some(table) = self.table.as_deref().filter(|table| !known.contains(table)) {
            bail!(UsageError(format!(
                "there is no table `{table}`; this result has {}",
                known.join(", ")
            )));
        }
        let timeline = || match &stored {
            Stored::Run(run) => Ok(run),
            _ => Err(UsageError("the harness records no timeline to trace: use --csv".into())),
        };
        let missing = stored.missing(&folder);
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
            let run = timeline()?;
            write_to(path, |out| perfetto::write(run, &folder, out))?;
        }
        if let Some(path) = &self.examiner {
            examiner::write(timeline()?, &folder, path)?;
        }
        for (table, path) in self.tables(known)? {
            write_to(&path, |out| match (&stored, table) {
                (Stored::Run(run), _) => csv::write(table, run, &folder, out),
                (Stored::Bench(bench), "samples") => {
                    report::bench::write_samples(bench, &folder, out)
                }
                (Stored::Bench(bench), _) => report::csv::write(&bench.rows, out),
                _ => unreachable!("it has no tables"),
            })?;
        }
        let unfinished = (status != model::header::Status::Complete)
            .then(|| "the run did not reach its end".into());
        let cut = analysis::cut_tables(&folder, 0..folder.trials());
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

#[derive(clap::Args)]
pub(super) struct Compare {
    a: PathBuf,
    b: PathBuf,
    /// Exit with 3 if a figure is worse by more than this, if B is incomplete, or if a fingerprint's verdict changed
    #[arg(long, value_name = "PERCENT", value_parser = settings::units::percent)]
    threshold: Option<f64>,
    #[arg(long)]
    json: bool,
}

impl Compare {
    fn show<T: Serialize>(&self, comparison: &T, render: impl Fn(&T) -> String) -> Result<()> {
        Ok(print(&if self.json {
            serde_json::to_string_pretty(comparison)? + "\n"
        } else {
            render(comparison)
        })?)
    }

    pub(super) fn run(&self) -> Result<Exit> {
        let tolerance = self
            .threshold
            .map_or(compare::TOLERANCE, |threshold| threshold.min(compare::TOLERANCE));
        let comparison = match (open(&self.a)?, open(&self.b)?) {
            ((a_folder, Stored::Run(a)), (b_folder, Stored::Run(b))) => {
                compare::runs([(&a, &a_folder), (&b, &b_folder)], tolerance)?
            }
            ((_, Stored::Bench(a)), (_, Stored::Bench(b))) => compare::benches([&a, &b], tolerance),
            ((_, Stored::Fingerprint(a)), (_, Stored::Fingerprint(b))) => {
                let comparison = analysis::fingerprint::compare([&a, &b]);
                self.show(&comparison, report::fingerprint::render_comparison)?;
                let fails =
                    self.threshold.is_some() && comparison.rules.iter().any(|pair| pair.changed);
                return Ok(if fails { Exit::ExpectationFailed } else { Exit::Done });
            }
            ((_, search @ Stored::Search(_)), _) => bail!(lacks(&search, "figures to compare")),
            ((_, a), (_, b)) => {
                bail!(UsageError(format!("one is {}, and the other {}", a.what(), b.what())))
            }
        };
        self.show(&comparison, report::comparison::render)?;
        let exceeds = |threshold| comparison.changes.iter().any(|change| change.exceeds(threshold));
        if self.threshold.is_some_and(exceeds) {
            return Ok(Exit::ExpectationFailed);
        }
        ensure!(
            comparison.changes.iter().any(|change| change.a.and(change.b).is_some()),
            UsageError(
                "they have no figure in common: points go by their swept values, and tasks by name"
                    .into()
            )
        );
        Ok(Exit::Done)
    }
}
