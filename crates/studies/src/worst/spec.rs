//! The victim of a search, and the experiments that put contenders beside it.

use analysis::{Measured, Ratio, Slowdown, Statistic, TaskSummary};
use model::Nanos;
use model::run::Experiment;
use model::worst::{MeasuredSlowdown, SearchStatistic, TaskTable};
use orchestrator::sharing::Sharing;
use orchestrator::{ExperimentSpec, Plan, PlanError, PlannedTask, PointPlan, Source};
use settings::Value;
use workloads::Arrivals;

use super::lengths::{Length, Pace};
use super::space::VictimPlacement;

/// For the contenders to get going.
const HEAD_START: Nanos = Nanos::millis(5);

pub struct SearchSpec {
    /// The file and the options that the search was given.
    pub(super) experiment: Experiment,
    pub(super) victim: PlannedTask,
    /// The task that does the victim's work: its server, or else itself.
    working: PlannedTask,
    pub(super) sharing: Sharing,
    /// The file, with the victim and any server as its only tasks.
    alone: ExperimentSpec,
    /// The file's other tasks, and the latest of their releases.
    pub(super) own_contenders: Vec<TaskTable>,
    own_release: Nanos,
}

/// Rounded up to a whole number of ms, so that `worst.toml` is easy to read.
fn rounded(time: Nanos) -> Value {
    Value::Time(Nanos::millis(time.unsigned().div_ceil(1_000_000) as i64))
}

fn working<'a>(point: &'a PointPlan, victim: &'a PlannedTask) -> &'a PlannedTask {
    point.tasks.iter().find(|task| task.serves(victim)).unwrap_or(victim)
}

/// The task to slow, if its slowdown can be put down to its neighbours.
fn find_victim<'a>(point: &'a PointPlan, name: Option<&str>) -> Result<&'a PlannedTask, String> {
    let wanted = |task: &&PlannedTask| name.map_or(task.spec.victim, |name| task.group == name);
    let victim = point.tasks.iter().find(wanted).ok_or_else(|| match name {
        Some(name) => format!("there is no task `{name}`"),
        None => "there is no victim: give a task `victim = true`, or name it with --victim".into(),
    })?;
    let (name, working) = (&victim.group, working(point, victim));
    let has_rest =
        point.sharing.is_partitioned() && working.spec.device.is_gpu() && working.sms.is_none();
    Err(match () {
        () if victim.spec.kind.is_client() && victim.spec.kind.server().is_none() => {
            format!("the search has to know where the work of `{name}` runs: give it a `server`")
        }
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
                "the SMs of `{}` are what other tasks leave, and the search replaces those: give it `sms`",
                working.group
            )
        }
        () => return Ok(victim),
    })
}

impl SearchSpec {
    /// `victim` names the task, which by default is the first that the file calls a victim.
    pub fn new(
        source: &Source,
        overrides: &[String],
        victim: Option<&str>,
    ) -> Result<Self, PlanError> {
        let mut alone = ExperimentSpec::new(source, overrides)?;
        // The search sets the duration, so the file needs none.
        let with_duration = [overrides, &["duration=3600s".into()]].concat();
        let plan = Plan::new(source, overrides)
            .or_else(|error| Plan::new(source, &with_duration).map_err(|_| error))?;
        let point = &plan.points[0];
        let victim = find_victim(point, victim)
            .map_err(|words| PlanError(format!("{}: {words}", source.label)))?
            .clone();

        let working = working(point, &victim).clone();
        let is_contender = |group: &String| *group != victim.group && *group != working.group;
        let mut own_contenders = Vec::new();
        for name in alone.task_names() {
            // Tasks that come and go cannot keep step.
            ["lockstep", "victim"].iter().for_each(|key| alone.remove(&format!("{name}.{key}")));
            if is_contender(&name) {
                own_contenders
                    .extend(alone.task(&name).filter(|task| task.get("count") != Some(&0.into())));
                alone.remove_task(&name);
            }
        }
        alone.set(&format!("{}.victim", victim.group), Value::Bool(true));
        for PlannedTask { group, spec, .. } in [&victim, &working] {
            spec.cpu
                .inspect(|&core| alone.set(&format!("{group}.cpu"), Value::Integer(core as i128)));
        }
        let others = point.tasks.iter().filter(|task| is_contender(&task.group));
        let own_release = others.map(|task| task.spec.timing.release).max().unwrap_or_default();
        Ok(Self {
            experiment: plan.experiment.clone(),
            sharing: point.sharing,
            victim,
            working,
            alone,
            own_contenders,
            own_release,
        })
    }

    pub fn name(&self) -> &str {
        &self.experiment.name
    }

    pub(super) fn placement(&self) -> VictimPlacement {
        match self.sharing {
            _ if !self.working.spec.device.is_gpu() => VictimPlacement::Cpu(self.working.spec.cpu),
            sharing if sharing.is_time_sliced() => VictimPlacement::OwnContext,
            sharing if sharing.is_partitioned() && self.working.sms.is_some() => {
                VictimPlacement::OwnSms
            }
            _ => VictimPlacement::SharedSms,
        }
    }

    /// Names the search's contenders, and puts those that name no device on the victim's.
    pub(super) fn name_contenders(&self, contenders: Vec<TaskTable>) -> Vec<TaskTable> {
        let is_taken =
            [&self.victim, &self.working].iter().any(|own| own.group.starts_with("contender"));
        let stem = if is_taken { "neighbour" } else { "contender" };
        let task = |(keys, number): (TaskTable, u32)| {
            let device = self
                .alone
                .task(&self.working.group)
                .and_then(|mut own| own.shift_remove_entry("device"));
            [("name".into(), format!("{stem} {number}").into())]
                .into_iter()
                .chain(device)
                .chain(keys)
                .collect()
        };
        contenders.into_iter().zip(1..).map(task).collect()
    }

    /// The victim beside these contenders. It runs no more jobs than the file gives it, and for no longer.
    pub(super) fn beside(&self, contenders: &[TaskTable], length: Length) -> ExperimentSpec {
        let (mut file, timing) = (self.alone.clone(), &self.victim.spec.timing);
        let all_released =
            if contenders == self.own_contenders { self.own_release } else { Nanos::ZERO };
        let release = timing.release.max(all_released + HEAD_START);
        let first = if let Arrivals::Traced(trace) = &timing.arrivals {
            trace.time(0)
        } else {
            Nanos::ZERO
        };
        let span = first + timing.jitter + length.span;
        let until = release
            + timing
                .until
                .map_or(span, |until| span.min(until - timing.release))
                .max(Nanos::millis(1));
        file.set("duration", rounded(until + length.patience));
        file.set("repeat", Value::Integer(length.repeat.into()));
        let jobs = length.jobs.map(|jobs| timing.jobs.map_or(jobs, |most| jobs.min(most)));
        let own = [("release", rounded(release)), ("until", rounded(until))];
        for (key, value) in
            own.into_iter().chain(jobs.map(|jobs| ("jobs", Value::Integer(jobs.into()))))
        {
            file.set(&format!("{}.{key}", self.victim.group), value);
        }
        contenders.iter().for_each(|task| file.add_task(task));
        file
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
            Arrivals::Traced(trace) => trace.mean_gap(),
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
    ) -> Option<MeasuredSlowdown> {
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
        Some(MeasuredSlowdown {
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

#[cfg(test)]
mod tests {
    use model::run::Params;

    use super::super::space::Space;
    use super::*;

    /// A choice that never plans is misspelt, and would silently shrink the search.
    #[test]
    fn every_choice_of_every_contender_can_be_planned() {
        for top in
            ["device = 'cpu'", "sharing = 'timeslice'", "sharing = 'streams'", "sharing = 'green'"]
        {
            let sms = if top.contains("green") { ", sms = 8" } else { "" };
            let text = format!(
                "{top}\ntask = [{{ name = 'v', kind = 'spin', time = '1ms', victim = true{sms} }}]"
            );
            let spec = SearchSpec::new(&Source::from_text("a", &text), &[], None).unwrap();
            let space = Space::new(spec.placement(), 16, 1);
            for mix in space.each_choice() {
                let contenders = spec.name_contenders(space.tasks(&mix));
                let planned = spec
                    .beside(&contenders, Length::pilot(Nanos::secs(1)))
                    .plan_point(Params::default());
                match planned {
                    Ok((point, _)) => {
                        let has = |key: &String| {
                            key == "name"
                                || point.settings.contains_key(&format!("contender 1.{key}"))
                        };
                        let is_default = space.profile().contains(&mix);
                        assert!(
                            !is_default || contenders[0].keys().all(has),
                            "a key has no effect in {contenders:?}"
                        );
                    }
                    Err(error) => assert!(error.is_conflict, "{contenders:?}: {}", error.message),
                }
            }
        }
    }
}
