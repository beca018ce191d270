//! Running an experiment's tasks for as long as this process measures something of its own beside them.
//!
//! The measurement shares the GPU as one more task would. So where a way of sharing puts every GPU task
//! in one process, they run in this one, and under MPS this process joins the daemon.

use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use anyhow::{Context as _, Result, anyhow};
use itertools::Itertools;
use model::clock::ClockMap;
use model::facts::DeviceId;
use model::rows::{IntervalRow, Rows};
use model::{HostTime, Nanos};
use records::RunFolder;
use tempfile::NamedTempFile;
use testbench::time::now;
use testbench::{Context, Device};
use workloads::{Lockstep, Sink, StopHandle, TaskGroup, TrialInputs};

use crate::sharing::contexts::{self, ContextRequest, Contexts};
use crate::sharing::{Environment, environment};
use crate::{Ending, Executor, Launcher, Plan, PlannedTask, PointPlan, RunningTrial, TrialRequest};

/// In place of the experiment's `duration`: the tasks run until they are stopped.
const HORIZON: Nanos = Nanos::secs(24 * 3600);

/// An experiment that is fit to run beside a measurement.
pub struct BackgroundPlan {
    /// With only the tasks that have processes of their own.
    in_workers: Plan,
    /// The tasks that share this process, and its variables.
    local: Vec<PlannedTask>,
    variables: Environment,
}

impl BackgroundPlan {
    /// Fails with the reason why it is not fit.
    pub fn new(mut plan: Plan) -> Result<Self, String> {
        let [point] = &mut plan.points[..] else {
            let key = plan.experiment.points[0].params.0.keys().join("=VALUE --set ");
            return Err(format!("it has a sweep, so pick one point with --set {key}=VALUE"));
        };
        for PlannedTask { spec, .. } in &point.tasks {
            let name = &spec.name;
            if spec.timing.is_finite() {
                return Err(format!(
                    "`{name}` has a fixed number of jobs, or `until`, so it could end before the measurement"
                ));
            }
            if spec.is_gpu_program() && point.sharing.is_one_process() {
                let sharing = point.sharing;
                return Err(format!(
                    "`{name}` is a program, so it cannot share the measurement's process by `{sharing}`"
                ));
            }
            if spec.is_gated() {
                return Err(format!("`{name}` is gated, and a gate holds the GPU while it waits"));
            }
        }
        let is_local =
            |task: &mut PlannedTask| point.sharing.is_one_process() && task.spec.device.is_gpu();
        let local = point.tasks.extract_if(.., is_local).collect_vec();
        let variables = local.first().map(|task| point.processes[task.process].clone());
        point.duration = Some(HORIZON);
        plan.experiment.expectations.clear();
        Ok(Self {
            in_workers: plan,
            local,
            variables: environment::outside_mps(variables.unwrap_or_default()),
        })
    }

    fn point(&self) -> &PointPlan {
        &self.in_workers.points[0]
    }

    fn tasks(&self) -> impl Iterator<Item = &PlannedTask> {
        self.local.iter().chain(&self.point().tasks)
    }
}

/// Keeps no record of the tasks in this process, and names one that fails.
struct Unrecorded(Vec<String>);

impl Sink for Unrecorded {
    fn take(&mut self, _: usize, _: &mut Rows, _: Option<IntervalRow>) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, task: usize, ended: Result<HostTime>, _: u64) -> Result<()> {
        ended.map(drop).with_context(|| format!("task `{}`", self.0[task]))
    }
}

/// The tasks, between one start and one stop.
struct Running {
    in_workers: Option<RunningTrial>,
    stop_local: StopHandle,
    /// It hands the group back, so that nothing is freed until every task has stopped.
    local: JoinHandle<(TaskGroup, Result<()>)>,
    _lockstep: NamedTempFile,
}

/// Starts and stops the tasks any number of times. Dropping it saves their run.
pub struct BackgroundRun<'a> {
    plan: &'a BackgroundPlan,
    folder: PathBuf,
    executor: Option<Executor<'a>>,
    /// The GPU that the tasks in this process share with the measurement.
    device: Option<DeviceId>,
    /// The context of each task in this process, and what its `work` came to.
    local: Vec<(Context, Option<u64>)>,
    running: Option<Running>,
    /// How a trial went wrong, if one did.
    failure: Option<Ending>,
}

impl<'a> BackgroundRun<'a> {
    /// For a measurement on `gpu`, or else on the CPU. Workers write their records under `folder`.
    ///
    /// # Safety
    /// It sets this process's variables, so the caller must not have started CUDA, NVML or any thread.
    pub unsafe fn new(
        plan: &'a BackgroundPlan,
        gpu: Option<DeviceId>,
        folder: &Path,
        launcher: &Launcher,
    ) -> Result<Self, Ending> {
        let point = plan.point();
        let executor = (!point.tasks.is_empty()).then(|| {
            let folder = RunFolder::create_under(folder, "beside")?;
            Executor::new(plan.in_workers.experiment.clone(), &folder, launcher, |_| {})
        });
        let device = gpu.or(plan.local.first().map(|task| task.spec.device));
        let (executor, folder) = (executor.transpose()?, folder.into());
        let mut run = Self {
            plan,
            folder,
            executor,
            device,
            local: Vec::new(),
            running: None,
            failure: None,
        };

        let mut variables = plan.variables.clone();
        variables.extend(
            device.and_then(DeviceId::visibility).map(|(name, value)| (name.into(), value)),
        );
        if let Some((executor, gpu)) =
            run.executor.as_mut().zip(gpu).filter(|_| point.sharing.uses_mps())
        {
            let joined = executor.join_mps(point, gpu);
            let (own, uuid) = run.noting_failure(joined)?;
            (variables, run.device) = (own, Some(uuid));
        }
        for (name, value) in variables {
            // SAFETY: the caller has no other thread, and the executor's only read and write pipes.
            unsafe { std::env::set_var(name, value) };
        }
        Ok(run)
    }

    fn noting_failure<T>(&mut self, result: Result<T, Ending>) -> Result<T, Ending> {
        result.inspect_err(|ending| {
            self.failure = Some(match ending {
                Ending::Signal(signal) => Ending::Signal(*signal),
                Ending::Failed(error) => anyhow!("{error:#}").into(),
            })
        })
    }

    /// The experiment's name, its tasks and how they share the GPU.
    pub fn describe(&self) -> String {
        let (tasks, plan) =
            (self.plan.tasks().map(|task| &task.group).unique().join(", "), self.plan);
        format!(
            "{} ({tasks}), sharing by {}",
            plan.in_workers.experiment.name,
            plan.point().sharing
        )
    }

    /// Makes the contexts of the tasks in this process, and returns that of the measurement.
    pub fn open(&mut self) -> Result<Context> {
        let (sharing, local) = (self.plan.point().sharing, &self.plan.local);
        let id = self.device.context("no GPU was named for the measurement")?;
        let device = Device::find(id)?;
        let is_client = processes::mps::is_client(device);
        anyhow::ensure!(
            is_client == sharing.uses_mps(),
            "this process {} an MPS client, so it would not share by `{sharing}`",
            if is_client { "is" } else { "could not become" }
        );
        if let Some(task) = local.iter().find(|task| !device.is(task.spec.device)) {
            anyhow::bail!(
                "`{}` is on another GPU, so it cannot share by `{sharing}`",
                task.spec.name
            );
        }
        // The measurement gets the SMs that no task asked for.
        let (mut partitions, requests) =
            contexts::requests(sharing, local.iter().map(|task| (task.spec.device, task.sms)));
        let partition = sharing.is_partitioned().then_some(partitions.len());
        partitions.extend(partition.map(|_| (id, None)));
        let mut contexts = Contexts::default();
        let mut open = |request| {
            contexts.open(request, &partitions).map(|own| own.context.expect("it is on a GPU"))
        };
        self.local = requests
            .into_iter()
            .map(|request| open(request).map(|own| (own, None)))
            .try_collect()?;
        Ok(open(ContextRequest { device: id, partition })?)
    }

    /// Sets the tasks up and releases them. Returns when the last of them is released, which is still to come.
    pub fn start(&mut self) -> Result<HostTime, Ending> {
        let plan = self.plan;
        // A measurement on the CPU has opened no GPU.
        if self.local.len() < plan.local.len() {
            self.open()?;
        }
        let count_file = NamedTempFile::new_in(&self.folder)?;
        let tasks = plan.tasks().filter(|task| task.spec.lockstep).count() as u64;
        let lockstep = Some(Lockstep { tasks, count_file: count_file.path().into() });
        let repeat =
            self.executor.as_ref().map_or(0, |executor| executor.record().trials.len() as u32);

        let mut group = TaskGroup::default();
        for (index, (task, (context, iterations))) in
            plan.local.iter().zip(&mut self.local).enumerate()
        {
            let inputs = TrialInputs {
                seed: task.seed_of(repeat),
                lockstep: lockstep.clone(),
                ..TrialInputs::standalone(None)
            };
            let mut prepare = || {
                group.add(&task.spec, &inputs, Some(context.clone()))?;
                *iterations = task
                    .spec
                    .kind
                    .work()
                    .map(|_| group.calibrate(index, *iterations))
                    .transpose()?;
                anyhow::Ok(())
            };
            prepare().with_context(|| format!("task `{}`", task.spec.name))?;
        }
        let request = TrialRequest { repeat, lockstep, ..TrialRequest::default() };
        let in_workers =
            self.executor.as_mut().map(|executor| executor.start(plan.point(), &request));
        let in_workers = self.noting_failure(in_workers.transpose())?;

        let (start, stop_local) =
            (in_workers.as_ref().map_or_else(now, RunningTrial::start), group.stop_handle());
        let mut sink = Unrecorded(plan.local.iter().map(|task| task.spec.name.clone()).collect());
        let local = std::thread::spawn(move || {
            let result = group.run((start, HostTime::NEVER), |_| ClockMap::IDENTITY, &mut sink);
            (group, result)
        });
        self.running = Some(Running { in_workers, stop_local, local, _lockstep: count_file });
        Ok(start + plan.tasks().map(|task| task.spec.timing.release).max().unwrap_or_default())
    }

    /// Fails if any task did not run until now.
    pub fn stop(&mut self) -> Result<(), Ending> {
        let Some(Running { in_workers, stop_local, local, .. }) = self.running.take() else {
            return Ok(());
        };
        stop_local.stop();
        let stopped = self
            .executor
            .as_mut()
            .zip(in_workers)
            .map_or(Ok(()), |(executor, trial)| executor.stop(trial));
        let stopped = self.noting_failure(stopped);
        local.join().expect("draining does not panic").1?;
        stopped
    }
}

impl Drop for BackgroundRun<'_> {
    fn drop(&mut self) {
        let _ = self.stop();
        if let Some(executor) = &mut self.executor {
            executor.experiment_mut().points[0].trials = Some(executor.record().trials.len());
            let _ = executor.conclude(self.failure.take().map_or(Ok(()), Err));
        }
    }
}
