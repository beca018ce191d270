//! A fingerprint as text, and two of them side by side.

use analysis::Bound;
use analysis::fingerprint::{Comparison, Pair};
use analysis::metrics::{Unit, unit_of};
use itertools::Itertools;
use model::fingerprint::{Fingerprint, Rule, Standing};

use crate::format::{ABSENT, Table, bound_mark, number, printable, quantity, table};
use crate::{comparison, findings};

fn verdict(standing: Standing) -> &'static str {
    match standing {
        Standing::Holds => "holds",
        Standing::DoesNotHold => "does not hold",
        Standing::NotTestable => "not testable here",
    }
}

fn cell(value: Option<f64>, Rule { expected, .. }: &Rule) -> String {
    value.map_or(ABSENT.into(), |value| match unit_of(expected) {
        Unit::Ratio => format!("{}x", number(value)),
        Unit::Ns => quantity(value, Unit::Ns),
        _ => quantity(value, Unit::Count),
    })
}

fn measured(rule: &Rule) -> String {
    format!(
        "{}{}",
        bound_mark(Bound::new(rule.upper_bound, rule.lower_bound)),
        cell(rule.value, rule)
    )
}

pub(crate) fn rules(fingerprint: &Fingerprint) -> Table {
    let row = |rule: &Rule| {
        let limits = match (rule.expected.min, rule.expected.max) {
            (min, None) => format!(">= {}", cell(min, rule)),
            (None, max) => format!("<= {}", cell(max, rule)),
            (min, max) => [min, max].into_iter().dedup().map(|end| cell(end, rule)).join(" to "),
        };
        vec![
            printable(&rule.experiment),
            printable(rule.claim()),
            verdict(rule.standing).into(),
            measured(rule),
            limits,
            cell(rule.control, rule),
        ]
    };
    let header = ["experiment", "rule", "verdict", "measured", "needs", "control"];
    Table {
        header: header.map(String::from).into(),
        text_columns: 3,
        rows: fingerprint.rules.iter().map(row).collect(),
    }
}

pub(crate) fn headline(Fingerprint { gpu, rules, .. }: &Fingerprint) -> String {
    let [hold, fail, untested] = [Standing::Holds, Standing::DoesNotHold, Standing::NotTestable]
        .map(|standing| rules.iter().filter(|rule| rule.standing == standing).count());
    let on = gpu.as_ref().map(|gpu| format!(" on {}", gpu.name)).unwrap_or_default();
    format!(
        "Of {} rules{on}: {hold} held, {fail} did not, and {untested} could not be tested.",
        rules.len()
    )
}

/// Why any rule is not testable, and any warnings.
pub(crate) fn caveats(fingerprint: &Fingerprint) -> Vec<String> {
    let reasons = fingerprint.rules.iter().filter_map(|rule| {
        Some(format!("Not testable in {}: {}.", rule.experiment, rule.reason.as_ref()?))
    });
    let warnings = fingerprint.warnings.iter().map(|warning| format!("Warning: {warning}."));
    let status =
        findings::status_note(fingerprint.header.status, fingerprint.header.error.as_deref());
    reasons.unique().chain(warnings).chain(status).collect()
}

pub fn render(fingerprint: &Fingerprint) -> String {
    let gpu = fingerprint
        .gpu
        .iter()
        .map(|gpu| format!("Measured on {}\n\n", findings::describe_gpu(gpu)));
    let notes = caveats(fingerprint).into_iter().chain([headline(fingerprint)]);
    gpu.chain([format!("{}\n", rules(fingerprint))])
        .chain(notes.map(|line| printable(&line) + "\n"))
        .collect()
}

pub fn render_comparison(Comparison { differences, rules }: &Comparison) -> String {
    let row = |Pair { claim, a, b, changed }: &Pair| {
        let verdicts = [a, b].map(|rule| rule.map_or(ABSENT, |rule| verdict(rule.standing)).into());
        let values = [a, b].map(|rule| rule.map_or(ABSENT.into(), measured));
        [[printable(claim), if *changed { "CHANGED" } else { "" }.into()], verdicts, values]
            .concat()
    };
    let header = ["rule", "", "A", "B", "A measured", "B measured"];
    format!(
        "{}\n{}\nB against A: {} of {} verdicts changed.\n",
        comparison::differences(differences),
        table(&header, 4, rules.iter().map(row).collect()),
        rules.iter().filter(|pair| pair.changed).count(),
        rules.len()
    )
}
