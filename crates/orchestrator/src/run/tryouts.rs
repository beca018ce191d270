//! Trials that a caller makes up one by one, on workers that stay alive between them.

use model::run::{Params, Point, Run};

use super::cast::Cast;
use super::{Ending, Runner};
use crate::plan::{PointPlan, TrialPlan};

/// A run that gains a point with each trial.
pub struct Tryouts<'a>(Runner<'a>);

impl<'a> Tryouts<'a> {
    pub fn new(mut runner: Runner<'a>) -> Self {
        runner.run.experiment.points.clear();
        runner.run.experiment.expectations.clear();
        Self(runner)
    }

    /// Runs `point` once, until its victims are done or its `duration` is up, and returns its number.
    /// After a failure, the next trial gets new workers.
    pub fn run(&mut self, params: Params, point: &PointPlan) -> Result<usize, Ending> {
        let Self(runner) = self;
        let (index, number) = (runner.run.experiment.points.len(), runner.run.trials.len());
        runner.run.experiment.points.push(Point { params, trials: Some(1), ..Point::default() });
        let mut cast =
            Cast::new(TrialPlan { point: index, repeat: 0, solo: None }, point, &runner.run);
        cast.ends_with_victims = true;
        let result = runner.release_cast(cast).and_then(|trial| runner.see_out(trial));
        if let Err(Ending::Failed(error)) = &result {
            runner.pool.dismiss_all(true);
            runner.clear();
            if runner.run.trials.len() == number {
                runner.run.experiment.points[index].skipped = Some(format!("{error:#}"));
                runner.folder.discard_trial(number)?;
            }
        }
        result.map(|()| index)
    }

    pub fn record(&self) -> &Run {
        &self.0.run
    }

    /// Saves the run, and returns once its workers have gone.
    pub fn end(mut self, result: Result<(), Ending>) -> Result<(), Ending> {
        self.0.conclude(result)
    }
}
