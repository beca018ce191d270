//! `sequence`: several steps on one stream, which together are one job.

use std::marker::PhantomData;
use std::mem::take;
use std::path::Path;

use anyhow::{Context as _, Result};
use kernels::abi::Report;
use model::Nanos;
use model::facts::TaskFacts;
use serde::{Deserialize, Serialize};
use settings::{Bytes, Json, Key, Keys, Node, Positive, Setting, TypedKey, choice, json, schema};
use testbench::time::{now, wait_until};
use testbench::{Buffer, Context, Location, StopFlag, Stream};

use super::params::{AnyKind, NOT_A_STEP, Params, ReadInputs};
use crate::gpu::{GpuWork, StreamChoice};
use crate::setup::Setup;

choice! {
    enum StepName { Memset = "memset", Alloc = "alloc", Free = "free", Sync = "sync", Delay = "delay" }
}

choice! {
    pub enum Scope { Stream = "stream", Device = "device" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action<K> {
    /// A kernel or a copy, as a task of that kind would do.
    Work(K),
    Memset(u64),
    /// An allocation that is kept is freed after the trial.
    Alloc {
        size: u64,
        pinned: bool,
        keep: bool,
    },
    /// Frees the latest allocation of its sort, or else a spare one that was made before the trial.
    Free {
        pinned: bool,
        spare: bool,
    },
    Sync(Scope),
    /// The host waits before it issues the next step.
    Delay(Nanos),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step<K> {
    pub action: Action<K>,
    pub label: Option<String>,
    /// It goes to the null stream, whichever the task has.
    pub null_stream: bool,
}

/// `K` is the enum of all kinds, which includes this one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sequence<K> {
    pub steps: Vec<Step<K>>,
}

impl<K> Sequence<K> {
    pub(super) fn kinds(&self) -> impl Iterator<Item = &K> {
        self.steps.iter().filter_map(|step| step.action.kind())
    }
}

impl<K> Action<K> {
    fn kind(&self) -> Option<&K> {
        if let Self::Work(kind) = self { Some(kind) } else { None }
    }
}

fn location(pinned: bool) -> Location {
    if pinned { Location::Pinned } else { Location::Device }
}

settings::keys! {
    STEP_KEYS:
    LABEL: String = "label", "Its name in plots and logs";
    STREAM: StreamChoice = "stream", "The stream that it goes to", || json!({ "enum": ["own", "null"] });
}

settings::keys! {
    ACTION_KEYS:
    SIZE: Positive<Bytes> = "size", "Of the memory";
    PINNED: bool = "pinned", "It is pinned host memory";
    KEEP: bool = "keep", "It is freed after the trial";
    SPARE: bool = "spare", "Free memory that was made before the trial";
    SCOPE: Scope = "scope", "What the host waits for";
    TIME: Nanos = "time", "How long the host waits";
}

/// The keys whose schemas depend on the list of kinds.
struct KeysOf<K>(PhantomData<K>);

impl<K: AnyKind> KeysOf<K> {
    const STEPS: TypedKey<Vec<Node>> =
        TypedKey::new("steps", "Issued in order on one stream").with_schema(steps_schema::<K>);
    const KIND: TypedKey<StepName> = TypedKey::new("kind", "What the step does")
        .with_schema(|| schema::either([K::Name::schema(), StepName::schema()]));

    fn every_step() -> Vec<Key> {
        [&[Self::KIND.key], STEP_KEYS].concat()
    }
}

fn steps_schema<K: AnyKind>() -> Json {
    let mut kinds = K::each_with_keys();
    kinds.retain(|&(kind, _)| kind != "sequence");
    kinds.extend([
        ("memset", vec![SIZE.key]),
        ("alloc", vec![SIZE.key, PINNED.key, KEEP.key]),
        ("free", vec![PINNED.key, SPARE.key]),
        ("sync", vec![SCOPE.key]),
        ("delay", vec![TIME.key]),
    ]);
    schema::list(schema::by_kind(&KeysOf::<K>::every_step(), &kinds))
}

fn read_action<K: AnyKind>(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Action<K>> {
    let size = |keys: &mut Keys| keys.require(SIZE).map(|Positive(Bytes(size))| size);
    Ok(match keys.get(KeysOf::<K>::KIND) {
        Ok(Some(StepName::Memset)) => Action::Memset(size(keys)?),
        Ok(Some(StepName::Alloc)) => Action::Alloc {
            size: size(keys)?,
            pinned: keys.get(PINNED)?.unwrap_or(false),
            keep: keys.get(KEEP)?.unwrap_or(false),
        },
        Ok(Some(StepName::Free)) => Action::Free {
            pinned: keys.get(PINNED)?.unwrap_or(false),
            spare: keys.get(SPARE)?.unwrap_or(false),
        },
        Ok(Some(StepName::Sync)) => Action::Sync(keys.get(SCOPE)?.unwrap_or(Scope::Stream)),
        Ok(Some(StepName::Delay)) => Action::Delay(keys.require(TIME)?),
        Err(_) if keys.get(K::KEY).is_err() => {
            return Err(keys.error(
                KeysOf::<K>::KIND,
                "a step's `kind` is a kernel's, or copy, memset, alloc, free, sync or delay",
            ));
        }
        _ => Action::Work(K::read(keys, inputs)?),
    })
}

fn why_not_a_step(kind: &dyn Params) -> Option<&'static str> {
    kind.why_not_a_step()
        .or(kind.is_endless().then_some("a step must end, and this one would not"))
        .or(kind
            .work()
            .map(|_| "a step is not calibrated: give `iterations` or `time`, not `work`"))
}

fn read_step<K: AnyKind>(node: &Node, inputs: &ReadInputs) -> settings::Result<Step<K>> {
    let mut keys = node.keys(KeysOf::<K>::STEPS.as_ref())?;
    let known = [&KeysOf::<K>::every_step(), ACTION_KEYS, &K::all_keys()].concat();
    keys.reject_unknown(&known, &known)?;
    let action = read_action::<K>(&mut keys, inputs)?;
    let kind = action.kind().map(K::params);
    if let Some(cause) = kind.and_then(why_not_a_step) {
        return Err(node.at.error(cause));
    }
    let on_host = matches!(action, Action::Alloc { .. } | Action::Free { .. } | Action::Delay(_));
    let null_stream =
        match keys.get_unless(STREAM, on_host.then_some("this step uses no stream"))? {
            None | Some(StreamChoice::Own) => false,
            Some(StreamChoice::Null) => true,
            Some(_) => return Err(keys.error(STREAM, "a step's `stream` is \"own\" or \"null\"")),
        };
    if null_stream && let Some(cause) = kind.and_then(Params::why_not_on_null_stream) {
        return Err(keys.error(STREAM, cause));
    }
    let step = Step { action, label: keys.get(LABEL)?, null_stream };
    keys.reject_inactive("it is not a key of this step's kind").map(|()| step)
}

impl<K: AnyKind> Params for Sequence<K> {
    fn keys() -> Vec<Key> {
        vec![KeysOf::<K>::STEPS.key]
    }

    fn read(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Self> {
        let (mut steps, mut allocated) = (Vec::new(), [Vec::new(), Vec::new()]);
        for node in keys.require(KeysOf::<K>::STEPS)? {
            match steps.push_mut(read_step(&node, inputs)?).action {
                Action::Alloc { keep: false, pinned, .. } => {
                    allocated[usize::from(pinned)].push(node.at)
                }
                Action::Free { spare: false, pinned } => drop(
                    allocated[usize::from(pinned)]
                        .pop()
                        .ok_or_else(|| node.at.error("nothing is allocated here to free"))?,
                ),
                _ => {}
            }
        }
        match allocated.iter().flatten().next() {
            Some(at) => Err(at.error(
                "this is never freed, so each job would take more memory: add a `free` step, or `keep = true`",
            )),
            None if steps.is_empty() => Err(keys.error(KeysOf::<K>::STEPS, "a sequence needs a step")),
            None => Ok(Self { steps }),
        }
    }

    fn gpu_work(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn GpuWork>> {
        const MOST_JOBS: u64 = 10_000;
        const SPARE_BYTES: usize = 1024;
        let (mut parts, mut spares) = (Vec::new(), Vec::new());
        let (mut after_sync, mut delay) = (false, Nanos::ZERO);
        for (step, number) in self.steps.iter().zip(0..) {
            setup.step = Some(number);
            let jobs = || {
                setup.timing.jobs.filter(|&jobs| jobs <= MOST_JOBS).with_context(|| {
                    format!("`keep` and `spare` need `jobs`, of {MOST_JOBS} at most")
                })
            };
            let part: Result<Option<Box<dyn GpuWork>>> = match &step.action {
                Action::Work(kind) => kind.params().gpu_work(setup, context).map(Some),
                Action::Memset(size) => Ok(Some(Box::new(Memset(Buffer::new(
                    context,
                    Location::Device,
                    *size as usize,
                )?)))),
                Action::Alloc { keep: true, .. } => jobs().map(|_| None),
                &Action::Free { spare: true, pinned } => jobs().and_then(|jobs| {
                    // One more, for the warm-up.
                    let spare = |_| Buffer::unfilled(context, location(pinned), SPARE_BYTES);
                    spares.push((0..=jobs).map(spare).collect::<Result<_, _>>()?);
                    Ok(None)
                }),
                Action::Sync(_) if !setup.facts.kernels.is_empty() => {
                    (after_sync, delay) = (true, Nanos::ZERO);
                    Ok(None)
                }
                Action::Delay(time) => {
                    delay += *time;
                    Ok(None)
                }
                _ => Ok(None),
            };
            parts.push((step.clone(), part.with_context(|| format!("step {number}"))?));
            if let Some(kernel) =
                setup.facts.kernels.last_mut().filter(|kernel| kernel.step == number)
            {
                kernel.label = step.label.clone();
                (kernel.after_sync, kernel.delay_ns) = (take(&mut after_sync), take(&mut delay));
            }
        }
        // These describe one step at most.
        setup.facts = TaskFacts {
            iterations: None,
            bytes_per_job: None,
            sms: Some(context.sms()?),
            ..setup.facts.clone()
        };
        let allocations = [(); 2].map(|()| Vec::with_capacity(parts.len()));
        Ok(Box::new(Steps {
            null: Stream::null(context)?,
            parts,
            allocations,
            kept: Vec::new(),
            spares,
            context: context.clone(),
            stop: setup.stop.clone(),
        }))
    }

    fn check(&self, context: &Context) -> Result<()> {
        self.kinds().try_for_each(|kind| kind.params().check(context))
    }

    fn describe(&self) -> String {
        format!("a sequence of {} steps", self.steps.len())
    }

    fn host_part(&self) -> Option<&'static str> {
        self.steps.iter().find_map(|step| match &step.action {
            _ if step.null_stream => Some("a step on the null stream"),
            Action::Work(kind) => kind.params().host_part(),
            Action::Memset(_) => None,
            _ => Some("an alloc, free, sync or delay step"),
        })
    }

    fn uncapturable(&self) -> Option<&'static str> {
        self.host_part().or_else(|| self.kinds().find_map(|kind| kind.params().uncapturable()))
    }

    fn why_not_on_null_stream(&self) -> Option<&'static str> {
        self.kinds().find_map(|kind| kind.params().why_not_on_null_stream())
    }

    fn why_not_a_step(&self) -> Option<&'static str> {
        Some(NOT_A_STEP)
    }

    fn has_null_step(&self) -> bool {
        self.steps.iter().any(|step| step.null_stream)
    }

    fn records_blocks(&self) -> bool {
        self.kinds().any(|kind| kind.params().records_blocks())
    }

    /// The driver may use a kernel for a fill.
    fn may_launch_kernels(&self) -> bool {
        self.kinds().any(|kind| kind.params().may_launch_kernels())
            || self.steps.iter().any(|step| matches!(step.action, Action::Memset(_)))
    }

    fn kernel_files(&self) -> Vec<&Path> {
        self.kinds().flat_map(|kind| kind.params().kernel_files()).collect()
    }

    fn job_length(&self) -> Option<Nanos> {
        let lengths = self.steps.iter().filter_map(|step| match &step.action {
            Action::Work(kind) => kind.params().job_length(),
            Action::Delay(time) => Some(*time),
            _ => None,
        });
        lengths.max()
    }
}

struct Memset(Buffer);

impl GpuWork for Memset {
    fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        Ok(stream.fill(&self.0, 1)?)
    }
}

/// A step, with what it puts on the stream if anything.
type Part<K> = (Step<K>, Option<Box<dyn GpuWork>>);

struct Steps<K> {
    null: Stream,
    parts: Vec<Part<K>>,
    /// What a job has allocated and not yet freed: device memory, then pinned.
    allocations: [Vec<Buffer>; 2],
    kept: Vec<Buffer>,
    /// The spare buffers of each step that frees one.
    spares: Vec<Vec<Buffer>>,
    context: Context,
    stop: StopFlag,
}

impl<K> Steps<K> {
    fn issue(&mut self, stream: &Stream, warming_up: bool) -> Result<()> {
        let mut spares = self.spares.iter_mut();
        for (step, work) in &mut self.parts {
            let stream = if step.null_stream { &self.null } else { stream };
            match (&step.action, work) {
                (_, Some(work)) if warming_up => work.enqueue_warm_up(stream)?,
                (_, Some(work)) => work.enqueue(stream)?,
                (&Action::Alloc { size, pinned, keep }, _) => {
                    let held = if keep {
                        &mut self.kept
                    } else {
                        &mut self.allocations[usize::from(pinned)]
                    };
                    held.push(Buffer::unfilled(&self.context, location(pinned), size as usize)?);
                }
                (&Action::Free { spare: false, pinned }, _) => {
                    drop(self.allocations[usize::from(pinned)].pop())
                }
                (Action::Free { .. }, _) => drop(spares.next().and_then(Vec::pop)),
                (Action::Sync(Scope::Stream), _) => stream.synchronize()?,
                (Action::Sync(Scope::Device), _) => self.context.synchronize()?,
                (Action::Delay(time), _) if !warming_up => {
                    wait_until(now() + *time, Nanos::millis(2), &self.stop);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn works(&mut self) -> impl Iterator<Item = &mut Box<dyn GpuWork>> {
        self.parts.iter_mut().filter_map(|(_, work)| work.as_mut())
    }
}

impl<K> GpuWork for Steps<K> {
    fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        self.issue(stream, false)
    }

    fn enqueue_warm_up(&mut self, stream: &Stream) -> Result<()> {
        self.issue(stream, true)
    }

    /// The job has a start if its first step is stamped, and an end if its last is.
    fn report(&self, job: u64) -> Result<Option<Report>> {
        let mut whole = Report::default();
        for (place, (_, work)) in self.parts.iter().enumerate() {
            let own = work
                .as_ref()
                .map(|work| work.report(job))
                .transpose()?
                .flatten()
                .unwrap_or_default();
            let start = if place == 0 { own.start } else { whole.start };
            whole = Report { start, end: own.end, stopped: whole.stopped | own.stopped, ..whole };
        }
        Ok(Some(whole))
    }

    fn verify(&mut self) -> Result<bool> {
        self.works().try_fold(true, |all, work| Ok(work.verify()? && all))
    }

    fn reset(&mut self) -> Result<()> {
        self.works().try_for_each(|work| work.reset())
    }
}
