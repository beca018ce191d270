//! The victim of a search, and the experiments that put contenders beside it.

use analysis::{Measured, Ratio, Slowdown, Statistic, TaskSummary};
use model::Nanos;
use model::worst::{Harm, SearchStatistic, TaskTable};
use orchestrator::plan::{Editable, PlannedTask, PointPlan, Sharing};
use orchestrator::{Plan, PlanError, Source};
use serde_json::{Value, json};
use workloads::Arrivals;

use super::lengths::{Length, Pace};
use super::space::Ground;

/// For the contenders to get going.
const HEAD_START: Nanos = Nanos::millis(5);

pub struct Brief {
    pub(super) name: String,
    pub(super) victim: PlannedTask,
    pub(super) sharing: Sharing,
    /// The file, with the victim as its only task.
    alone: Editable,
    /// The file's other tasks, and the latest of their releases.
    pub(super) own_contenders: Vec<TaskTable>,
    own_release: Nanos,
}

/// Rounded up to a whole number of ms.
fn text(time: Nanos) -> Value {
    format!("{}ms", time.unsigned().div_ceil(1_000_000)).into()
}

/// The task to slow, if its slowdown can be put down to its neighbours.
fn find_victim<'a>(point: &'a PointPlan, name: Option<&str>) -> Result<&'a PlannedTask, String> {
    let wanted = |task: &&PlannedTask| name.map_or(task.spec.victim, |name| task.group == name);
    let victim = point.tasks.iter().find(wanted).ok_or_else(|| match name {
        Some(name) => format!("there is no task `{name}`"),
        None => "there is no victim: give a task `victim = true`, or name it with --victim".into(),
    })?;
    let name = &victim.group;
    let has_rest =
        point.sharing == Sharing::Green && victim.spec.device.is_gpu() && victim.sms.is_none();
    Err(match () {
        () if victim.spec.kind.is_endless() => {
            format!("the victim `{name}` runs to the end, so it has no response time: give it jobs")
        }
        () if point.tasks.iter().filter(|task| task.group == *name).count() > 1 => {
            format!(
                "the copies of `{name}` would slow each other: search for one, with --set {name}.count=1"
            )
        }
        () if has_rest && point.tasks.iter().any(|task| task.sms.is_some()) => {
            format!(
                "the SMs of `{name}` are what other tasks leave, and the search replaces those: give it `sms`"
            )
        }
        () => return Ok(victim),
    })
}

impl Brief {
    /// `victim` names the task, which by default is the first that the file calls a victim.
    pub fn new(
        source: &Source,
        overrides: &[String],
        victim: Option<&str>,
    ) -> Result<Self, PlanError> {
        let mut alone = Editable::new(source, overrides)?;
        // The search sets the duration, so the file needs none.
        let with_duration = [overrides, &["duration=3600s".into()]].concat();
        let plan = Plan::new(source, overrides)
            .or_else(|error| Plan::new(source, &with_duration).map_err(|_| error))?;
        let point = &plan.points[0];
        let victim = find_victim(point, victim)
            .map_err(|words| PlanError(format!("{}: {words}", source.label)))?
            .clone();

        // Tasks that come and go cannot keep step.
        alone
            .tasks
            .iter_mut()
            .for_each(|task| task.retain(|key, _| key != "lockstep" && key != "victim"));
        let is_victim = |task: &TaskTable| task["name"] == victim.group.as_str();
        let (own, mut own_contenders): (Vec<_>, Vec<_>) =
            alone.tasks.into_iter().partition(is_victim);
        own_contenders.retain(|task| task.get("count") != Some(&json!(0)));
        alone.tasks = own;
        alone.tasks[0].insert("victim".into(), true.into());
        alone.tasks[0].extend(victim.spec.cpu.map(|core| ("cpu".into(), core.into())));
        let others = point.tasks.iter().filter(|task| task.group != victim.group);
        let own_release = others.map(|task| task.spec.timing.release).max().unwrap_or_default();
        Ok(Self {
            name: plan.experiment.name.clone(),
            sharing: point.sharing,
            victim,
            alone,
            own_contenders,
            own_release,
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
    pub(super) fn cast(&self, contenders: Vec<TaskTable>) -> Vec<TaskTable> {
        let stem =
            if self.victim.group.starts_with("contender") { "neighbour" } else { "contender" };
        let task = |(keys, number): (TaskTable, u32)| {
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

    /// The victim runs no more jobs than the file gives it, and for no longer.
    pub(super) fn plan(
        &self,
        contenders: &[TaskTable],
        length: Length,
        description: Option<String>,
    ) -> Result<Plan, PlanError> {
        let (mut file, timing) = (self.alone.clone(), &self.victim.spec.timing);
        let all_released =
            if contenders == self.own_contenders { self.own_release } else { Nanos::ZERO };
        let release = timing.release.max(all_released + HEAD_START);
        let first =
            if let Arrivals::Traced(times) = &timing.arrivals { times[0] } else { Nanos::ZERO };
        let span = first + timing.jitter + length.span;
        let until = release
            + timing
                .until
                .map_or(span, |until| span.min(until - timing.release))
                .max(Nanos::millis(1));
        file.top.extend([
            ("duration".into(), text(until + length.patience)),
            ("repeat".into(), length.repeat.into()),
        ]);
        description.map(|words| file.top.shift_insert(0, "description".into(), words.into()));
        let jobs = length.jobs.map(|jobs| timing.jobs.map_or(jobs, |most| jobs.min(most)));
        file.tasks[0].extend([("release".into(), text(release)), ("until".into(), text(until))]);
        file.tasks[0].extend(jobs.map(|jobs| ("jobs".into(), jobs.into())));
        file.tasks.extend_from_slice(contenders);
        file.plan("worst")
    }

    pub(super) fn own<'a>(&self, point: &'a Measured) -> Option<&'a TaskSummary> {
        point.tasks.get(&self.victim.spec.name)
    }

    /// `None` if it finished no job.
    pub(super) fn pace(&self, alone: &Measured) -> Option<Pace> {
        let (timing, responses) =
            (&self.victim.spec.timing, self.own(alone)?.jobs.as_ref()?.response_ns.as_ref()?);
        let response = responses
            .get(Statistic::P50)
            .filter(|_| !responses.lower_bound.contains(&Statistic::P50))?;
        let gap = match &timing.arrivals {
            Arrivals::BackToBack => Nanos::ZERO,
            Arrivals::Periodic(gap) | Arrivals::Poisson(gap) => gap.rounded(),
            Arrivals::Traced(times) => times[times.len() - 1] / times.len() as i64,
        };
        Some(Pace {
            release: timing.release.max(HEAD_START),
            between_jobs: gap.max(response),
            response,
        })
    }

    /// Against its solo run if it had one, or else against `alone`. `None` if that is only a lower bound.
    pub(super) fn harm(
        &self,
        point: &Measured,
        metric: SearchStatistic,
        alone: &Measured,
    ) -> Option<Harm> {
        let ratio = match metric {
            SearchStatistic::P50 => Ratio::P50,
            SearchStatistic::P99 => Ratio::P99,
            SearchStatistic::Max => Ratio::Max,
        };
        let task = self.own(point)?;
        let solo = task.alone.as_deref().or(self.own(alone))?;
        let (slowdown, jobs) = (Slowdown::between(task, solo), task.jobs.as_ref()?);
        let estimate = slowdown.get(ratio).filter(|own| !own.bound.may_be_lower())?;
        let time = |task| Some(Nanos(ratio.metric(task).of_task(task)?.value as i64));
        // The search itself ends the releases, so a backlog that drains after that is no recovery.
        let lower_bound = estimate.bound.may_be_higher() || jobs.overloaded;
        Some(Harm {
            slowdown: estimate.value,
            response_ns: time(task)?,
            alone_ns: time(solo)?,
            lower_bound,
            too_few: estimate.too_few,
            overloaded: jobs.overloaded,
            within_noise: !lower_bound && slowdown.within_noise.contains(&ratio),
            misses: jobs.misses(Some(solo)),
        })
    }
}
