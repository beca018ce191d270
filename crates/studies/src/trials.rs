//! Trials that a study makes up one by one, in a run that gains a point with each.

use analysis::Measured;
use anyhow::Result;
use model::run::{Experiment, Params, Point};
use orchestrator::{Ending, Executor, Launcher, PointPlan, TrialRequest};
use records::RunFolder;

pub(crate) struct Trials(pub(crate) Executor<'static>);

impl Trials {
    /// `experiment` is the file that the study was given.
    pub(crate) fn new(
        experiment: &Experiment,
        folder: &RunFolder,
        launcher: &Launcher,
    ) -> Result<Self> {
        let experiment =
            Experiment { points: Vec::new(), expectations: Vec::new(), ..experiment.clone() };
        Executor::new(experiment, folder, launcher, |_| {}).map(Self)
    }

    /// What names the next trial's point.
    pub(crate) fn label(&self, what: &str) -> Params {
        let number = self.0.record().experiment.points.len();
        Params([("trial".into(), format!("{number}: {what}").into())].into())
    }

    /// Runs a point once, until its victims are done or its `duration` is up. After a failure, the next
    /// trial gets new workers.
    pub(crate) fn measure(
        &mut self,
        (point, plan): (Point, PointPlan),
    ) -> Result<Measured, Ending> {
        let Self(executor) = self;
        let (point, trials) = (executor.add_point(point), executor.record().trials.len());
        let request = TrialRequest { point, ends_with_victims: true, ..TrialRequest::default() };
        let result = executor.start(&plan, &request).and_then(|trial| executor.finish(trial));
        if let Err(Ending::Failed(error)) = &result {
            executor.recover();
            if executor.record().trials.len() == trials {
                executor.skip_point(point, format!("{error:#}"))?;
            }
        }
        result?;
        Ok(analysis::summarise_point(executor.record(), executor.folder(), point)?.pooled)
    }
}
