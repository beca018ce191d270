//! Reading an experiment file into everything that a run will do. No device is touched.

mod document;
mod expect;
mod limits;
mod read_point;
mod source;
mod spec;
mod sweep;
mod totals;

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;
use model::Nanos;
use model::run::{Experiment, Point, ProgramFiles, Run, Shard};
use settings::{Inactive, Json, Origin, excerpt};
use workloads::Files;

use crate::{PointPlan, TrialRequest};
use document::Document;
pub use document::schema;
pub use source::{PlanError, Source};
pub use spec::ExperimentSpec;
use sweep::Sweep;

#[derive(Clone, Debug)]
pub struct Plan {
    /// What `run.json` keeps of it.
    pub experiment: Experiment,
    /// One for each of the experiment's points.
    pub points: Vec<PointPlan>,
}

impl Plan {
    /// `overrides` are the `KEY=VALUE` of each `--set`.
    pub fn new(source: &Source, overrides: &[String]) -> Result<Self, PlanError> {
        Self::read(source, overrides).map_err(|error| source.locate(error))
    }

    /// The file with the options laid on it, and those of them that pick no point of the sweep.
    fn open(
        source: &Source,
        overrides: &[String],
    ) -> settings::Result<(Document, Sweep, Vec<String>)> {
        let mut document = Document::parse(&source.text)?;
        let mut sweep = Sweep::read(&document)?;
        let mut plain = Vec::new();
        for option in overrides {
            if !sweep.set_option(&mut document, option)? {
                plain.push(option.clone());
            }
        }

        totals::check(&document, &sweep)?;
        Ok((document, sweep, plain))
    }

    fn read(source: &Source, overrides: &[String]) -> settings::Result<Self> {
        let (document, sweep, plain) = Self::open(source, overrides)?;
        let mut files = Files::new(source.folder.join(&document.folder));
        let (mut points, mut plans) = (Vec::new(), Vec::new());
        let mut always_inactive: Option<IndexMap<String, Inactive>> = None;
        let mut first_conflict = None;
        for point in sweep.expand(&document)? {
            let (params, document) = point?;
            let settings = document.settings();
            let quote =
                |(key, value): (_, &Json)| format!("{key} = {}", excerpt(&value.to_string()));
            let placed = |mut error: settings::Error| {
                if !params.0.is_empty() {
                    error.message += &format!(" (where {})", params.0.iter().map(quote).join(", "));
                }
                error
            };
            let (plan, inactive) = match read_point::read(&document, &mut files) {
                Err(error) if error.is_conflict => {
                    let skipped = Some(error.message.clone());
                    first_conflict.get_or_insert(placed(error));
                    points.push(Point { params, settings, skipped, ..Point::default() });
                    plans.push(PointPlan::default());
                    continue;
                }
                read => read.map_err(placed)?,
            };
            let skipped = plan.tasks.is_empty().then(|| "every task's count is 0".into());
            points.push(Point {
                params,
                settings,
                inactive: inactive.keys().cloned().collect(),
                skipped,
                ..Point::default()
            });
            plans.push(plan);
            always_inactive
                .get_or_insert_with(|| inactive.clone())
                .retain(|key, _| inactive.contains_key(key));
        }
        // One file serves on a GPU and on the CPU, and a priority is harmless where it does not count.
        let mut always_inactive = always_inactive.unwrap_or_default();
        always_inactive.retain(|_, inactive| inactive.key != "priority");
        // A key may be there for the points that were not picked.
        let is_for_others = || plain.len() < overrides.len() && Self::read(source, &plain).is_ok();
        if let Some(inactive) = always_inactive.values().next().filter(|_| !is_for_others()) {
            return Err(inactive.error());
        }
        if plans.iter().all(|plan| plan.tasks.is_empty()) {
            let no_task = || {
                Origin::File(0)
                    .error("there is no task to run: add a [[task]] whose count is not 0")
            };
            return Err(first_conflict.unwrap_or_else(no_task));
        }

        let experiment = Experiment {
            name: document.name.clone().unwrap_or_else(|| source.name.clone()),
            description: document.description.clone().filter(|text| !text.trim().is_empty()),
            source: source.text.clone(),
            overrides: overrides.to_vec(),
            inputs: files.into_inputs(),
            program_files: ProgramFiles::new(),
            expectations: expect::read(
                &document,
                &points,
                &plans,
                (plain.len() < overrides.len()).then_some(&sweep.fixed),
            )?,
            shard: None,
            points,
        };
        Ok(Self::of(experiment, plans))
    }

    /// Notes in `experiment` how many trials each point has.
    fn of(experiment: Experiment, points: Vec<PointPlan>) -> Self {
        let mut plan = Self { experiment, points };
        for (point, trials) in plan.trials().map(|trial| trial.point).counts() {
            plan.experiment.points[point].trials = Some(trials);
        }
        plan
    }

    /// Leaves only a share of the points. They are dealt out in turn, so that each share is about as long.
    pub fn shard(mut self, shard: Shard) -> Self {
        let points = self.experiment.points.iter_mut().zip(&mut self.points);
        let measured = points.filter(|(point, _)| point.skipped.is_none());
        for ((point, plan), index) in measured.zip((0..shard.count).cycle()) {
            if index != shard.index {
                point.skipped = Some(format!("it is in shard {}", Shard { index, ..shard }));
                (point.elsewhere, *plan) = (true, PointPlan::default());
            }
        }
        self.experiment.shard = Some(shard);
        self
    }

    /// Every trial, in order. Repeats are interleaved across the sweep, so that a slow change in
    /// the machine does not pass for the effect of a swept key.
    pub fn trials(&self) -> impl Iterator<Item = TrialRequest> {
        let repeats = self.points.iter().map(|point| point.repeat).max().unwrap_or(0);
        (0..repeats).flat_map(move |repeat| {
            let points = self.points.iter().enumerate();
            points.filter(move |(_, plan)| repeat < plan.repeat && !plan.tasks.is_empty()).flat_map(
                move |(point, plan)| {
                    // Copies of a victim share one baseline.
                    let mut groups = HashSet::new();
                    let victims = plan.tasks.iter().enumerate();
                    let solos = victims
                        .filter(move |(_, task)| task.spec.victim && groups.insert(&task.group));
                    [None].into_iter().chain(solos.map(|(index, _)| Some(index))).map(move |solo| {
                        TrialRequest { point, repeat, solo, ..TrialRequest::default() }
                    })
                },
            )
        })
    }

    /// The trials that `run` has not run, at the points that it has not skipped.
    pub(crate) fn trials_after<'a>(
        &'a self,
        run: &Run,
    ) -> impl Iterator<Item = TrialRequest> + use<'a> {
        let skipped =
            run.experiment.points.iter().map(|point| point.skipped.is_some()).collect_vec();
        let done = run.trials.iter().filter(|trial| !skipped[trial.point]).count();
        self.trials().filter(move |trial| !skipped[trial.point]).skip(done)
    }

    /// The time spent measuring, without set-up. Contention lengthens points that have no `duration`.
    pub fn expected_length(&self) -> Nanos {
        let lengths: Vec<_> = self.points.iter().map(PointPlan::expected_length).collect();
        self.trials().fold(Nanos::ZERO, |sum, trial| sum + lengths[trial.point])
    }

    pub fn uses_gpu(&self) -> bool {
        self.points.iter().flat_map(|point| &point.tasks).any(|task| task.spec.device.is_gpu())
    }
}

/// Gives the points of a run that the first release stored their `settings`, from its file and options.
pub fn migrate_settings(run: &mut Run) {
    let Experiment { name, source, overrides, points, .. } = &mut run.experiment;
    if points.iter().any(|point| !point.settings.is_empty()) {
        return;
    }
    let Ok((document, sweep, _)) = Plan::open(&Source::from_text(name, source), overrides) else {
        return;
    };
    let documents = sweep.expand(&document).into_iter().flatten().flatten();
    // The points of a search are not those of its file.
    for (point, (params, document)) in points.iter_mut().zip(documents) {
        if point.params == params {
            point.settings = document.settings();
        }
    }
}
