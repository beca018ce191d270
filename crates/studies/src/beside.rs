//! An experiment's tasks as the neighbours of the harness.
//!
//! The measurement shares the GPU as one more task would. So under `streams` and `green` the GPU's
//! tasks run in this process, and under `mps` this process joins the daemon.

use std::path::Path;
use std::sync::mpsc::{Receiver, channel};

use anyhow::{Context as _, Result, anyhow, ensure};
use harness::{BadInput, Halt, Neighbours, Surroundings};
use itertools::Itertools;
use model::clock::ClockMap;
use model::facts::DeviceId;
use model::{HostTime, Nanos};
use orchestrator::plan::{Environment, PlannedTask, Sharing};
use orchestrator::{Ending, Host, Plan, Runner};
use processes::mps::{NO_DAEMON, PIPE_VARIABLE};
use processes::signals::Signals;
use records::RunFolder;
use testbench::time::{now, wait_until};
use testbench::{Context, Device, StopFlag, partition};
use workloads::{Task, TaskSpec, Window};

/// In place of the experiment's `duration`: the tasks run until they are stopped.
const HORIZON: Nanos = Nanos::secs(24 * 3600);
/// From the last task's release, for its first job to be under way.
const SETTLING: Nanos = Nanos::millis(5);

/// An experiment that is fit to run beside a measurement.
pub struct Company {
    /// With only the tasks that have processes of their own.
    outside: Plan,
    /// The tasks that share this process, and its variables.
    inside: Vec<PlannedTask>,
    variables: Environment,
    last_release: Nanos,
}

impl Company {
    pub fn new(mut plan: Plan) -> Result<Self, BadInput> {
        let name = plan.experiment.name.clone();
        let refuse = |cause: String| Err(BadInput(format!("--beside {name}: {cause}")));
        let [point] = &mut plan.points[..] else {
            let key = plan.experiment.points[0].params.0.keys().join("=VALUE --set ");
            return refuse(format!("it has a sweep, so pick one point with --set {key}=VALUE"));
        };
        for PlannedTask { spec, .. } in &point.tasks {
            if spec.timing.is_finite() {
                return refuse(format!(
                    "`{}` has a fixed number of jobs, or `until`, so it could end before the measurement",
                    spec.name
                ));
            }
            if spec.is_gated() {
                return refuse(format!(
                    "`{}` is gated, and a gate holds the GPU while it waits",
                    spec.name
                ));
            }
        }
        let last_release =
            point.tasks.iter().map(|task| task.spec.timing.release).max().unwrap_or_default();
        let in_one_process = matches!(point.sharing, Sharing::Streams | Sharing::Green);
        let inside = point
            .tasks
            .extract_if(.., |task| in_one_process && task.spec.device.is_gpu())
            .collect_vec();
        let mut variables =
            inside.first().map(|task| point.processes[task.process].clone()).unwrap_or_default();
        variables.entry(PIPE_VARIABLE.into()).or_insert(NO_DAEMON.into());
        point.duration = Some(HORIZON);
        plan.experiment.expectations.clear();
        Ok(Self { outside: plan, inside, variables, last_release })
    }

    /// Calls `measure` with a stage on which the tasks stand ready. The records of those in other
    /// processes go into a run folder under `folder`. This process must not have used CUDA yet.
    pub fn stage<T>(
        &self,
        folder: &Path,
        program: &Path,
        signals: &Signals,
        measure: impl FnOnce(&mut dyn Surroundings) -> Result<T>,
    ) -> Result<T> {
        let has_outside = !self.outside.points[0].tasks.is_empty();
        let folder = has_outside.then(|| RunFolder::create_under(folder, "beside")).transpose()?;
        let mut unwatched = |_| {};
        let runner = folder.as_ref().map(|folder| {
            Runner::new(&self.outside, folder, program, signals.clone(), &mut unwatched)
        });
        let host = runner.transpose()?.map(Host::new);
        measure(&mut Beside {
            company: self,
            host,
            signals,
            seats: Vec::new(),
            running: Vec::new(),
        })
    }
}

struct Seat {
    spec: TaskSpec,
    context: Context,
    /// What its `work` came to.
    iterations: Option<u64>,
}

struct Beside<'a> {
    company: &'a Company,
    host: Option<Host<'a>>,
    signals: &'a Signals,
    seats: Vec<Seat>,
    running: Vec<(Task, Receiver<Result<HostTime>>)>,
}

fn halt(ending: Ending) -> anyhow::Error {
    match ending {
        Ending::Signal(signal) => Halt::Signal(signal).into(),
        Ending::Failed(error) => error.context("--beside"),
    }
}

impl Surroundings for Beside<'_> {
    fn open(&mut self, mut device: DeviceId) -> Result<Context> {
        let Company { outside, inside, variables, .. } = self.company;
        let (sharing, mut variables) = (outside.points[0].sharing, variables.clone());
        variables.extend(device.visibility().map(|(name, value)| (name.into(), value)));
        if let Some(host) = self.host.as_mut().filter(|_| sharing == Sharing::Mps) {
            (variables, device) = host.invite(device).map_err(halt)?;
        }
        for (name, value) in variables {
            // SAFETY: no thread of this process reads the environment from C before CUDA is started.
            unsafe { std::env::set_var(name, value) };
        }

        let device = Device::find(device)?;
        ensure!(
            processes::mps::is_client(device) == (sharing == Sharing::Mps),
            "this process {} an MPS client, so it would not share by `{sharing}`",
            if processes::mps::is_client(device) { "is" } else { "could not become" }
        );
        if let Some(task) = inside.iter().find(|task| !device.is(task.spec.device)) {
            return Err(anyhow!(
                "`{}` is on another GPU, so it cannot share by `{sharing}`",
                task.spec.name
            ));
        }
        let (whole, total) = (Context::new(device)?, device.sms()?);
        let mut contexts = match sharing {
            Sharing::Green => {
                let requests =
                    inside.iter().map(|task| task.sms.map(|sms| sms.size(total))).chain([None]);
                let partitions = partition::split(&whole, &requests.collect_vec())?;
                partitions.into_iter().map(|partition| partition.context).collect()
            }
            _ => vec![whole; inside.len() + 1],
        };
        let own = contexts.pop().expect("the last is the measurement's");
        let seat = |(task, context): (&PlannedTask, _)| Seat {
            spec: task.spec.clone(),
            context,
            iterations: None,
        };
        self.seats = inside.iter().zip(contexts).map(seat).collect();
        Ok(own)
    }

    fn describe(&self) -> Option<String> {
        let Plan { experiment, points } = &self.company.outside;
        let tasks = self
            .company
            .inside
            .iter()
            .chain(&points[0].tasks)
            .map(|task| &task.group)
            .unique()
            .join(", ");
        Some(format!("{} ({tasks}), sharing by {}", experiment.name, points[0].sharing))
    }

    fn neighbours(&mut self) -> Option<&mut dyn Neighbours> {
        Some(self)
    }
}

impl Neighbours for Beside<'_> {
    fn start(&mut self) -> Result<()> {
        // A measurement on the CPU has opened no GPU.
        if let Some(task) = self.company.inside.first().filter(|_| self.seats.is_empty()) {
            self.open(task.spec.device)?;
        }
        let mut tasks = Vec::new();
        for Seat { spec, context, iterations } in &mut self.seats {
            let mut prepare = || -> Result<Task> {
                let mut task = Task::prepare(
                    spec,
                    &workloads::TrialInputs::standalone(None),
                    Some(context.clone()),
                )?;
                *iterations = spec.kind.work().map(|_| task.calibrate(*iterations)).transpose()?;
                Ok(task)
            };
            tasks.push(prepare().with_context(|| format!("--beside: task `{}`", spec.name))?);
        }
        let start = self.host.as_mut().map_or_else(|| Ok(now()), Host::start).map_err(halt)?;
        for task in tasks {
            let (sender, ended) = channel();
            let window = Window { start, end: HostTime::NEVER, clock: ClockMap::IDENTITY };
            task.start(window, move |result| drop(sender.send(result)))?;
            self.running.push((task, ended));
        }
        let (ready, never) = (start + self.company.last_release + SETTLING, StopFlag::on_host());
        while self.signals.caught().is_none()
            && wait_until(ready.min(now() + SETTLING), Nanos::ZERO, &never) < ready
        {}
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        let running = std::mem::take(&mut self.running);
        running.iter().for_each(|(task, _)| task.stop());
        let hosted = self.host.as_mut().map_or(Ok(()), Host::stop).map_err(halt);
        for ((_, ended), Seat { spec, .. }) in running.iter().zip(&self.seats) {
            ended.recv()?.with_context(|| format!("--beside: task `{}`", spec.name))?;
        }
        hosted
    }
}
