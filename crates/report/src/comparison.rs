//! A comparison as text.

use analysis::compare::{Change, Comparison, Difference};
use analysis::metrics::Unit;
use analysis::{Bound, Judgement};
use itertools::Itertools;

use crate::format::{ABSENT, bound_mark, plain, printable, quantity_with, table};

fn cell(value: Option<f64>, bound: Bound, unit: Unit) -> String {
    value.map_or(ABSENT.into(), |value| {
        format!("{}{}", bound_mark(bound), quantity_with(value, unit, 1))
    })
}

fn row(change @ &Change { unit, a, b, low, high, bounds, .. }: &Change) -> Vec<String> {
    let relative = |by: Option<f64>| match (by?, a?) {
        (by, _) if unit == Unit::Share => Some(format!("{:+.1} points", 100.0 * by)),
        (by, a) => (a != 0.0).then(|| format!("{:+.1}%", 100.0 * by / a.abs())),
    };
    let verdict = format!("{:?}", change.verdict).to_lowercase();
    vec![
        printable(&change.metric),
        change.doubt.map_or(verdict.clone(), |caveat| format!("{verdict}: {caveat}")),
        cell(a, bounds[0], unit),
        cell(b, bounds[1], unit),
        relative(b.zip(a).map(|(b, a)| b - a)).unwrap_or(ABSENT.into()),
        relative(low).zip(relative(high)).map_or(ABSENT.into(), |(low, high)| {
            format!("{} to {high}", low.trim_end_matches(" points"))
        }),
    ]
}

pub(crate) fn differences(differences: &[Difference]) -> String {
    let side =
        |value: &Option<_>| value.as_ref().map_or(ABSENT.into(), |value| printable(&plain(value)));
    let rows = differences
        .iter()
        .map(|Difference { key, a, b }| vec![printable(key), side(a), side(b)])
        .collect_vec();
    match rows.is_empty() {
        true => "The machine and the settings are the same.\n".into(),
        false => format!("The machine or the settings differ\n{}", table(&["", "A", "B"], 3, rows)),
    }
}

pub fn render(Comparison { differences: settings, changes }: &Comparison) -> String {
    let mut sections = vec![differences(settings)];
    for (place, at_place) in &changes.iter().chunk_by(|change| &change.place) {
        let title = if place.is_empty() { String::new() } else { printable(place) + "\n" };
        sections.push(
            title
                + &table(
                    &["metric", "verdict", "A", "B", "change", "95% interval"],
                    2,
                    at_place.map(row).collect(),
                ),
        );
    }
    let count = |verdict| changes.iter().filter(|change| change.verdict == verdict).count();
    let [worse, better, same, unclear] =
        [Judgement::Worse, Judgement::Better, Judgement::Same, Judgement::Unclear].map(count);
    let lacks = changes.iter().filter(|change| change.lacking).filter_map(|change| change.doubt);
    let lacks: String = lacks.unique().map(|lack| format!("; {lack}")).collect();
    sections.push(format!(
        "B against A: {worse} worse, {better} better, {same} the same, {unclear} unclear{lacks}.\n"
    ));
    sections.join("\n")
}
