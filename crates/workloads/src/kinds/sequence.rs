//! `sequence`: several steps on one stream, which together are one job.

use std::mem::take;

use anyhow::{Context as _, Result};
use kernels::abi::Report;
use model::Nanos;
use model::facts::TaskFacts;
use serde::{Deserialize, Serialize};
use settings::{Bytes, Json, Key, Keys, Node, Positive, Setting, choice, json, schema};
use testbench::time::{now, wait_until};
use testbench::{Buffer, Context, Location, StopFlag, Stream};

use super::{Kind, KindName, Params, Site};
use crate::gpu::{GpuWork, Lane};
use crate::workload::Setup;

choice! {
    enum StepName { Memset = "memset", Alloc = "alloc", Free = "free", Sync = "sync", Delay = "delay" }
}

choice! {
    pub enum Scope { Stream = "stream", Device = "device" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// A kernel or a copy, as a task of that kind would do.
    Work(Kind),
    Memset(u64),
    /// One that is kept is freed after the trial.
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
pub struct Step {
    pub action: Action,
    pub label: Option<String>,
    /// It goes to the null stream, whichever the task has.
    pub null_stream: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sequence {
    pub steps: Vec<Step>,
}

impl Sequence {
    pub(super) fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.steps.iter().filter_map(|step| {
            if let Action::Work(kind) = &step.action { Some(kind) } else { None }
        })
    }
}

fn location(pinned: bool) -> Location {
    if pinned { Location::Pinned } else { Location::Device }
}

impl Step {
    const KEYS: &[Key] = &[
        Key::shaped("kind", "What the step does", || {
            schema::either([KindName::schema(), StepName::schema()])
        }),
        Key::new::<String>("label", "Its name in plots and logs"),
        Key::shaped("stream", "The stream that it goes to", || json!({ "enum": ["own", "null"] })),
    ];

    /// The keys of each kind that only a step can have.
    fn own_kinds() -> [(&'static str, Vec<Key>); 5] {
        let size = Key::new::<Positive<Bytes>>("size", "Of the memory");
        let pinned = Key::new::<bool>("pinned", "It is pinned host memory");
        [
            ("memset", vec![size]),
            ("alloc", vec![size, pinned, Key::new::<bool>("keep", "It is freed after the trial")]),
            (
                "free",
                vec![
                    pinned,
                    Key::new::<bool>("spare", "Free memory that was made before the trial"),
                ],
            ),
            ("sync", vec![Key::new::<Scope>("scope", "What the host waits for")]),
            ("delay", vec![Key::new::<Nanos>("time", "How long the host waits")]),
        ]
    }

    fn schema() -> Json {
        let kinds = Kind::each_with_keys().into_iter().filter(|&(kind, _)| kind != "sequence");
        schema::list(schema::by_kind(Self::KEYS, &Vec::from_iter(kinds.chain(Self::own_kinds()))))
    }

    fn read(node: &Node, site: &Site) -> settings::Result<Self> {
        let mut keys = node.keys("steps")?;
        let own = Self::own_kinds().map(|(_, keys)| keys).concat();
        let known = [Self::KEYS, &own, &Kind::all_keys()].concat();
        keys.reject_unknown(&known, &known)?;
        let size = |keys: &mut Keys| keys.require("size").map(|Positive(Bytes(size))| size);
        let action = match keys.get("kind") {
            Ok(Some(StepName::Memset)) => Action::Memset(size(&mut keys)?),
            Ok(Some(StepName::Alloc)) => Action::Alloc {
                size: size(&mut keys)?,
                pinned: keys.get("pinned")?.unwrap_or(false),
                keep: keys.get("keep")?.unwrap_or(false),
            },
            Ok(Some(StepName::Free)) => Action::Free {
                pinned: keys.get("pinned")?.unwrap_or(false),
                spare: keys.get("spare")?.unwrap_or(false),
            },
            Ok(Some(StepName::Sync)) => Action::Sync(keys.get("scope")?.unwrap_or(Scope::Stream)),
            Ok(Some(StepName::Delay)) => Action::Delay(keys.require("time")?),
            Err(_) if keys.get::<KindName>("kind").is_err() => {
                return Err(keys.error(
                    "kind",
                    "a step's `kind` is a kernel's, or copy, memset, alloc, free, sync or delay",
                ));
            }
            _ => Action::Work(Kind::read(&mut keys, site)?),
        };
        let unfit = match &action {
            Action::Work(Kind::Sequence(_) | Kind::Command(_)) => {
                Some("this kind cannot be a step")
            }
            Action::Work(Kind::Copy(copy)) if copy.watch.is_some() => {
                Some("a step cannot be watched")
            }
            Action::Work(kind) if kind.is_endless() => {
                Some("a step must end, and this one would not")
            }
            Action::Work(kind) if kind.work().is_some() => {
                Some("a step is not calibrated: give `iterations` or `time`, not `work`")
            }
            _ => None,
        };
        unfit.map_or(Ok(()), |cause| Err(node.at.error(cause)))?;
        let on_host =
            matches!(action, Action::Alloc { .. } | Action::Free { .. } | Action::Delay(_));
        let null_stream = match keys
            .get_unless("stream", on_host.then_some("this step uses no stream"))?
        {
            None | Some(Lane::Own) => false,
            Some(Lane::Null) => true,
            Some(_) => return Err(keys.error("stream", "a step's `stream` is \"own\" or \"null\"")),
        };
        if null_stream && matches!(&action, Action::Work(Kind::Copy(copy)) if copy.batch > 1) {
            return Err(keys.error("stream", super::copy::NO_NULL_BATCH));
        }
        let step = Self { action, label: keys.get("label")?, null_stream };
        keys.reject_inactive("it is not a key of this step's kind").map(|()| step)
    }
}

impl Params for Sequence {
    fn keys() -> Vec<Key> {
        vec![Key::shaped("steps", "Issued in order on one stream", Step::schema)]
    }

    fn read(keys: &mut Keys, site: &Site) -> settings::Result<Self> {
        site.require_gpu(keys, "sequence")?;
        let (mut steps, mut allocated) = (Vec::new(), [Vec::new(), Vec::new()]);
        for node in keys.require::<Vec<Node>>("steps")? {
            match steps.push_mut(Step::read(&node, site)?).action {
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
            None if steps.is_empty() => Err(keys.error("steps", "a sequence needs a step")),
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
                setup.spec.timing.jobs.filter(|&jobs| jobs <= MOST_JOBS).with_context(|| {
                    format!("`keep` and `spare` need `jobs`, of {MOST_JOBS} at most")
                })
            };
            let part: Result<Option<Box<dyn GpuWork>>> = match &step.action {
                Action::Work(kind) => kind.gpu_work(setup, context).map(Some),
                Action::Memset(size) => Ok(Some(Box::new(Memset(Buffer::new(
                    context,
                    Location::Device,
                    *size as usize,
                )?)))),
                Action::Alloc { keep: true, .. } => jobs().map(|_| None),
                &Action::Free { spare: true, pinned } => jobs().and_then(|jobs| {
                    // One more, for the rehearsal.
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
        self.kinds().try_for_each(|kind| kind.check(context))
    }

    fn describe(&self) -> String {
        format!("a sequence of {} steps", self.steps.len())
    }

    fn host_part(&self) -> Option<&'static str> {
        self.steps.iter().find_map(|step| match &step.action {
            _ if step.null_stream => Some("a step on the null stream"),
            Action::Work(kind) => kind.host_part(),
            Action::Memset(_) => None,
            _ => Some("an alloc, free, sync or delay step"),
        })
    }

    fn uncapturable(&self) -> Option<&'static str> {
        self.host_part().or_else(|| self.kinds().find_map(Kind::uncapturable))
    }

    fn job_length(&self) -> Option<Nanos> {
        let lengths = self.steps.iter().filter_map(|step| match &step.action {
            Action::Work(kind) => kind.job_length(),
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

struct Steps {
    null: Stream,
    /// Each step, with what it puts on the stream if anything.
    parts: Vec<(Step, Option<Box<dyn GpuWork>>)>,
    /// Of device memory, and of pinned.
    allocations: [Vec<Buffer>; 2],
    kept: Vec<Buffer>,
    /// For each step that frees one.
    spares: Vec<Vec<Buffer>>,
    context: Context,
    stop: StopFlag,
}

impl Steps {
    fn issue(&mut self, stream: &Stream, rehearsing: bool) -> Result<()> {
        let mut spares = self.spares.iter_mut();
        for (step, work) in &mut self.parts {
            let stream = if step.null_stream { &self.null } else { stream };
            match (&step.action, work) {
                (_, Some(work)) if rehearsing => work.rehearse(stream)?,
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
                (Action::Delay(time), _) if !rehearsing => {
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

impl GpuWork for Steps {
    fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        self.issue(stream, false)
    }

    fn rehearse(&mut self, stream: &Stream) -> Result<()> {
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
