//! One point of a plan: its tasks, their processes, and how long it lasts.

use model::Nanos;
use workloads::{Arrivals, TaskSpec};

use crate::sharing::{Environment, Sharing, Sms};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PointPlan {
    pub duration: Option<Nanos>,
    /// With no `duration`, how long its jobs may take before the run fails.
    pub(crate) timeout: Option<Nanos>,
    pub repeat: u32,
    pub sharing: Sharing,
    /// How long a worker may take to become ready.
    pub setup_timeout: Nanos,
    /// The variables of each process.
    pub processes: Vec<Environment>,
    pub tasks: Vec<PlannedTask>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedTask {
    pub spec: TaskSpec,
    /// The name in the file, which its copies share.
    pub group: String,
    /// The experiment's seed, its place in the file, and which copy it is.
    pub seed: [u64; 3],
    pub process: usize,
    pub sms: Option<Sms>,
}

impl PlannedTask {
    /// Whether it answers the requests of `client`.
    pub fn serves(&self, client: &Self) -> bool {
        client.spec.kind.server().is_some_and(|name| name == self.group || name == self.spec.name)
    }

    pub(crate) fn seed_of(&self, repeat: u32) -> [u64; 4] {
        let [seed, position, copy] = self.seed;
        [seed, position, copy, repeat.into()]
    }
}

impl PointPlan {
    pub fn task(&self, name: &str) -> Option<&PlannedTask> {
        self.tasks.iter().find(|task| task.spec.name == name)
    }

    /// Whether its GPU processes are clients of a private MPS daemon.
    pub(crate) fn uses_mps(&self) -> bool {
        let has_program = self.tasks.iter().any(|task| task.spec.is_gpu_program());
        self.sharing.uses_mps() || (has_program && self.sharing.puts_programs_under_mps())
    }

    /// Whether a task, by its place, is in a trial. A victim alone keeps its server.
    pub(crate) fn takes_part(&self, task: usize, solo: Option<usize>) -> bool {
        solo.is_none_or(|victim| victim == task || self.tasks[task].serves(&self.tasks[victim]))
    }

    /// Whether a task's program may be started before its trial. Two copies of a server could not both have its port.
    pub(crate) fn may_start_ahead(&self, task: &PlannedTask) -> bool {
        task.spec.may_start_ahead() && !self.tasks.iter().any(|client| task.serves(client))
    }

    /// The longest that one trial can last.
    pub fn horizon(&self) -> Nanos {
        self.duration
            .or(self.timeout)
            .unwrap_or_else(|| Nanos::secs(600) + self.expected_length() * 20)
    }

    /// Its `duration`, or about how long its jobs take alone.
    pub fn expected_length(&self) -> Nanos {
        let end = |PlannedTask { spec, .. }: &PlannedTask| {
            let in_a_row =
                if spec.timing.arrivals == Arrivals::BackToBack { spec.timing.jobs? } else { 1 };
            Some(
                spec.timing.last_release()? + spec.kind.job_length().unwrap_or_default() * in_a_row,
            )
        };
        self.duration
            .or_else(|| {
                self.tasks
                    .iter()
                    .filter_map(|task| end(task).into_iter().chain(task.spec.timing.until).min())
                    .max()
            })
            .unwrap_or_default()
    }
}
