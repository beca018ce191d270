//! Plots of each expectation that has a claim: its value at every point, against its limits.

use analysis::metrics::{Metric, Unit, unit_of};
use analysis::{Reading, Summary, Verdict};
use itertools::Itertools;
use model::expect::{Expectation, Relation};
use model::run::Run;

use crate::chart::{Axis, Caveat, Chart, Marks, Quantity, Series};
use crate::format::plain;

const MOST_ROWS: usize = 24;

/// A label short enough for an axis. The caption has the metric in full.
fn label(expected: &Expectation) -> (String, Quantity) {
    let words = Metric::named(&expected.path).map(Metric::words);
    let name = match &expected.relation {
        Some(Relation::Order(_)) => "time between".into(),
        Some(Relation::Overlap(_)) => "overlap".into(),
        None => expected.task.iter().chain(&words).join(" "),
    };
    let quantity = match unit_of(expected) {
        Unit::Ratio if expected.baselines.is_empty() => Quantity::Plain("× alone"),
        Unit::Ratio => Quantity::Plain("× baseline"),
        // As the file gives a rate's limits: with no unit.
        Unit::JobsPerS | Unit::BytesPerS => Quantity::Plain(""),
        unit => unit.into(),
    };
    (name, quantity)
}

fn chart(
    id: String,
    verdict: &Verdict,
    expected: &Expectation,
    summary: &Summary,
) -> Option<Chart> {
    let all = || verdict.readings.iter().chain(&verdict.controls);
    let points = all().map(|reading| reading.point).unique().sorted().rev().collect_vec();
    let title = verdict.claim.as_ref().filter(|_| points.len() <= MOST_ROWS)?;
    let dot = |reading: &Reading| {
        Some((
            reading.value.filter(|value| value.is_finite())?,
            points.iter().position(|&point| point == reading.point)? as f64,
        ))
    };
    let dots = |readings: &[Reading]| Marks::Dots(readings.iter().filter_map(dot).collect());
    let series = vec![
        Series::new("under test", 0, dots(&verdict.readings)),
        Series::new("control", 1, dots(&verdict.controls)),
    ];
    let rules = match (verdict.min, verdict.max) {
        (Some(min), Some(max)) => vec![(min, "limits".into()), (max, String::new())],
        (min, max) => {
            vec![(min.or(max)?, if min.is_some() { "at least" } else { "at most" }.into())]
        }
    };
    let (name, quantity) = label(expected);
    let values =
        all().filter_map(|reading| Some(dot(reading)?.0)).chain(rules.iter().map(|rule| rule.0));
    let names =
        points.iter().map(|&point| summary.points[point].params.0.values().map(plain).join(", "));
    let chart = Chart::new(
        id,
        title,
        Axis::log_or_linear(name, quantity, values),
        Axis::names("", names.collect()),
        series,
    )?;
    let caveats = all().filter_map(|reading| {
        Some((dot(reading)?, Caveat { lower_bound: reading.lower_bound, ..Caveat::default() }))
    });
    let outcome = if verdict.passed { "passed" } else { "FAILED" };
    let caption = format!("The check of {} {outcome}.", verdict.metric);
    Some(Chart { rules, aspect: 0.18, ..chart }.with_caption(caption).with_caveats(caveats))
}

pub(crate) fn all(run: &Run, summary: &Summary) -> Vec<Chart> {
    let verdicts = summary.expectations.iter().zip(&run.experiment.expectations).enumerate();
    verdicts
        .filter_map(|(number, (verdict, expected))| {
            chart(format!("claim-{number}"), verdict, expected, summary)
        })
        .collect()
}
