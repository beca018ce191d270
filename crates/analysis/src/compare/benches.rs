//! Comparing two results of the harness.

use indexmap::IndexMap;
use itertools::Itertools;
use model::bench::{Bench, Measurement, Row};
use model::run::Provenance;
use serde_json::json;

use super::{Change, Comparison, Evidence, Figure, MISSING, Scale, Unit, differences};

/// Each configuration, and each search by its best geometry. Devices go by their order.
fn places(bench: &Bench) -> IndexMap<String, &Row> {
    let mut places = IndexMap::new();
    let rows = bench.rows.iter().filter(|row| row.candidate.is_none_or(|own| own.rank == Some(1)));
    for row in rows.unique_by(|row| row.configuration) {
        let device = bench
            .devices
            .iter()
            .position(|gpu| gpu.facts.id == row.device)
            .filter(|&place| place > 0);
        let parts = [
            Some(row.benchmark.clone()),
            (!row.params.0.is_empty()).then(|| row.params.to_string()),
            row.candidate.map(|_| "its best geometry".into()),
            device.map(|place| format!("GPU {place}")),
        ];
        let name = parts.into_iter().flatten().join(", ");
        let names =
            [name.clone()].into_iter().chain((2..).map(|again| format!("{name} ({again})")));
        places.insert(
            { names }.find(|name| !places.contains_key(name)).expect("they never run out"),
            row,
        );
    }
    places
}

pub fn benches(sides: [&Bench; 2], tolerance: f64) -> Comparison {
    let [a, b] = sides.map(places);
    let scale = Scale { unit: Unit::Ns, more_is_better: false, tolerance };
    let mut changes = Vec::new();
    for place in a.keys().chain(b.keys()).unique() {
        for (metric, beside) in [("median", false), ("median beside", true)] {
            let measured = [&a, &b].map(|side| {
                side.get(place)
                    .and_then(|row| if beside { &row.beside } else { &row.alone }.as_ref())
            });
            let figure = |own: &Measurement| Figure {
                value: own.time_ns.p50.0 as f64,
                flatters: false,
                doubt: own.throttled.then_some("throttled"),
            };
            // From each median's own interval, taking both at their worst.
            let interval = || {
                let [a, b] = [measured[0]?.time_ns, measured[1]?.time_ns];
                Some(((b.p50_low? - a.p50_high?).0 as f64, (b.p50_high? - a.p50_low?).0 as f64))
            };
            if measured.iter().any(Option::is_some) {
                changes.push(Change::new(
                    place,
                    metric,
                    scale,
                    measured.map(|own| own.map(figure)),
                    Evidence {
                        interval: interval(),
                        noise: Some(interval().map_or(0.0, |(low, high)| (high - low) / 2.0)),
                        lack: measured[1].is_none().then_some(MISSING),
                    },
                ));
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
        let Bench {
            status, provenance: Provenance { jostle, machine, .. }, devices, beside, ..
        } = bench;
        let arguments = words.map(|(_, word)| word).join(" ");
        json!({ "status": status, "jostle": jostle, "machine": machine, "gpu": devices, "beside": beside, "arguments": arguments })
    };
    Comparison { differences: differences::between(sides.map(settings)), changes }
}
