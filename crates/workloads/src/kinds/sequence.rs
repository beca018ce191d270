//! `sequence`: several steps on one stream, which together are one job.

use anyhow::{Context as _, Result};
use kernels::abi::Report;
use model::Nanos;
use model::facts::TaskFacts;
use serde::{Deserialize, Serialize};
use settings::{Bytes, Keys, Node, Positive, choice};
use testbench::time::{now, wait_until};
use testbench::{Buffer, Context, Location, StopFlag, Stream};

use super::{Kind, Params, Site};
use crate::gpu::GpuWork;
use crate::workload::Bench;

choice! {
    enum StepName { Memset = "memset", Alloc = "alloc", Free = "free", Sync = "sync", Delay = "delay" }
}

choice! {
    pub enum Scope { Stream = "stream", Device = "device" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// A kernel or a copy, as a task of that kind would do.
    Work(Kind),
    Memset(u64),
    Alloc(u64),
    /// Frees the latest allocation.
    Free,
    Sync(Scope),
    /// The host waits before it issues the next step.
    Delay(Nanos),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sequence {
    pub steps: Vec<Step>,
}

impl Step {
    fn read(node: &Node, site: &Site) -> settings::Result<Self> {
        let mut keys = node.keys("steps")?;
        let known = [&["kind", "scope"], Kind::all_keys().as_slice()].concat();
        keys.reject_unknown(&known, &known)?;
        let size = |keys: &mut Keys| keys.require("size").map(|Positive(Bytes(size))| size);
        let step = match keys.get("kind") {
            Ok(Some(StepName::Memset)) => Self::Memset(size(&mut keys)?),
            Ok(Some(StepName::Alloc)) => Self::Alloc(size(&mut keys)?),
            Ok(Some(StepName::Free)) => Self::Free,
            Ok(Some(StepName::Sync)) => Self::Sync(keys.get("scope")?.unwrap_or(Scope::Stream)),
            Ok(Some(StepName::Delay)) => Self::Delay(keys.require("time")?),
            Err(_) if keys.get::<super::KindName>("kind").is_err() => {
                return Err(keys.error(
                    "kind",
                    "a step's `kind` is a kernel's, or copy, memset, alloc, free, sync or delay",
                ));
            }
            _ => Self::Work(Kind::read(&mut keys, site)?),
        };
        let unfit = match &step {
            Self::Work(Kind::Sequence(_) | Kind::Command(_)) => Some("this kind cannot be a step"),
            Self::Work(Kind::Copy(copy)) if copy.watch.is_some() => {
                Some("a step cannot be watched")
            }
            Self::Work(kind) if kind.is_endless() => {
                Some("a step must end, and this one would not")
            }
            Self::Work(kind) if kind.work().is_some() => {
                Some("a step is not calibrated: give `iterations` or `time`, not `work`")
            }
            _ => None,
        };
        unfit.map_or(Ok(()), |cause| Err(node.at.error(cause)))?;
        keys.reject_inactive("it is not a key of this step's kind").map(|()| step)
    }
}

impl Params for Sequence {
    fn keys() -> Vec<&'static str> {
        vec!["steps"]
    }

    fn read(keys: &mut Keys, site: &Site) -> settings::Result<Self> {
        site.require_gpu(keys, "sequence")?;
        let (mut steps, mut allocated) = (Vec::new(), Vec::new());
        for node in keys.require::<Vec<Node>>("steps")? {
            match steps.push_mut(Step::read(&node, site)?) {
                Step::Alloc(_) => allocated.push(node.at),
                Step::Free => drop(
                    allocated
                        .pop()
                        .ok_or_else(|| node.at.error("nothing is allocated here to free"))?,
                ),
                _ => {}
            }
        }
        match allocated.first() {
            Some(at) => Err(at.error(
                "this is never freed, so each job would take more memory: add a `free` step",
            )),
            None if steps.is_empty() => Err(keys.error("steps", "a sequence needs a step")),
            None => Ok(Self { steps }),
        }
    }

    fn gpu_work(&self, bench: &mut Bench, context: &Context) -> Result<Box<dyn GpuWork>> {
        let mut parts = Vec::new();
        for (step, number) in self.steps.iter().zip(0..) {
            bench.step = Some(number);
            let part: Result<Option<Box<dyn GpuWork>>> = match step {
                Step::Work(kind) => kind.gpu_work(bench, context).map(Some),
                Step::Memset(size) => Ok(Some(Box::new(Memset(Buffer::new(
                    context,
                    Location::Device,
                    *size as usize,
                )?)))),
                _ => Ok(None),
            };
            parts.push((step.clone(), part.with_context(|| format!("step {number}"))?));
        }
        // These describe one step at most.
        bench.facts = TaskFacts {
            iterations: None,
            bytes_per_job: None,
            sms: Some(context.sms()?),
            ..bench.facts.clone()
        };
        let allocations = Vec::with_capacity(parts.len());
        Ok(Box::new(Steps {
            parts,
            allocations,
            context: context.clone(),
            stop: bench.stop.clone(),
        }))
    }

    fn check(&self, context: &Context) -> Result<()> {
        self.steps.iter().try_for_each(|step| match step {
            Step::Work(kind) => kind.check(context),
            _ => Ok(()),
        })
    }

    fn describe(&self) -> String {
        format!("a sequence of {} steps", self.steps.len())
    }

    fn host_part(&self) -> Option<&'static str> {
        self.steps.iter().find_map(|step| match step {
            Step::Work(kind) => kind.host_part(),
            Step::Memset(_) => None,
            _ => Some("an alloc, free, sync or delay step"),
        })
    }

    fn uncapturable(&self) -> Option<&'static str> {
        let of_work =
            |step: &Step| if let Step::Work(kind) = step { kind.uncapturable() } else { None };
        self.host_part().or_else(|| self.steps.iter().find_map(of_work))
    }

    fn job_length(&self) -> Option<Nanos> {
        let lengths = self.steps.iter().filter_map(|step| match step {
            Step::Work(kind) => kind.job_length(),
            Step::Delay(time) => Some(*time),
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
    /// Each step, with what it puts on the stream if anything.
    parts: Vec<(Step, Option<Box<dyn GpuWork>>)>,
    allocations: Vec<Buffer>,
    context: Context,
    stop: StopFlag,
}

impl Steps {
    fn issue(&mut self, stream: &Stream, rehearsing: bool) -> Result<()> {
        for part in &mut self.parts {
            match part {
                (_, Some(work)) if rehearsing => work.rehearse(stream)?,
                (_, Some(work)) => work.enqueue(stream)?,
                (Step::Alloc(size), _) => self.allocations.push(Buffer::unfilled(
                    &self.context,
                    Location::Device,
                    *size as usize,
                )?),
                (Step::Free, _) => drop(self.allocations.pop()),
                (Step::Sync(Scope::Stream), _) => stream.synchronize()?,
                (Step::Sync(Scope::Device), _) => self.context.synchronize()?,
                (Step::Delay(time), _) if !rehearsing => {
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
