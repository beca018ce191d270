//! What each way of sharing is, and what it permits. A new way is one more row of [`Sharing::mode`].

use model::facts::SmGrant;
use settings::choice;
use workloads::TaskSpec;
use workloads::gpu::{Priority, StreamChoice};
use workloads::kinds::copy::Direction;

choice! {
    /// How GPU tasks share a device.
    #[derive(Default)]
    pub enum Sharing {
        #[default]
        Timeslice = "timeslice",
        Streams = "streams",
        Mps = "mps",
        Green = "green",
    }
}

/// The key that a task cannot have as it is, and why.
type Refusal = Option<(&'static str, &'static str)>;

#[derive(PartialEq)]
enum Programs {
    Refused,
    AsOtherTasks,
    /// A point that has one runs under MPS, so that its processes run at once.
    UnderMps,
}

struct Mode {
    /// Every built-in GPU task is in one process.
    one_process: bool,
    /// Its processes are clients of a private MPS daemon, and so run at once.
    mps: bool,
    /// It takes programs, each in a process of its own.
    programs: Programs,
    /// What a task's `sms` gets it.
    sms: Option<SmGrant>,
    refusal: fn(&TaskSpec) -> Refusal,
}

pub(crate) fn mps_refusal(spec: &TaskSpec) -> Refusal {
    let has_peer = spec.kind.copies().any(|copy| copy.direction == Direction::Peer);
    has_peer.then_some((
        "direction",
        "MPS numbers the GPUs afresh, so a `peer` copy has no next GPU under it",
    ))
}

fn green_refusal(spec: &TaskSpec) -> Refusal {
    if spec.gpu.stream == StreamChoice::Null || spec.kind.has_null_step() {
        return Some((
            "stream",
            "a green context's streams do not wait for the null stream, so it cannot join",
        ));
    }
    (spec.gpu.priority == Priority::None)
        .then_some(("priority", "a green context's stream always has a priority"))
}

impl Sharing {
    fn mode(self) -> Mode {
        let plain = Mode {
            one_process: false,
            mps: false,
            programs: Programs::AsOtherTasks,
            sms: None,
            refusal: |_| None,
        };
        match self {
            Self::Timeslice => plain,
            Self::Streams => Mode { one_process: true, programs: Programs::Refused, ..plain },
            Self::Mps => Mode { mps: true, sms: Some(SmGrant::Cap), refusal: mps_refusal, ..plain },
            Self::Green => Mode {
                one_process: true,
                programs: Programs::UnderMps,
                sms: Some(SmGrant::Own),
                refusal: green_refusal,
                ..plain
            },
        }
    }

    /// Whether every built-in GPU task is in one process.
    pub fn is_one_process(self) -> bool {
        self.mode().one_process
    }

    pub(crate) fn uses_mps(self) -> bool {
        self.mode().mps
    }

    /// Whether a point with a GPU program is under MPS.
    pub(crate) fn puts_programs_under_mps(self) -> bool {
        self.uses_mps() || self.mode().programs == Programs::UnderMps
    }

    /// Whether each GPU task has a context of its own, and the contexts take turns.
    pub fn is_time_sliced(self) -> bool {
        !self.is_one_process() && !self.uses_mps()
    }

    /// What a task's `sms` gets it, if this way divides a GPU's SMs at all.
    pub fn sm_grant(self) -> Option<SmGrant> {
        self.mode().sms
    }

    /// Whether each GPU task is in a green context.
    pub fn is_partitioned(self) -> bool {
        self.sm_grant() == Some(SmGrant::Own)
    }

    /// The key with which a task cannot share in this way, and why.
    pub(crate) fn refusal(self, spec: &TaskSpec) -> Option<(&'static str, String)> {
        if self.mode().programs == Programs::Refused && spec.is_gpu_program() {
            return Some((
                "kind",
                format!("a `command` is a process of its own, so it cannot share by `{self}`"),
            ));
        }
        (self.mode().refusal)(spec)
            .filter(|_| !spec.kind.is_program())
            .map(|(key, reason)| (key, reason.into()))
    }
}
