//! What an experiment file says of a task.

pub(crate) mod gpu_options;

use model::facts::{DeviceId, TaskFacts};
use serde::{Deserialize, Serialize};
use settings::{Json, Key, Keys, Setting, Within, json, schema};
use testbench::StopFlag;

use crate::gpu::{Launch, MAX_IN_FLIGHT, Options, Wait};
use crate::kinds::{AnyKind, ReadInputs, kernel};
use crate::setup::Setup;
use crate::{Arrivals, Files, Kind, Timing, TrialInputs, timing};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub name: String,
    pub device: DeviceId,
    pub kind: Kind,
    pub timing: Timing,
    pub gpu: Options,
    /// The core to pin to, counted within those that the process may use.
    pub cpu: Option<usize>,
    /// Its thread's `SCHED_FIFO` priority.
    pub fifo: Option<u8>,
    /// Its latency is what matters, so it never queues a job ahead.
    pub victim: bool,
    /// Whether a task that runs back to back may keep its next job queued.
    pub queue_ahead: bool,
    /// It waits after every job for the other tasks that have this.
    pub lockstep: bool,
}

type Core = Within<0, 1023>;

settings::keys! {
    KEYS:
    DEVICE: DeviceId = "device", "Its own device";
    CPU: Core = "cpu", "The core to pin its thread to",
        || schema::either([Core::schema(), json!({ "const": "auto" })]);
    FIFO: Within<1, 99> = "fifo", "Its thread's SCHED_FIFO priority";
    VICTIM: bool = "victim", "Also run it alone, and report its slowdown";
    QUEUE_AHEAD: bool = "queue_ahead", "Keep the next job queued";
    LOCKSTEP: bool = "lockstep", "Wait for the others that have this after each job";
}

fn common_keys(others: &[Key]) -> Vec<Key> {
    [others, &[Kind::KEY.key], KEYS, timing::KEYS, gpu_options::HOST_KEYS, gpu_options::STREAM_KEYS]
        .concat()
}

impl TaskSpec {
    /// A task with every default: back-to-back jobs, for as long as it is left running.
    pub fn new(name: &str, device: DeviceId, kind: Kind) -> Self {
        Self {
            name: name.into(),
            device,
            kind,
            timing: Timing::default(),
            gpu: Options::default(),
            cpu: None,
            fifo: None,
            victim: false,
            queue_ahead: true,
            lockstep: false,
        }
    }

    /// Reads a `[[task]]` table. `others` are the keys that the caller reads itself.
    pub fn read(
        keys: &mut Keys,
        name: &str,
        device: DeviceId,
        files: &mut Files,
        others: &[Key],
    ) -> settings::Result<Self> {
        let common = common_keys(others);
        let known = [common.as_slice(), &Kind::all_keys()].concat();
        let own = keys.get(Kind::KEY)?.map_or_else(Kind::all_keys, Kind::keys_of);
        keys.reject_unknown(&known, &[common, own].concat())?;

        let device = keys.get(DEVICE)?.unwrap_or(device);
        let kind =
            Kind::read(keys, &ReadInputs { on_gpu: device.is_gpu(), folder: &files.folder })?;
        let is_client = kind.params().is_client();
        if is_client && device.is_gpu() {
            keys.get_unless(DEVICE, Some("requests are sent from the CPU"))?;
        }
        let device = if is_client { DeviceId::Cpu } else { device };
        if let Some((key, file)) = kind.params().data_file() {
            files.note(file).map_err(|cause| keys.error(key, cause))?;
        }
        for file in kind.params().kernel_files() {
            files.note_kernel(file).map_err(|cause| keys.error(kernel::FILE, cause))?;
        }
        let timing = Timing::read(keys, kind.is_endless(), files)?;
        let back_to_back = timing.arrivals == Arrivals::BackToBack && !kind.is_endless();
        let not_back_to_back =
            (!back_to_back).then_some("this task's jobs do not run back to back");
        let no_queue = not_back_to_back.or(is_client.then_some("`in_flight` takes its place"));
        if timing.until.is_some() && keys.get(LOCKSTEP)? == Some(true) {
            return Err(keys.conflict(
                timing::UNTIL,
                "tasks in `lockstep` end together, so none can have `until`",
            ));
        }
        Ok(Self {
            queue_ahead: keys.get_unless(QUEUE_AHEAD, no_queue)?.unwrap_or(true),
            lockstep: keys.get_unless(LOCKSTEP, not_back_to_back)?.unwrap_or(false),
            timing,
            gpu: gpu_options::read(keys, device, kind.params())?,
            cpu: keys.get(CPU)?.map(|Within(core)| core as usize),
            fifo: keys.get(FIFO)?.map(|Within(priority)| priority as u8),
            victim: keys.get(VICTIM)?.unwrap_or(false),
            ..Self::new(name, device, kind)
        })
    }

    /// The schema of the table that [`read`](Self::read) takes.
    pub fn schema(others: &[Key]) -> Json {
        schema::by_kind(&common_keys(others), &Kind::each_with_keys())
    }

    /// Whether `key`, of the table that [`read`](Self::read) takes, is free text.
    pub fn takes_text(key: &str, others: &[Key]) -> bool {
        let mut known = common_keys(others).into_iter().chain(Kind::all_keys());
        known.any(|known| known.name == key && known.takes_text())
    }

    /// Whether it is a program of which nothing says that it should ever exit.
    pub fn is_open_ended(&self) -> bool {
        self.kind.params().may_never_complete()
            && !self.victim
            && !self.timing.is_finite()
            && self.timing.deadline.is_none()
    }

    /// Whether it is anything but copies that the copy engines do alone.
    pub fn may_launch_kernels(&self) -> bool {
        self.is_gated() || self.kind.params().may_launch_kernels()
    }

    pub fn is_gated(&self) -> bool {
        self.gpu.launch == Launch::Gated
    }

    /// Whether it spins for its releases. A task that works on the CPU never does, since that would
    /// load the very core under study.
    pub(crate) fn spins(&self) -> bool {
        (self.device.is_gpu() || self.kind.params().is_client()) && self.gpu.wait == Wait::Spin
    }

    fn queue_depth(&self) -> usize {
        let can_queue = !self.kind.is_endless() && self.kind.params().host_part().is_none();
        match self.timing.arrivals {
            _ if !can_queue => 1,
            Arrivals::BackToBack if self.queue_ahead && !self.victim => 2,
            Arrivals::BackToBack => 1,
            _ if self.is_gated() => MAX_IN_FLIGHT,
            _ => 1,
        }
    }

    /// What its kind is given to build the workload.
    pub fn is_gpu_program(&self) -> bool {
        self.kind.is_program() && self.device.is_gpu()
    }

    /// Whether it is a GPU program that may be started before its trial. One with `cpu` or `fifo`
    /// has to inherit them from its task's thread.
    pub fn may_start_ahead(&self) -> bool {
        matches!(&self.kind, Kind::Command(command) if command.may_start_ahead())
            && self.device.is_gpu()
            && (self.cpu, self.fifo) == (None, None)
    }

    /// Starts its program. The output goes to the files of `output` until its task takes the program over.
    pub fn start_ahead(
        &self,
        variables: &std::collections::BTreeMap<String, String>,
        output: &std::path::Path,
    ) -> anyhow::Result<crate::StartedProgram> {
        let Kind::Command(command) = &self.kind else { anyhow::bail!("it is not a program") };
        // It would have inherited this from its task's thread.
        testbench::host::sharpen_timers()?;
        command.start_lasting(variables, output, true)
    }

    pub(crate) fn setup<'a>(&'a self, trial: &'a TrialInputs, stop: StopFlag) -> Setup<'a> {
        Setup {
            timing: &self.timing,
            gpu: self.gpu,
            endless: self.kind.is_endless(),
            queue_depth: self.queue_depth(),
            trial,
            program: crate::ProgramInputs::default(),
            stop,
            facts: TaskFacts::default(),
            readers: Vec::new(),
            step: None,
        }
    }
}
