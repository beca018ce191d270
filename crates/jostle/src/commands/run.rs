//! `jostle run`, and `jostle merge`, which ends as it does.

use std::path::{Path, PathBuf};

use analysis::Summary;
use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use model::facts::ClockRequest;
use model::header::Status;
use model::run::Run;
use orchestrator::run::Sweep;
use orchestrator::{Ending, Launcher, Plan, Progress};
use processes::signals::Signals;
use records::{RunFolder, Shards};
use report::{printable, terminal};
use studies::FinishedRun;

use crate::exit::{Exit, UsageError, print, usage};

const STEPS_PER_TRIAL: f64 = 1000.0;

/// The folder that `--out` names, or else a new one under `results`.
pub(crate) fn new_folder(out: Option<&Path>, name: &str) -> Result<RunFolder> {
    match out {
        Some(out) => Ok(RunFolder::create(out).map_err(usage)?),
        None => RunFolder::create_under(Path::new("results"), name),
    }
}

pub(crate) fn progress_bar(steps: u64) -> Result<ProgressBar> {
    let style =
        ProgressStyle::with_template("{elapsed:>3} [{bar:30}] {percent:>3}% {prefix}{wide_msg}")?;
    Ok(ProgressBar::new(steps)
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear))
}

/// Rebuilds `summary.json` and `report.html` from the rest of the folder.
fn summarise(folder: &RunFolder, run: &Run) -> Result<Summary> {
    Ok(super::stored::rebuild_report(run, folder)?.summary.expect("a run has a summary"))
}

/// Begins to catch signals. This program serves as its own workers.
pub(crate) fn launcher(clock_request: Option<ClockRequest>) -> Result<Launcher> {
    let program =
        std::env::current_exe().context("cannot find this program, to start its workers")?;
    Ok(Launcher { program, signals: Signals::catch()?, clock_request })
}

pub(super) fn progress_bar_for(plans: &[Plan]) -> Result<ProgressBar> {
    progress_bar((plans.iter().flat_map(Plan::trials).count() as f64 * STEPS_PER_TRIAL) as u64)
}

/// Runs `plan` into `folder`, resuming any run that is there, and moves `bar` on by its trials.
/// The run's own fault is to be told before any that it caused in the summary, so they are returned apart.
fn carry_out(
    plan: &Plan,
    folder: &RunFolder,
    launcher: &Launcher,
    bar: &ProgressBar,
) -> Result<(Run, Result<Summary>, Result<(), Ending>)> {
    let steps_before = bar.position();
    let before = folder.holds::<Run>().then(|| folder.load::<Run>()).transpose().map_err(usage)?;
    let missing = before.as_ref().and_then(|before| folder.missing_records(before));
    if let Some(missing) = missing.filter(|_| folder.holds_report()) {
        bail!(UsageError(format!(
            "cannot resume {folder}: {missing}, so its report could not be rebuilt. \
             Remove report.html and summary.json to go on with what is left"
        )));
    }
    let show = |progress: Progress| {
        let doing = match progress {
            Progress { measured: None, .. } => "setting up",
            Progress { solo: true, .. } => "measuring a victim alone",
            Progress { .. } => "measuring",
        };
        bar.set_message(printable(&format!(
            "{doing}  {}",
            plan.experiment.points[progress.point].params
        )));
        let trials_done = progress.trial as f64 + progress.measured.unwrap_or(0.0);
        bar.set_position(steps_before + (trials_done * STEPS_PER_TRIAL) as u64);
    };
    let mut sweep = Sweep::new(plan, folder, launcher, show)?;
    if let Some(before) = before {
        match sweep.resume(before) {
            Err(Ending::Signal(_)) => bail!("interrupted before the run was resumed"),
            Err(Ending::Failed(error)) => return Err(error),
            Ok(()) => {}
        }
    }
    summarise(folder, sweep.record())?;
    let ending = sweep.run();
    Ok((sweep.record().clone(), summarise(folder, sweep.record()), ending))
}

/// The same, as a step of a study.
pub(super) fn run_for_study(
    plan: &Plan,
    folder: &RunFolder,
    launcher: &Launcher,
    bar: &ProgressBar,
) -> Result<FinishedRun> {
    let (run, summary, ending) = carry_out(plan, folder, launcher, bar)?;
    Ok(FinishedRun { run, summary: summary?, ending })
}

pub(super) fn exit_of(
    ending: Result<(), Ending>,
    done: impl FnOnce() -> Result<Exit>,
) -> Result<Exit> {
    match ending {
        Err(Ending::Failed(error)) => Err(error),
        Err(Ending::Signal(signal)) => Ok(Exit::Signal(signal)),
        Ok(()) => done(),
    }
}

pub(super) fn run(
    plan: &Plan,
    out: Option<&Path>,
    resume: bool,
    control: Option<ClockRequest>,
) -> Result<Exit> {
    ensure!(
        control.is_none() || plan.uses_gpu(),
        UsageError("this experiment uses no GPU whose settings could be changed".into())
    );
    let launcher = launcher(control)?;
    let begun = out
        .map(RunFolder::at)
        .filter(|folder| resume && (folder.holds::<Run>() || folder.is_unstarted()));
    let folder = begun.map_or_else(|| new_folder(out, &plan.experiment.name), Ok)?;
    let bar = progress_bar_for(std::slice::from_ref(plan))?;
    let (run, summary, ending) = carry_out(plan, &folder, &launcher, &bar)?;
    bar.finish_and_clear();

    let shown = summary.and_then(|summary| show(&run, &summary, &folder));
    exit_of(ending, || shown)
}

/// Prints what there is to show, and gives the status that its expectations call for.
fn show(run: &Run, summary: &Summary, folder: &RunFolder) -> Result<Exit> {
    if !run.trials.is_empty() || run.header.status == Status::Complete {
        print(&format!("{}\nResults are in {folder}\n", terminal::render(run, summary)))?;
    }
    let passed = summary.expectations.iter().all(|verdict| verdict.passed);
    Ok(if passed { Exit::Done } else { Exit::ExpectationFailed })
}

pub(super) fn merge(shards: &[PathBuf], out: Option<&Path>) -> Result<Exit> {
    let shards = Shards::open(shards).map_err(usage)?;
    let folder = new_folder(out, shards.name())?;
    let run = shards.merge_into(&folder)?;
    show(&run, &summarise(&folder, &run)?, &folder)
}
