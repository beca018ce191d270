//! What was found about the machine, its devices and each task as it was set up.

use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use uuid::Uuid;

use crate::Nanos;

/// A device as the user names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum DeviceId {
    Cpu,
    /// A GPU in CUDA's numbering, which `CUDA_VISIBLE_DEVICES` changes and `nvidia-smi` does not share.
    Ordinal(u16),
    Gpu(Uuid),
    Mig(Uuid),
}

impl DeviceId {
    pub fn is_gpu(self) -> bool {
        self != Self::Cpu
    }

    /// The variable that a process needs, before it starts CUDA, to see this device.
    pub fn visibility(self) -> Option<(&'static str, String)> {
        matches!(self, Self::Mig(_)).then(|| ("CUDA_VISIBLE_DEVICES", self.to_string()))
    }

    /// Whether the two could be one device. Only the driver can match an ordinal with a UUID.
    pub fn may_be(self, other: Self) -> bool {
        let spelled_alike = std::mem::discriminant(&self) == std::mem::discriminant(&other);
        let either_is_ordinal =
            matches!(self, Self::Ordinal(_)) || matches!(other, Self::Ordinal(_));
        self == other || (self.is_gpu() && other.is_gpu() && !spelled_alike && either_is_ordinal)
    }
}

impl FromStr for DeviceId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let id = match lower.split_once('-') {
            None if lower == "cpu" => Some(Self::Cpu),
            None => lower.parse().ok().map(Self::Ordinal),
            Some(("gpu", uuid)) => uuid.parse().ok().map(Self::Gpu),
            Some(("mig", uuid)) => uuid.parse().ok().map(Self::Mig),
            Some(_) => lower.parse().ok().map(Self::Gpu),
        };
        id.ok_or_else(|| {
            format!("{text:?} is not a device: give an ordinal, GPU-<uuid>, MIG-<uuid> or cpu")
        })
    }
}

impl TryFrom<String> for DeviceId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<DeviceId> for String {
    fn from(id: DeviceId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => write!(f, "cpu"),
            Self::Ordinal(ordinal) => write!(f, "{ordinal}"),
            Self::Gpu(uuid) => write!(f, "GPU-{uuid}"),
            Self::Mig(uuid) => write!(f, "MIG-{uuid}"),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Machine {
    pub host: String,
    pub kernel: String,
    pub arch: String,
    /// The cores that the process may use; a task's `cpu` counts within these.
    pub cores: Vec<usize>,
}

/// A GPU, as CUDA and NVML describe it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GpuFacts {
    pub id: DeviceId,
    pub name: String,
    pub pci_id: String,
    pub compute_capability: String,
    /// The newest CUDA that the driver supports.
    pub cuda_version: String,
    pub sms: u32,
    pub threads_per_sm: u32,
    pub memory_bytes: u64,
    pub l2_bytes: u64,
    pub copy_engines: u32,
    /// A display's watchdog ends long kernels.
    pub watchdog: bool,
    /// The lowest stream priority, then the highest.
    pub stream_priorities: [i32; 2],
    pub timer_step_ns: Nanos,
    pub nvml: NvmlFacts,
}

impl GpuFacts {
    /// Describes what must be the same for two GPUs' measurements to be comparable.
    pub fn setting(&self) -> String {
        let driver = self.nvml.driver.iter().map(|driver| format!(", driver {driver}"));
        let lock = self.nvml.clock_lock.map(|lock| format!(", clock locked to {}", lock.option()));
        format!("{} ({} SMs{})", self.name, self.sms, driver.chain(lock).collect::<String>())
    }

    pub fn chip(&self) -> Chip {
        Chip {
            id: self.id,
            pci_id: self.pci_id.clone(),
            compute_capability: self.compute_capability.clone(),
        }
    }
}

/// What bounds a kernel's geometry and speed on a GPU.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub default_clock_mhz: u32,
    pub blocks_per_sm: u32,
    pub threads_per_block: u32,
    pub registers_per_sm: u32,
    pub registers_per_block: u32,
    pub shared_bytes_per_sm: u32,
    /// The shared memory that a block can have without opting in to more.
    pub shared_bytes_per_block: u32,
    pub free_memory_bytes: u64,
    pub memory_clock_mhz: u32,
    pub memory_bus_bits: u32,
    /// The peak bandwidth of the whole chip's memory.
    pub peak_bytes_per_s: u64,
    pub ecc: bool,
}

/// Enough to find in NVML a GPU that CUDA described.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chip {
    pub id: DeviceId,
    pub pci_id: String,
    pub compute_capability: String,
}

/// What an SM clock is locked to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClockLock {
    /// What the GPU can hold at its power limit.
    Base,
    Max,
    Mhz(u32),
}

impl ClockLock {
    /// The lock as `--lock-clocks` takes it.
    pub fn option(self) -> String {
        match self {
            Self::Base => "base".into(),
            Self::Max => "max".into(),
            Self::Mhz(mhz) => mhz.to_string(),
        }
    }
}

impl FromStr for ClockLock {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "base" => Ok(Self::Base),
            "max" => Ok(Self::Max),
            mhz => mhz
                .parse()
                .ok()
                .filter(|&mhz| mhz > 0)
                .map(Self::Mhz)
                .ok_or("expected base, max or a whole number of MHz"),
        }
    }
}

impl fmt::Display for ClockLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Base => write!(f, "its base clock"),
            Self::Max => write!(f, "its max clock"),
            Self::Mhz(mhz) => write!(f, "{mhz} MHz"),
        }
    }
}

/// Changes to a GPU's settings that the user asked for.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClockRequest {
    pub lock: Option<ClockLock>,
    pub persistence: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NvmlFacts {
    pub driver: Option<String>,
    pub max_sm_clock_mhz: Option<u32>,
    pub max_memory_clock_mhz: Option<u32>,
    pub power_limit_mw: Option<u32>,
    pub persistence: Option<bool>,
    /// A lock that this run, or `jostle clocks`, had set.
    pub clock_lock: Option<ClockLock>,
    /// Another run, killed or still going, had changed its settings.
    #[serde(default)]
    pub changed_by_another_run: bool,
    /// Why each absent field is absent. The key `all` stands for every field.
    pub unavailable: IndexMap<String, String>,
}

/// A task as it was really set up.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskFacts {
    /// The GPU by its UUID; absent on the CPU.
    pub gpu: Option<DeviceId>,
    /// The operating system's number for the core it was pinned to.
    pub core: Option<usize>,
    pub fifo: Option<u8>,
    pub priority: Option<i32>,
    /// The SMs that its kernels can use.
    pub sms: Option<u32>,
    pub sms_asked: Option<u32>,
    pub sms_are: Option<SmGrant>,
    /// In a green context outside MPS, the SMs on which a probe's blocks ran.
    pub sm_ids: Option<Vec<u32>>,
    /// The driver confirmed that its process was an MPS client.
    #[serde(default)]
    pub mps: bool,
    /// The variables that a program got, besides those that Jostle itself was started with.
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub env: std::collections::BTreeMap<String, String>,
    pub pid: Option<u32>,
    pub blocks: Option<[u32; 3]>,
    pub threads: Option<[u32; 3]>,
    /// Each kernel of a job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<KernelFacts>,
    pub iterations: Option<u64>,
    /// The shortest gap that the task logs, if it logs gaps.
    pub threshold_ns: Option<Nanos>,
    pub bytes_per_job: Option<u64>,
    /// Where its pinned memory is.
    pub numa_node: Option<u32>,
    /// Its warm-up job's result was checked against the host's.
    #[serde(default)]
    pub verified: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KernelFacts {
    /// Its place in a sequence; 0 outside one.
    pub step: u32,
    pub label: Option<String>,
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u32,
    /// The host waited for the kernels before it.
    #[serde(default)]
    pub after_sync: bool,
    /// The sequence's delays since the host waited, or else since the kernel before.
    pub delay_ns: Nanos,
}

/// What a task's count of SMs stands for, where it does not have the whole GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SmGrant {
    /// No other task can use them.
    Own,
    /// What the partitions left, for all the tasks that asked for none.
    Rest,
    /// It uses no more than this many at once, and others can use the same ones.
    Cap,
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "8a2b6c1e-0f3d-4c5b-9a7e-112233445566";

    fn id(text: &str) -> DeviceId {
        text.parse().unwrap()
    }

    #[test]
    fn devices_read_back_as_they_print() {
        for text in ["cpu", "3", &format!("GPU-{UUID}"), &format!("MIG-{UUID}")] {
            assert_eq!(id(text).to_string(), text);
        }
        assert_eq!(id(UUID), id(&format!("gpu-{UUID}")));
        assert!(["-1", "gpu", "GPU-12", ""].iter().all(|text| text.parse::<DeviceId>().is_err()));
    }

    #[test]
    fn an_ordinal_may_be_any_uuid_but_no_other_ordinal() {
        assert!(id("0").may_be(id(UUID)));
        assert!(!id("0").may_be(id("1")));
        assert!(!id("0").may_be(id("cpu")));
    }
}
