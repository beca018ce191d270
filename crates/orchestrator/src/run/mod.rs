//! Carrying out a plan, trial by trial.

mod cast;
mod clocks;
mod guest;
mod pool;
mod process;
mod program_files;
mod resume;
mod seating;
mod setup;
mod telemetry;
mod trial;
mod tryouts;

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use itertools::Itertools;
use model::clock::Anchor;
use model::facts::{ClockRequest, DeviceId};
use model::header::Status;
use model::run::Run;
use model::{HostTime, Nanos};
use processes::signals::Signals;
use records::RunFolder;
use testbench::time::now;

use crate::Plan;
use crate::mps::Daemon;
use crate::plan::{Environment, TrialPlan};
use crate::sweeper::Sweeper;
pub use guest::Host;
use pool::Pool;
use program_files::NewFiles;
pub use tryouts::Tryouts;

/// `run.json` is rewritten no more often than this while trials run.
const SAVE_EVERY: Nanos = Nanos::millis(200);

/// Why a run did not reach its end.
#[derive(Debug)]
pub enum Ending {
    Signal(u8),
    Failed(anyhow::Error),
}

impl Ending {
    /// The status to record, and the error.
    pub fn status(result: &Result<(), Self>) -> (Status, Option<String>) {
        match result {
            Ok(()) => (Status::Complete, None),
            Err(Self::Signal(_)) => (Status::Interrupted, None),
            Err(Self::Failed(error)) => (Status::Failed, Some(format!("{error:#}"))),
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Ending {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub point: usize,
    pub solo: bool,
    /// Trials done, with the present one's fraction.
    pub trials_done: f64,
    pub setting_up: bool,
}

pub(crate) fn process_name<'a>(tasks: impl IntoIterator<Item = &'a String>) -> String {
    match tasks.into_iter().map(|name| format!("`{name}`")).join(", ") {
        names if names.is_empty() => "an idle process".into(),
        names => format!("the process of {names}"),
    }
}

/// A run in progress. Dropping it waits until every worker has gone.
pub struct Runner<'a> {
    plan: &'a Plan,
    folder: &'a RunFolder,
    pool: Pool,
    /// After the pool, so that it outlasts its clients.
    daemon: Option<Daemon>,
    /// The changes to make to each GPU as it is first used, and the guards that hold them.
    control: Option<ClockRequest>,
    guards: Vec<::clocks::Guard>,
    /// The UUID and the SMs of each device, as a process with these variables sees it.
    probed: HashMap<(Environment, DeviceId), (DeviceId, u32)>,
    run: Run,
    /// When `run` was saved, and whether it has changed since.
    saved: HostTime,
    changed: bool,
    /// So that the same work is the same count at every point, in every repeat, and alone.
    calibrations: HashMap<String, u64>,
    /// Each GPU's anchor from the trial before, which gives the drift a long baseline.
    anchors: HashMap<DeviceId, Anchor>,
    progress: &'a mut dyn FnMut(Progress),
    /// Keeps other runs out of the folder.
    _hold: File,
    _sweeper: Sweeper,
}

impl<'a> Runner<'a> {
    /// Writes `run.json` if there is none to resume, and starts nothing yet. `program` is the one that serves as a worker.
    pub fn new(
        plan: &'a Plan,
        folder: &'a RunFolder,
        program: &Path,
        signals: Signals,
        progress: &'a mut dyn FnMut(Progress),
    ) -> anyhow::Result<Self> {
        let run = Run {
            header: model::header::Header::new(testbench::host::provenance()?),
            experiment: plan.experiment.clone(),
            devices: Vec::new(),
            trials: Vec::new(),
            parts: Vec::new(),
        };
        let (_hold, _sweeper) = (folder.hold()?, Sweeper::start(program, folder)?);
        if !folder.holds::<Run>() {
            folder.save(&run)?;
        }
        let pool = Pool::new(program, folder.path(), signals);
        let (calibrations, anchors, probed) = Default::default();
        Ok(Self {
            plan,
            folder,
            pool,
            daemon: None,
            control: None,
            guards: Vec::new(),
            probed,
            run,
            saved: HostTime(0),
            changed: false,
            calibrations,
            anchors,
            progress,
            _hold,
            _sweeper,
        })
    }

    /// Has the run change the settings of each GPU that it uses, until the runner is dropped.
    pub fn controlling(self, control: Option<ClockRequest>) -> Self {
        Self { control, ..self }
    }

    /// Runs every trial, dismisses the workers, and saves the final status. The records are
    /// complete when it returns, though workers may still be exiting.
    pub fn run(&mut self) -> Result<(), Ending> {
        if self.plan.uses_gpu() {
            std::thread::spawn(|| drop(testbench::nvml::start()));
        }
        let result = self
            .pending()
            .try_for_each(|trial| self.run_or_skip(trial))
            .and_then(|()| self.check_any_ran());
        self.conclude(result)
    }

    /// The plan's trials that have not been run, at the points that are not known to be skipped.
    fn pending(&self) -> impl Iterator<Item = TrialPlan> + use<'a> {
        let skipped =
            self.run.experiment.points.iter().map(|point| point.skipped.is_some()).collect_vec();
        let done = self.run.trials.iter().filter(|trial| !skipped[trial.point]).count();
        self.plan.trials().filter(move |trial| !skipped[trial.point]).skip(done)
    }

    fn conclude(&mut self, result: Result<(), Ending>) -> Result<(), Ending> {
        self.pool.dismiss_all(result.is_err());
        (self.run.header.status, self.run.header.error) = Ending::status(&result);
        // The summary and the report are stale by now, and on a full disk they can make room.
        self.folder.discard_reports();
        let saved = self.folder.save(&self.run);
        result.and(saved.map_err(Ending::Failed))
    }

    /// A way of sharing that this machine lacks skips its points in a sweep over `sharing` or over
    /// variants. SMs that it cannot grant skip their point in any sweep.
    fn run_or_skip(&mut self, trial: TrialPlan) -> Result<(), Ending> {
        if self.run.experiment.points[trial.point].skipped.is_some() {
            return Ok(());
        }
        let planned = &self.plan.points[trial.point];
        let files = NewFiles::of(planned, &self.run.experiment.program_files);
        let result = self.run_trial(trial);
        if result.is_ok() {
            files.note(&mut self.run.experiment.program_files);
            let number = self.run.trials.len() - 1;
            self.run.trials[number].tables = self.folder.tables(number);
        }
        let point = &mut self.run.experiment.points[trial.point];
        let asks_for_sms = planned.tasks.iter().any(|task| task.sms.is_some());
        if let Err(Ending::Failed(error)) = &result
            && let Some(testbench::Error::NoSuchSharing(reason)) = error.downcast_ref()
            && point.params.0.keys().any(|key| asks_for_sms || key == "sharing" || key == "variant")
        {
            point.skipped = Some(reason.clone());
            return Ok(self.folder.discard_trial(self.run.trials.len())?);
        }
        result
    }

    fn check_any_ran(&self) -> Result<(), Ending> {
        let mut reasons =
            self.run.experiment.points.iter().flat_map(|point| &point.skipped).unique();
        // A shard may have had nothing that it could do, and the others plenty.
        match self.run.trials.is_empty() && self.run.experiment.shard.is_none() {
            true => Err(anyhow::anyhow!("every point was skipped: {}", reasons.join("; ")).into()),
            false => Ok(()),
        }
    }

    /// The run so far, as `run.json` has it.
    pub fn record(&self) -> &Run {
        &self.run
    }

    fn save_if_due(&mut self) -> anyhow::Result<()> {
        if self.changed && now() - self.saved >= SAVE_EVERY {
            self.folder.save(&self.run)?;
            (self.saved, self.changed) = (now(), false);
        }
        Ok(())
    }
}
