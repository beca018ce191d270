//! Which of an experiment's claims hold, and how two fingerprints differ.

use itertools::Itertools;
use model::expect::Expectation;
use model::fingerprint::{Fingerprint, Rule, Standing};
use model::run::Run;
use serde::Serialize;

use crate::compare::{Difference, differences};
use crate::{Summary, Verdict};

/// One rule for each of the run's expectations.
pub fn rules(run: &Run, summary: &Summary) -> Vec<Rule> {
    let rule = |(verdict, expected): (&Verdict, &Expectation)| {
        let needed =
            expected.points.iter().chain(expected.baselines.values()).chain(&expected.controls);
        let skipped = needed.filter_map(|&point| summary.points[point].skipped.clone()).next();
        let caveat = match verdict {
            Verdict { value: None, .. } => Some("its figure was not measured"),
            Verdict { holds: true, passed: false, .. } => Some("its control did not fail"),
            Verdict { estimate: Some(estimate), .. }
                if estimate.is_within(expected.min, expected.max).is_none() =>
            {
                Some("its figure is only a bound")
            }
            Verdict { holds: true, .. }
                if expected.points.iter().any(|&point| summary.points[point].skipped.is_some()) =>
            {
                Some("a point was skipped")
            }
            _ => None,
        };
        Rule {
            experiment: run.experiment.name.clone(),
            standing: match (caveat, verdict.holds) {
                (Some(_), _) => Standing::NotTestable,
                (None, true) => Standing::Holds,
                (None, false) => Standing::DoesNotHold,
            },
            reason: caveat
                .map(|caveat| skipped.or(run.header.error.clone()).unwrap_or(caveat.into())),
            value: verdict.value,
            lower_bound: verdict.lower_bound,
            upper_bound: verdict.upper_bound,
            control: verdict.controls.first().and_then(|control| control.value),
            expected: expected.clone(),
        }
    };
    summary.expectations.iter().zip(&run.experiment.expectations).map(rule).collect()
}

#[derive(Serialize)]
pub struct Comparison<'a> {
    /// How the machines differ.
    pub differences: Vec<Difference>,
    pub rules: Vec<Pair<'a>>,
}

/// One claim, as each side has it.
#[derive(Serialize)]
pub struct Pair<'a> {
    pub claim: &'a str,
    pub a: Option<&'a Rule>,
    pub b: Option<&'a Rule>,
    /// A has it, and B has another verdict or none.
    pub changed: bool,
}

pub fn compare(sides: [&Fingerprint; 2]) -> Comparison<'_> {
    let pair = |claim| {
        let [a, b] = sides.map(|side| side.rules.iter().find(|rule| rule.claim() == claim));
        let changed = a.is_some_and(|a| b.is_none_or(|b| a.standing != b.standing));
        Pair { claim, a, b, changed }
    };
    let claims = sides.iter().flat_map(|side| &side.rules).map(Rule::claim).unique();
    Comparison {
        differences: differences::of_machines(sides.map(|side| (&side.header, &side.gpu))),
        rules: claims.map(pair).collect(),
    }
}
