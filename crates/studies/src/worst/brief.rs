//! The victim of a search, and the experiments that put contenders beside it.

use analysis::{Measured, Statistic, TaskSummary};
use itertools::Itertools;
use model::Nanos;
use model::worst::{Harm, Keys, Metric};
use orchestrator::plan::{Editable, PlannedTask, Sharing};
use orchestrator::{Plan, PlanError, Source};
use serde_json::{Value, json};
use workloads::Arrivals;

use super::space::Ground;

/// For the contenders to get going.
const HEAD_START: Nanos = Nanos::millis(5);

pub struct Brief {
    pub(super) name: String,
    pub(super) victim: PlannedTask,
    pub(super) sharing: Sharing,
    /// The file, with the victim as its only task.
    alone: Editable,
    /// The file's other tasks.
    pub(super) own_contenders: Vec<Keys>,
}

/// How long to measure.
#[derive(Clone, Copy)]
pub(super) struct Length {
    pub(super) jobs: Option<u64>,
    /// From the victim's release.
    pub(super) window: Nanos,
    /// After which a victim that runs back to back starts no more jobs.
    pub(super) enough: Option<Nanos>,
    pub(super) repeat: u32,
}

pub(super) fn statistic(metric: Metric) -> Statistic {
    match metric {
        Metric::P50 => Statistic::P50,
        Metric::P99 => Statistic::P99,
        Metric::Max => Statistic::Max,
    }
}

fn text(time: Nanos) -> Value {
    match time.0 % 1_000_000 {
        0 => format!("{}ms", time.0 / 1_000_000).into(),
        _ => format!("{}ns", time.0).into(),
    }
}

impl Brief {
    /// `victim` names the task, which by default is the first that the file calls a victim.
    pub fn new(
        source: &Source,
        overrides: &[String],
        victim: Option<&str>,
    ) -> Result<Self, PlanError> {
        let (mut alone, plan) = (Editable::new(source, overrides)?, Plan::new(source, overrides)?);
        let fault = |words: String| PlanError(format!("{}: {words}", source.label));
        let wanted =
            |task: &&PlannedTask| victim.map_or(task.spec.victim, |name| task.group == name);
        let victim =
            plan.points[0].tasks.iter().find(wanted).cloned().ok_or_else(|| match victim {
                Some(name) => fault(format!("there is no task `{name}`")),
                None => fault(
                    "there is no victim: give a task `victim = true`, or name it with --victim"
                        .into(),
                ),
            })?;
        if victim.spec.kind.is_endless() {
            return Err(fault(format!(
                "the victim `{}` runs to the end, so it has no response time: give it jobs",
                victim.group
            )));
        }
        let is_victim = |task: &Keys| task["name"] == victim.group.as_str();
        let (own, mut others): (Vec<_>, Vec<_>) = alone.tasks.into_iter().partition(is_victim);
        others.retain(|task| task.get("count") != Some(&json!(0)));
        others.iter_mut().for_each(|task| drop(task.shift_remove("victim")));
        alone.tasks = own;
        // The contenders do not keep step with it.
        alone.tasks[0].shift_remove("lockstep");
        alone.tasks[0].insert("victim".into(), true.into());
        alone.tasks[0].extend(victim.spec.cpu.map(|core| ("cpu".into(), core.into())));
        Ok(Self {
            name: plan.experiment.name,
            sharing: plan.points[0].sharing,
            victim,
            alone,
            own_contenders: others,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn ground(&self) -> Ground {
        match self.sharing {
            _ if !self.victim.spec.device.is_gpu() => Ground::Cpu(self.victim.spec.cpu),
            Sharing::Timeslice => Ground::OwnContext,
            Sharing::Green if self.victim.sms.is_some() => Ground::OwnSms,
            _ => Ground::SharedSms,
        }
    }

    /// Names the search's contenders, and puts those that name no device on the victim's.
    pub(super) fn cast(&self, contenders: Vec<Keys>) -> Vec<Keys> {
        let stem =
            if self.victim.group.starts_with("contender") { "neighbour" } else { "contender" };
        let task = |(keys, number): (Keys, u32)| {
            let device =
                self.alone.tasks[0].get("device").map(|device| ("device".into(), device.clone()));
            [("name".into(), format!("{stem} {number}").into())]
                .into_iter()
                .chain(device)
                .chain(keys)
                .collect()
        };
        contenders.into_iter().zip(1..).map(task).collect()
    }

    /// The victim runs no more jobs than the file gives it.
    pub(super) fn plan(
        &self,
        contenders: &[Keys],
        length: Length,
        description: Option<String>,
    ) -> Result<Plan, PlanError> {
        let (mut file, timing) = (self.alone.clone(), &self.victim.spec.timing);
        let release = timing.release.max(HEAD_START);
        let window = Nanos::millis((length.window.0 as f64 / 1e6).ceil() as i64);
        file.top.extend([
            ("duration".into(), text(release + window)),
            ("repeat".into(), length.repeat.into()),
        ]);
        description.map(|words| file.top.shift_insert(0, "description".into(), words.into()));
        let jobs = length.jobs.map(|jobs| timing.jobs.map_or(jobs, |most| jobs.min(most)));
        file.tasks[0].insert("release".into(), text(release));
        file.tasks[0].extend(jobs.map(|jobs| ("jobs".into(), jobs.into())));
        let enough = length
            .enough
            .filter(|_| timing.arrivals == Arrivals::BackToBack && timing.until.is_none());
        file.tasks[0].extend(enough.map(|enough| ("until".into(), text(release + enough))));
        file.tasks.extend_from_slice(contenders);
        file.plan("worst")
    }

    pub(super) fn copies<'a>(&self, point: &'a Measured) -> Vec<&'a TaskSummary> {
        point.tasks.values().filter(|task| task.group == self.victim.group).collect_vec()
    }

    /// To the copy that fared worst, against its solo run if it had one. With neither, against itself.
    pub(super) fn harm(
        &self,
        point: &Measured,
        metric: Metric,
        alone: Option<Nanos>,
    ) -> Option<Harm> {
        let which = statistic(metric);
        let harm = |task: &TaskSummary| {
            let responses = task.jobs.as_ref()?.response_ns.as_ref()?;
            let response_ns = responses.get(which)?;
            let solo = || task.alone.as_ref()?.jobs.as_ref()?.response_ns.as_ref()?.get(which);
            let alone_ns = solo().or(alone).unwrap_or(response_ns);
            Some(Harm {
                slowdown: response_ns.as_secs() / alone_ns.max(Nanos(1)).as_secs(),
                response_ns,
                alone_ns,
                lower_bound: responses.lower_bound.contains(&which),
                too_few: responses.too_few.contains(&which),
            })
        };
        self.copies(point).into_iter().filter_map(harm).max_by_key(|harm| harm.response_ns)
    }
}
