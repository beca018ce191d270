//! What an experiment file says of a task.

use model::facts::DeviceId;
use serde::{Deserialize, Serialize};
use settings::{Json, Key, Keys, Setting, Within, json, schema};

use crate::gpu::{Launch, Options};
use crate::kinds::{KindName, Site};
use crate::{Arrivals, Files, Kind, Timing};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub name: String,
    pub device: DeviceId,
    pub kind: Kind,
    pub timing: Timing,
    pub gpu: Options,
    /// The core to pin to, counted within those that the process may use.
    pub cpu: Option<usize>,
    pub fifo: Option<u8>,
    /// Its latency is what matters, so it never queues a job ahead.
    pub victim: bool,
    /// Whether a task that runs back to back may keep its next job queued.
    pub queue_ahead: bool,
    /// It waits after every job for the other tasks that have this.
    pub lockstep: bool,
}

type Core = Within<0, 1023>;

const KEYS: &[Key] = &[
    Key::new::<KindName>("kind", "What it does"),
    Key::new::<DeviceId>("device", "Its own device"),
    Key::shaped("cpu", "The core to pin its thread to", || {
        schema::either([Core::schema(), json!({ "const": "auto" })])
    }),
    Key::new::<Within<1, 99>>("fifo", "Its thread's SCHED_FIFO priority"),
    Key::new::<bool>("victim", "Also run it alone, and report its slowdown"),
    Key::new::<bool>("queue_ahead", "Keep the next job queued"),
    Key::new::<bool>("lockstep", "Wait for the others that have this after each job"),
];

fn common_keys(others: &[Key]) -> Vec<Key> {
    [others, KEYS, Timing::KEYS, &[Options::WAIT], Options::STREAM_KEYS].concat()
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
        let own = keys.get("kind")?.map_or_else(Kind::all_keys, Kind::keys_of);
        keys.reject_unknown(&known, &[common, own].concat())?;

        let device = keys.get("device")?.unwrap_or(device);
        let kind = Kind::read(keys, &Site { on_gpu: device.is_gpu(), folder: &files.folder })?;
        for file in kind.kernel_files() {
            files.note_kernel(file).map_err(|cause| keys.error("file", cause))?;
        }
        let timing = Timing::read(keys, kind.is_endless(), files)?;
        let in_a_row = timing.arrivals == Arrivals::BackToBack && !kind.is_endless();
        let not_in_a_row = (!in_a_row).then_some("this task's jobs do not run back to back");
        if timing.until.is_some() && keys.get("lockstep")? == Some(true) {
            return Err(
                keys.clash("until", "tasks in `lockstep` end together, so none can have `until`")
            );
        }
        Ok(Self {
            queue_ahead: keys.get_unless("queue_ahead", not_in_a_row)?.unwrap_or(true),
            lockstep: keys.get_unless("lockstep", not_in_a_row)?.unwrap_or(false),
            timing,
            gpu: Options::read(keys, device, &kind)?,
            cpu: keys.get("cpu")?.map(|core: Core| core.0 as usize),
            fifo: keys.get("fifo")?.map(|Within::<1, 99>(priority)| priority as u8),
            victim: keys.get("victim")?.unwrap_or(false),
            ..Self::new(name, device, kind)
        })
    }

    /// Of the table that [`read`](Self::read) takes.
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
        let unmodified = matches!(&self.kind, Kind::Command(command) if !command.protocol);
        unmodified && !self.victim && !self.timing.is_finite() && self.timing.deadline.is_none()
    }

    /// Whether it is anything but copies that the copy engines do alone.
    pub fn may_launch_kernels(&self) -> bool {
        self.is_gated() || self.kind.may_launch_kernels()
    }

    pub fn is_gated(&self) -> bool {
        self.gpu.launch == Launch::Gated
    }
}
