//! How each expectation fared, in sentences.

use analysis::metrics::{Unit, unit_of};
use analysis::{Bound, Summary, Verdict};
use itertools::Itertools;
use model::expect::Expectation;
use model::run::Run;

use crate::format::{digits_to_differ, quantity_with};

/// Whether each expectation passed, and the words for it.
pub(crate) fn all(run: &Run, summary: &Summary) -> impl Iterator<Item = (bool, String)> {
    let verdicts = summary.expectations.iter().zip(&run.experiment.expectations);
    verdicts.map(|(verdict, expected)| (verdict.passed, sentence(verdict, expected, summary)))
}

/// The expectations that do not hold at a point, by what they measure.
pub(crate) fn failed_at(summary: &Summary, point: usize) -> Vec<&str> {
    let failed = summary
        .expectations
        .iter()
        .filter(|verdict| verdict.failed_points.binary_search(&point).is_ok());
    failed.map(|verdict| verdict.metric.as_str()).unique().collect()
}

fn show(value: f64, expected: &Expectation, extra_digits: usize) -> String {
    match unit_of(expected) {
        Unit::Ratio if value.is_infinite() => "above a baseline of 0".into(),
        Unit::Ratio if !expected.baselines.is_empty() => {
            format!("{} times its baseline", quantity_with(value, Unit::Ratio, extra_digits))
        }
        Unit::Ns => quantity_with(value, Unit::Ns, extra_digits),
        // As the file gives its limits: with no unit, and a share as a fraction.
        _ => quantity_with(value, Unit::Count, extra_digits),
    }
}

/// What the worst reading was.
fn reading(verdict: &Verdict, summary: &Summary, show: impl Fn(f64) -> String) -> String {
    let Some(estimate) = verdict.estimate else {
        let is_complete = verdict.point.is_some_and(|point| summary.points[point].complete);
        return if is_complete { "has no value" } else { "was not measured in full" }.into();
    };
    let value = show(estimate.value);
    match estimate.bound {
        Bound::Lower => format!("is {value} or more, being only a lower bound"),
        Bound::Upper => format!("is {value} or less, being only an upper bound"),
        Bound::Unknown => format!("cannot be told from its incomplete records, which give {value}"),
        Bound::Exact => format!("is {value}"),
    }
}

fn sentence(verdict: &Verdict, expected: &Expectation, summary: &Summary) -> String {
    let limits = [("at least", verdict.min), ("at most", verdict.max)];
    let digits = verdict.value.and_then(|value| {
        let others = limits.iter().filter_map(|&(_, limit)| limit);
        others
            .map(|limit| {
                digits_to_differ(value, limit, |value, extra| show(value, expected, extra))
            })
            .max()
    });
    let show = |value| show(value, expected, digits.unwrap_or(0));
    let wanted = limits
        .iter()
        .filter_map(|(words, limit)| Some(format!("{words} {}", show((*limit)?))))
        .join(" and ");
    let subject = verdict.task.as_ref().map(|task| format!("{task}.{}", expected.path));
    let params = verdict.point.map(|point| &summary.points[point].params);
    let location =
        params.filter(|params| !params.0.is_empty()).map(|params| format!(" where {params}"));
    let claim = verdict.claim.as_ref().map(|claim| format!("{}: ", claim.trim_end_matches('.')));
    let main = format!(
        "{}: {}{} {}{}; expected {wanted}.",
        if verdict.passed { "Passed" } else { "FAILED" },
        claim.unwrap_or_default(),
        subject.as_ref().unwrap_or(&verdict.metric),
        reading(verdict, summary, show),
        location.unwrap_or_default(),
    );

    let (points, failed) = (expected.points.len(), verdict.failed_points.len());
    let failed =
        (points > 1 && failed > 0).then(|| format!("It fails at {failed} of its {points} points."));
    let control = verdict.control_failed.map(|failed| {
        match verdict.controls.first().and_then(|control| control.value).filter(|_| failed) {
            Some(value) => format!("Its control fails, with {}.", show(value)),
            None => "Its control did not fail, so the check shows nothing.".into(),
        }
    });
    let skipped = expected.points.iter().filter(|&&point| summary.points[point].skipped.is_some());
    let skipped = Some(skipped.count())
        .filter(|&count| count > 0)
        .map(|count| format!("Of its {points} points, {count} could not be measured."));
    let too_few =
        verdict.estimate.filter(|estimate| estimate.too_few && estimate.bound == Bound::Exact);
    let too_few = too_few.map(|_| "There are too few samples to trust that percentile.".into());
    [Some(main), too_few, failed, control, skipped].into_iter().flatten().join(" ")
}
