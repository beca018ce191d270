//! Comparing two results of the harness.

use itertools::Itertools;
use model::bench::{Bench, Measurement, Row};
use serde_json::json;

use super::change::{Change, Comparison, MISSING};
use super::differences;
use super::places::{self, Place};
use crate::Estimate;
use crate::metrics::{Direction, Unit};
use crate::noise::Contrast;

/// Each configuration, and each search by its best geometry. Devices are matched by their order.
fn places(bench: &Bench) -> Vec<Place<'_, &Row>> {
    let rows = bench.rows.iter().filter(|row| row.candidate.is_none_or(|own| own.rank == Some(1)));
    let places = rows.unique_by(|row| row.configuration).map(|row| {
        let device = bench.devices.iter().position(|gpu| gpu.facts.id == row.device);
        let suffixes = [
            row.candidate.map(|_| "its best geometry".into()),
            device.filter(|&place| place > 0).map(|place| format!("GPU {place}")),
        ];
        Place {
            prefix: Some(row.benchmark.clone()),
            params: &row.params,
            suffixes: suffixes.into_iter().flatten().collect(),
            measured: row,
        }
    });
    places.collect()
}

fn change(place: &str, metric: &str, sides: [Option<&Measurement>; 2], tolerance: f64) -> Change {
    // From each median's own interval, taking both at their worst.
    let interval = || {
        let [a, b] = [sides[0]?.time_ns, sides[1]?.time_ns];
        Some(((b.p50_low? - a.p50_high?).0 as f64, (b.p50_high? - a.p50_low?).0 as f64))
    };
    let contrast = |a, b| Contrast {
        a,
        b,
        direction: Direction::LowerIsBetter,
        interval: interval(),
        margin: Some(interval().map_or(0.0, |(low, high)| (high - low) / 2.0)),
    };
    // A throttled median says little, as one of too few samples does.
    let median = |own: &Measurement| Estimate {
        too_few: own.throttled,
        ..Estimate::exact(own.time_ns.p50.0 as f64)
    };
    let medians = sides.map(|side| side.map(median));
    let change = Change::new((place, metric, Unit::Ns), medians, contrast, tolerance);
    let is_throttled = sides.iter().flatten().any(|own| own.throttled);
    Change { doubt: is_throttled.then_some("throttled").or(change.doubt), ..change }
        .lacking(sides[1].is_none().then_some(MISSING))
}

pub fn benches(sides: [&Bench; 2], tolerance: f64) -> Comparison {
    let mut changes = Vec::new();
    for (place, rows) in places::pair(sides.map(places)) {
        for (metric, beside) in [("median", false), ("median beside", true)] {
            let measured = rows.map(|row| if beside { &row?.beside } else { &row?.alone }.as_ref());
            if measured.iter().any(Option::is_some) {
                changes.push(change(&place, metric, measured, tolerance));
            }
        }
    }
    let settings = |bench: &Bench| {
        let is_output = |word: &str| {
            ["--out", "--csv", "--json", "--md", "--markdown", "--samples-csv"].contains(&word)
        };
        let words = bench.arguments.iter().enumerate().filter(|&(place, word)| {
            !is_output(word.split('=').next().unwrap_or_default())
                && (place == 0 || !is_output(&bench.arguments[place - 1]))
        });
        let arguments = words.map(|(_, word)| word).join(" ");
        json!({ "beside": bench.beside, "arguments": arguments })
    };
    let mut differences = differences::of_machines(sides.map(|side| (&side.header, &side.devices)));
    differences.extend(differences::between(sides.map(settings)));
    Comparison { differences, changes }
}
