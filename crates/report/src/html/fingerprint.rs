//! The page of a fingerprint.

use itertools::Itertools;
use maud::html;
use model::fingerprint::{Fingerprint, Rule, Standing};

use super::{command, document, list, machine, table};
use crate::fingerprint::{caveats, headline, rules};

pub fn page(fingerprint: &Fingerprint) -> String {
    let failed = fingerprint.rules.iter().filter(|rule| rule.standing == Standing::DoesNotHold);
    let failed = failed.map(Rule::claim).map(|claim| format!("Does not hold: {claim}."));
    let experiments = fingerprint.rules.iter().map(|rule| &rule.experiment).unique().collect_vec();
    let body = html! {
        (list("failed", &failed.collect_vec()))
        (list("warnings", &caveats(fingerprint)))
        (table(&rules(fingerprint)))
        section {
            h2 { "Each experiment's own report" }
            p { @for name in &experiments { a href={ "./" (name) "/report.html" } { (name) } " " } }
        }
        section {
            h2 { "To repeat it" }
            (machine(&fingerprint.header.provenance, fingerprint.gpu.iter()))
            (command(["jostle", "fingerprint"].into_iter().chain(experiments.iter().map(|name| name.as_str()))))
        }
    };
    document("Fingerprint", &headline(fingerprint), &body)
}
