//! Running one trial at a time, on worker processes that stay alive between trials.

mod ahead;
mod calibrations;
mod clocks;
mod log;
mod placement;
mod pool;
mod process;
mod supervisor;
mod telemetry;
mod trial_setup;
mod watch;

use std::path::PathBuf;

use anyhow::anyhow;
use itertools::Itertools;
use model::facts::{ClockRequest, DeviceId, GpuFacts, NvmlFacts};
use model::header::Header;
use model::run::{Experiment, Point, Run, Trial};
use model::{HostTime, Nanos};
use processes::signals::Signals;
use records::RunFolder;
use testbench::time::now;

use crate::protocol::{Order, Reply};
use crate::sharing::{Environment, environment, proof};
use crate::{Ending, PlannedTask, PointPlan};
use ahead::Ahead;
use calibrations::Calibrations;
use clocks::Anchors;
use log::RunLog;
use placement::Placer;
use pool::Pool;
pub use supervisor::Progress;
use supervisor::{Supervisor, out_of_turn};
use telemetry::Sampler;
pub use trial_setup::TrialRequest;
use trial_setup::{TrialSetup, TrialTask};
use watch::{ABORT_GRACE, Watch};

/// From publishing the start to the start, and as much again for every ten tasks.
const START_LEAD: Nanos = Nanos::millis(12);

/// What every run of one command starts its processes with.
#[derive(Clone)]
pub struct Launcher {
    /// The program that serves as a worker and as each guard.
    pub program: PathBuf,
    pub signals: Signals,
    /// The changes to make to each GPU's settings as it is first used.
    pub clock_request: Option<ClockRequest>,
}

/// A run in progress. Dropping it waits until every worker has gone.
pub struct Executor<'a> {
    supervisor: Supervisor<'a>,
    /// After the workers, so that its MPS daemon outlasts its clients.
    placer: Placer,
    ahead: Ahead,
    calibrations: Calibrations,
    anchors: Anchors,
    clock_request: Option<ClockRequest>,
    /// They put the GPUs' settings back when they are dropped.
    clock_guards: Vec<::clocks::Guard>,
}

/// A trial whose tasks have been released. [`Executor::finish`] or [`Executor::stop`] ends it.
#[must_use]
pub struct RunningTrial {
    watch: Watch,
    sampler: Sampler,
}

impl RunningTrial {
    /// Its start, which is still to come when the trial is returned.
    pub fn start(&self) -> HostTime {
        self.watch.start
    }
}

impl<'a> Executor<'a> {
    /// Writes `run.json` if there is none to resume, and starts nothing yet.
    pub fn new(
        experiment: Experiment,
        folder: &RunFolder,
        launcher: &Launcher,
        show_progress: impl FnMut(Progress) + 'a,
    ) -> anyhow::Result<Self> {
        let header = Header::new(testbench::host::provenance()?);
        let run =
            Run { header, experiment, devices: Vec::new(), trials: Vec::new(), parts: Vec::new() };
        let supervisor = Supervisor {
            log: RunLog::new(folder, run)?,
            pool: Pool::new(&launcher.program, folder.path(), launcher.signals.clone()),
            progress: Progress::default(),
            show_progress: Box::new(show_progress),
            setup_timeout: Nanos::ZERO,
        };
        let (placer, ahead, calibrations, anchors, clock_guards) = Default::default();
        Ok(Self {
            supervisor,
            placer,
            ahead,
            calibrations,
            anchors,
            clock_request: launcher.clock_request,
            clock_guards,
        })
    }

    /// The run so far, as `run.json` has it.
    pub fn record(&self) -> &Run {
        self.supervisor.log.run()
    }

    pub fn folder(&self) -> &RunFolder {
        &self.supervisor.log.folder
    }

    pub(crate) fn experiment_mut(&mut self) -> &mut Experiment {
        &mut self.supervisor.log.edit().experiment
    }

    /// Adds a point that the experiment did not begin with, and returns its number.
    pub fn add_point(&mut self, point: Point) -> usize {
        self.experiment_mut().points.push(point);
        self.record().experiment.points.len() - 1
    }

    /// Notes why a point's trial could not be started, and removes what its set-up left.
    pub fn skip_point(&mut self, point: usize, reason: String) -> anyhow::Result<()> {
        self.experiment_mut().points[point].skipped = Some(reason);
        self.ahead.cancel_point(&mut self.supervisor, point);
        self.folder().discard_trial(self.record().trials.len())
    }

    /// Before a trial is started: starts its programs together with those of `later` trials, if that saves time.
    pub(crate) fn start_ahead<'p>(
        &mut self,
        point: &PointPlan,
        request: &TrialRequest,
        later: impl Iterator<Item = (&'p PointPlan, TrialRequest)>,
    ) -> Result<(), Ending> {
        self.turn_to(point, request);
        self.ahead.start(&mut self.supervisor, &mut self.placer, (point, request), later)
    }

    fn turn_to(&mut self, point: &PointPlan, request: &TrialRequest) {
        let (trial, solo) = (self.record().trials.len(), request.solo.is_some());
        self.supervisor.progress = Progress { point: request.point, solo, trial, measured: None };
        self.supervisor.setup_timeout = point.setup_timeout;
    }

    /// Sets up a trial of `point`, and releases its tasks.
    pub fn start(
        &mut self,
        point: &PointPlan,
        request: &TrialRequest,
    ) -> Result<RunningTrial, Ending> {
        let (number, solo) = (self.record().trials.len(), request.solo.is_some());
        self.turn_to(point, request);
        let reserved = self.ahead.workers_for(request);
        let places = self.placer.place(&mut self.supervisor, point, &reserved)?;
        self.ahead.forget(request);
        let mut setup = TrialSetup::new(number, point, request, &places, self.folder())?;
        let stopping_time = self.prepare(&mut setup)?;
        self.supervisor.pool.await_leaving();
        setup.check_sharing()?;
        self.calibrations.calibrate(&mut self.supervisor, &mut setup)?;
        let (clocks, tenancy) = self.anchors.open(&mut self.supervisor, &setup)?;
        self.connect(&setup)?;
        let sampler = Sampler::start(self.folder(), number, &self.record().devices, &clocks)?;

        let duration = point.duration.or(request.duration);
        let start = now() + START_LEAD + START_LEAD * setup.tasks.len() as u64 / 10;
        let end = duration.map_or(HostTime::NEVER, |duration| start + duration);
        self.supervisor.pool.broadcast(&Order::Start { start, end, clocks: clocks.clone() });
        self.supervisor.log.edit().trials.push(Trial {
            point: request.point,
            repeat: request.repeat,
            solo,
            start,
            awaited_until: None,
            complete: false,
            clocks,
            tenancy,
            tasks: setup.tasks.iter().map(TrialTask::record).collect(),
            tables: Vec::new(),
        });
        let watch = Watch {
            setup,
            start,
            end,
            expected_length: duration.unwrap_or_else(|| point.expected_length()),
            timeout: point.horizon(),
            stopping_time,
            ends_with_victims: request.ends_with_victims,
        };
        Ok(RunningTrial { watch, sampler })
    }

    /// Has the workers build and warm their tasks. Returns how long those could take to stop.
    fn prepare(&mut self, trial: &mut TrialSetup) -> Result<Nanos, Ending> {
        // Every worker takes part, so that idle ones free what they held before the start.
        let workers = self.supervisor.pool.numbers();
        workers
            .iter()
            .for_each(|&worker| self.supervisor.pool.send(worker, trial.preparation(worker)));
        let mut all_stopping_time = Nanos::ZERO;
        for (_, reply) in self.supervisor.gather(workers, "become ready")? {
            let (tasks, gpus, stopping_time) = match reply {
                Reply::Ready { tasks, gpus, stopping_time } => (tasks, gpus, stopping_time),
                Reply::NoSuchSharing(reason) => {
                    return Err(testbench::Error::NoSuchSharing(reason).into());
                }
                _ => return Err(out_of_turn(&reply)),
            };
            all_stopping_time += stopping_time;
            tasks.into_iter().for_each(|(index, facts)| trial.tasks[index].set_facts(facts));
            for gpu in gpus {
                *trial.contexts.entry(gpu.id).or_default() += 1;
                if self.record().devices.iter().all(|known| known.id != gpu.id) {
                    let (sms, nvml) =
                        (self.placer.whole_sms(gpu.id).unwrap_or(gpu.sms), self.adopt(&gpu)?);
                    self.supervisor.log.edit().devices.push(GpuFacts { sms, nvml, ..gpu });
                }
            }
        }
        Ok(all_stopping_time)
    }

    /// Has each client connect to its server, which is ready by now.
    fn connect(&mut self, trial: &TrialSetup) -> Result<(), Ending> {
        let clients = trial.tasks.iter().filter(|task| task.planned.spec.kind.is_client());
        let workers = clients.map(|task| task.place.worker).unique().collect_vec();
        workers.iter().for_each(|&worker| self.supervisor.pool.send(worker, Order::Connect));
        self.supervisor.gather(workers, "connect to its server").map(drop)
    }

    /// Makes any requested changes to the settings of a GPU that is new to the run, and describes it.
    pub(crate) fn adopt(&mut self, gpu: &GpuFacts) -> anyhow::Result<NvmlFacts> {
        // MIG instances share a chip, whose settings are changed once.
        if let Some(sibling) = self.record().devices.iter().find(|known| known.pci_id == gpu.pci_id)
        {
            return Ok(sibling.nvml.clone());
        }
        let (facts, guard) =
            ::clocks::apply_request(self.supervisor.pool.program(), gpu, self.clock_request)?;
        self.clock_guards.extend(guard);
        Ok(facts)
    }

    /// Waits until a trial has run to its end.
    pub fn finish(&mut self, trial: RunningTrial) -> Result<(), Ending> {
        let result = self.await_end(trial);
        self.supervisor.log.edit().trials.pop_if(|trial| proof::is_unproved(trial));
        result
    }

    fn await_end(&mut self, RunningTrial { watch, sampler }: RunningTrial) -> Result<(), Ending> {
        let supervisor = &mut self.supervisor;
        let watched = watch.await_tasks(supervisor).inspect_err(|ending| {
            let is_signal = matches!(ending, Ending::Signal(_));
            watch.abort(supervisor, is_signal);
            if is_signal && watch.unfinished(supervisor).is_empty() {
                let _ = self.anchors.close(supervisor, &watch.setup, ABORT_GRACE);
            }
        });
        let sampled = sampler.finish();
        watched?;
        sampled?;
        self.anchors.close(supervisor, &watch.setup, supervisor.setup_timeout)?;
        watch.end_programs(supervisor)?;
        let tables = supervisor.log.folder.tables(watch.setup.number);
        let trial = &mut supervisor.log.edit().trials[watch.setup.number];
        (trial.complete, trial.tables) = (true, tables);
        Ok(())
    }

    /// Ends a trial now.
    pub fn stop(&mut self, mut trial: RunningTrial) -> Result<(), Ending> {
        self.supervisor.pool.broadcast(&Order::Stop);
        trial.watch.end = now();
        self.finish(trial)
    }

    /// After a trial has failed: ends every worker, so that the next trial gets new ones.
    pub fn recover(&mut self) {
        self.supervisor.pool.dismiss_all(true);
        self.placer.clear(&mut self.supervisor);
    }

    /// Dismisses the workers, and saves how the run ended. The records are complete when it returns,
    /// though workers may still be exiting.
    pub fn conclude(&mut self, result: Result<(), Ending>) -> Result<(), Ending> {
        let Supervisor { pool, log, .. } = &mut self.supervisor;
        pool.dismiss_all(result.is_err());
        Ending::record(&result, &mut log.edit().header);
        // The summary and the report are stale by now, and on a full disk they can make room.
        log.folder.discard_reports();
        result.and(log.save().map_err(Ending::Failed))
    }

    /// The UUID of `device`, as a task of `point` would find it.
    pub(crate) fn identify(
        &mut self,
        point: &PointPlan,
        task: &PlannedTask,
        device: DeviceId,
    ) -> Result<DeviceId, Ending> {
        self.supervisor.setup_timeout = point.setup_timeout;
        let needs = &environment::needs(point)[task.process];
        self.placer.probe(&mut self.supervisor, device, needs)
    }

    /// Starts the daemon of a point under MPS, to last until this process exits. Returns the variables
    /// that make this process its client too, and the UUID of `device`.
    pub(crate) fn join_mps(
        &mut self,
        point: &PointPlan,
        device: DeviceId,
    ) -> Result<(Environment, DeviceId), Ending> {
        let uuid = self.identify(point, &point.tasks[0], device)?;
        self.placer.provide_daemon(&mut self.supervisor, point)?;
        if self.placer.gpus(point).into_iter().flatten().flatten().all(|gpu| gpu.uuid != uuid) {
            return Err(anyhow!(
                "no task of the experiment runs on GPU {device}, so MPS does not serve it"
            )
            .into());
        }
        let daemon = self.placer.daemon.as_mut().expect("the point is under MPS");
        daemon.keep_until_exit();
        Ok((daemon.address.client_variables().collect(), uuid))
    }

    /// Goes on from `before`, whose trials were of `points`. Removes the records of any later trial.
    pub(crate) fn continue_from(
        &mut self,
        before: Run,
        points: &[PointPlan],
    ) -> anyhow::Result<()> {
        for (trial, task) in before.tasks() {
            let planned = points[trial.point].task(&task.name);
            planned.inspect(|planned| self.calibrations.remember(&task.facts, &planned.spec.kind));
        }
        let log = &mut self.supervisor.log;
        *log.edit() = before;
        log.save()?;
        log.folder.discard_early_output()?;
        let later = log.run().trials.len()..log.folder.trials();
        later.rev().try_for_each(|trial| log.folder.discard_trial(trial))
    }
}
