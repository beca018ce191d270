//! Comparing two runs.
//!
//! Jobs that are close in time are alike, so the interval does not count jobs. Each trial is cut into
//! sections, and a figure is as uncertain as its sections, or its repeats, differ.

use std::collections::HashMap;

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use model::run::{Run, Trial};
use records::RunFolder;
use serde_json::{Value, json};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::metrics::{METRICS, Metric, SWITCH, statistic};
use super::{Change, Comparison, Evidence, Figure, MISSING, Scale, differences};
use crate::task::Tally;
use crate::trace::TaskRecords;
use crate::{Measured, Statistic, Summary, TaskSummary, point};

const SECTIONS: usize = 10;
const FEWEST_SECTIONS: usize = 5;
/// In standard errors. A tail that a few stray jobs made is within it.
const NOISE: f64 = 4.0;

struct Estimate {
    metric: &'static Metric,
    figure: Figure,
    /// The square of its standard error, and that's degrees of freedom.
    variance: Option<(f64, f64)>,
}

impl Estimate {
    fn new(
        metric: &'static Metric,
        figure: Figure,
        sections: impl Iterator<Item = Option<Figure>>,
        repeats: impl Iterator<Item = Option<Figure>>,
    ) -> Self {
        // About the figure itself, which also counts against it if the parts are biased.
        let of_mean = |parts: &[Figure]| {
            let (squares, count) =
                (parts.iter().map(|part| (part.value - figure.value).powi(2)), parts.len() as f64);
            if count < 2.0 { 0.0 } else { squares.sum::<f64>() / count / (count - 1.0) }
        };
        let (sections, repeats) =
            (sections.flatten().collect_vec(), repeats.flatten().collect_vec());
        let within = (of_mean(&sections), sections.len().min(SECTIONS) as f64 - 1.0);
        let between = (of_mean(&repeats), repeats.len() as f64 - 1.0);
        let variance = (sections.len() >= FEWEST_SECTIONS).then_some(if between.0 > within.0 {
            between
        } else {
            within
        });
        Self { metric, figure, variance }
    }
}

/// A point, what it is of there (a task, a task alone or, if empty, the point itself), and a metric.
type Key = (String, String, &'static str);

fn subject(task: &str, solo: bool) -> String {
    format!("{task}.{}", if solo { "alone." } else { "" })
}

/// What B lacks, if anything, of each point and task that it measured.
fn lacks(summary: &Summary) -> HashMap<(String, String), Option<&'static str>> {
    let mut all = HashMap::new();
    for point in summary.points.iter().filter(|point| !point.pooled.tasks.is_empty()) {
        let (place, cut) =
            (point.params.to_string(), (!point.complete).then_some("B was cut short"));
        for (name, task) in &point.pooled.tasks {
            for (solo, own) in
                [(false, task)].into_iter().chain(task.alone.as_deref().map(|own| (true, own)))
            {
                let idle = METRICS.iter().all(|metric| (metric.of)(own).is_none());
                let lack = (!own.whole).then_some("B's records are missing").or(cut);
                all.insert((place.clone(), subject(name, solo)), lack.or(idle.then_some(MISSING)));
            }
        }
        all.insert((place, String::new()), cut);
    }
    all
}

fn estimates(run: &Run, folder: &RunFolder, summary: &Summary) -> Result<IndexMap<Key, Estimate>> {
    let (mut all, trials) = (
        IndexMap::new(),
        run.trials.iter().enumerate().into_group_map_by(|(_, trial)| trial.point),
    );
    for (number, point) in summary.points.iter().enumerate() {
        let (place, trials) =
            (point.params.to_string(), trials.get(&number).map_or(&[][..], Vec::as_slice));
        for ((name, task), solo) in point.pooled.tasks.iter().cartesian_product([false, true]) {
            let side = |task: &TaskSummary| {
                if solo { task.alone.as_deref().cloned() } else { Some(task.clone()) }
            };
            let Some(whole) = side(task) else { continue };
            let mut sections = Vec::new();
            for &(number, trial) in trials.iter().filter(|(_, trial)| trial.solo == solo) {
                let own = trial
                    .tasks
                    .iter()
                    .position(|own| if solo { own.group == task.group } else { own.name == *name });
                if let Some(records) =
                    own.map(|index| TaskRecords::new(folder, number, trial, index)).transpose()?
                {
                    let tallies = Tally::read_sections(&records, SECTIONS)?;
                    sections.extend(tallies.iter().map(|tally| tally.summary(records.task, None)));
                }
            }
            let repeats = point
                .repeats
                .iter()
                .filter_map(|repeat| side(repeat.tasks.get(name)?))
                .collect_vec();
            for metric in METRICS {
                let Some(figure) = (metric.of)(&whole) else { continue };
                let figure = Figure {
                    doubt: figure.doubt.or((!whole.whole).then_some("records are missing")),
                    ..figure
                };
                let estimate = Estimate::new(
                    metric,
                    figure,
                    sections.iter().map(metric.of),
                    repeats.iter().map(metric.of),
                );
                all.insert((place.clone(), subject(name, solo), metric.name), estimate);
            }
        }
        let switch = |measured: &Measured| statistic(measured.switch_ns.as_ref(), Statistic::P50);
        if let Some(figure) = switch(&point.pooled) {
            let of_trial = |&(number, trial): &(usize, &Trial)| {
                point::switches(folder, number, trial, SECTIONS)
            };
            let sections: Vec<_> = trials.iter().map(of_trial).flatten_ok().try_collect()?;
            let sections =
                sections.iter().map(|samples| statistic(samples.if_any().as_ref(), Statistic::P50));
            all.insert(
                (place, String::new(), SWITCH.name),
                Estimate::new(&SWITCH, figure, sections, point.repeats.iter().map(switch)),
            );
        }
    }
    Ok(all)
}

/// Half of Welch's interval for a difference, which misses with the chance `risk`.
fn reach((a, a_freedom): (f64, f64), (b, b_freedom): (f64, f64), risk: f64) -> f64 {
    let freedom = (a + b).powi(2) / (a * a / a_freedom + b * b / b_freedom);
    // With no variance at all there are no degrees of freedom, and no reach.
    StudentsT::new(0.0, 1.0, freedom)
        .map_or(0.0, |t| t.inverse_cdf(1.0 - risk / 2.0) * (a + b).sqrt())
}

fn settings(run: &Run) -> Value {
    let file = settings::Node::parse(&run.experiment.source)
        .map_or(json!({}), |file| file.value.to_json());
    let mut all = json!({ "status": run.status, "jostle": run.provenance.jostle, "machine": run.provenance.machine, "gpu": run.devices });
    let overrides = run.experiment.overrides.iter().filter_map(|option| option.split_once('='));
    let read = |text: &str| {
        let node = settings::Node::from_option(text.trim(), &settings::Origin::File(0));
        node.map_or(text.into(), |node| node.value.to_json())
    };
    // An option comes after the file, and so replaces its value under the same dotted key.
    let overrides = overrides.map(|(key, value)| (key.trim().to_owned(), read(value)));
    let fields = all.as_object_mut().expect("it was just made");
    for (key, value) in file
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.clone(), value.clone()))
        .chain(overrides)
    {
        fields.insert(key, value);
    }
    all
}

pub fn runs(sides: [(&Run, &RunFolder); 2], tolerance: f64) -> Result<Comparison> {
    let read = |(run, folder)| {
        let summary = crate::summarise(run, folder)?;
        anyhow::Ok((estimates(run, folder, &summary)?, lacks(&summary)))
    };
    let ((a, _), (b, lacks)) = (read(sides[0])?, read(sides[1])?);
    let keys = a.keys().chain(b.keys()).unique().collect_vec();
    // So that all the intervals hold together 19 times in 20.
    let risk = 0.05 / keys.len() as f64;
    let change = |key @ (place, subject, name): &Key| {
        let pair = [a.get(key), b.get(key)];
        let &Metric { unit, more_is_better, allowance, is_erratic, .. } =
            pair[0].or(pair[1]).expect("it is a key of one").metric;
        let interval = || {
            let (a, b) = (pair[0]?, pair[1]?);
            let (middle, reach) = (
                b.figure.value - a.figure.value,
                reach(a.variance?, b.variance?, risk) + allowance.0 as f64,
            );
            Some((middle - reach, middle + reach))
        };
        let variance: f64 = pair.iter().filter_map(|&side| Some(side?.variance?.0)).sum();
        let noise = (!is_erratic || interval().is_some())
            .then(|| NOISE * variance.sqrt() + allowance.0 as f64);
        let lack = lacks.get(&(place.clone(), subject.clone())).map_or(Some(MISSING), |&lack| lack);
        Change::new(
            place,
            &format!("{subject}{name}"),
            Scale { unit, more_is_better, tolerance },
            pair.map(|side| side.map(|side| side.figure)),
            Evidence { interval: interval(), noise, lack },
        )
    };
    Ok(Comparison {
        differences: differences::between(sides.map(|(run, _)| settings(run))),
        changes: keys.into_iter().map(change).collect(),
    })
}

#[cfg(test)]
mod tests {
    /// The quantiles are SciPy's `t.ppf`.
    #[test]
    fn the_reach_is_welchs() {
        for (a, b, risk, quantile) in
            [(0.5, 0.5, 0.05, 2.100_922), (1.0, 0.0, 0.05, 2.262_157), (1.0, 0.0, 0.001, 4.780_913)]
        {
            assert!((super::reach((a, 9.0), (b, 9.0), risk) - quantile).abs() < 1e-5);
        }
        assert_eq!(super::reach((0.0, 9.0), (0.0, 9.0), 0.05), 0.0);
    }
}
