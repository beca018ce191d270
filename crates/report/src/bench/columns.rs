//! The columns that people are shown. One that no row fills is left out.

use itertools::Itertools;
use model::Nanos;
use model::bench::{Measurement, Row, Standing};

use crate::format::{ABSENT, TOO_FEW, Table, bandwidth, dimensions, number, percent, plain};

type Column = (&'static str, fn(&Row, &Measurement) -> Option<String>);

fn time(time: Nanos) -> String {
    format!("{time:#}")
}

fn times(ratio: f64) -> String {
    format!("{}x", number(ratio))
}

fn rate(per_s: f64) -> String {
    let (scale, prefix) = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|&(scale, _)| per_s >= scale)
        .unwrap_or((1.0, ""));
    format!("{} {prefix}/s", number(per_s / scale))
}

fn notes(row: &Row, measured: &Measurement) -> Option<String> {
    let dropped =
        row.candidate.is_some_and(|candidate| candidate.standing == Some(Standing::Dropped));
    let notes_of = |measured: &Measurement| {
        let throttled = match (measured.throttled, measured.throttled_samples) {
            (true, _) => Some("all throttled".into()),
            (_, 0) => None,
            (_, count) => Some(format!("{count} throttled left out")),
        };
        let notes = [
            (measured.batched_throttled == Some(true) && !measured.throttled, "batches throttled"),
            (!measured.warmed_up, "not warmed up"),
            (measured.warmed_up && !measured.converged && !dropped, "cut short"),
        ];
        let notes = notes.into_iter().filter(|&(holds, _)| holds).map(|(_, note)| note.to_owned());
        throttled
            .into_iter()
            .chain(notes)
            .chain(measured.throttle_reasons.iter().flatten().cloned())
            .collect_vec()
    };
    let alone = row
        .alone
        .iter()
        .filter(|_| row.beside.is_some())
        .flat_map(notes_of)
        .map(|note| format!("alone: {note}"));
    Some(notes_of(measured).into_iter().chain(alone).join(", ")).filter(|notes| !notes.is_empty())
}

const GEOMETRY: &[Column] = &[
    ("blocks", |row, _| Some(dimensions(row.candidate?.blocks))),
    ("threads", |row, _| Some(dimensions(row.candidate?.threads))),
];

const MEASUREMENTS: &[Column] = &[
    ("samples", |_, measured| Some(measured.samples.to_string())),
    ("alone", |row, _| {
        row.beside.as_ref().and(row.alone.as_ref()).map(|alone| time(alone.time_ns.p50))
    }),
    ("median", |_, measured| Some(time(measured.time_ns.p50))),
    ("+/-", |_, Measurement { time_ns, .. }| {
        let half_width = (time_ns.p50 - time_ns.p50_low?).max(time_ns.p50_high? - time_ns.p50);
        Some(percent(half_width.0 as f64 / time_ns.p50.0.max(1) as f64))
    }),
    ("slowdown", |row, _| Some(times(row.slowdown?.p50))),
    ("net", |_, measured| measured.net_ns.map(time)),
    ("p99", |_, measured| {
        Some(time(measured.time_ns.p99) + if measured.time_ns.p99_too_few { TOO_FEW } else { "" })
    }),
    ("max", |_, measured| Some(time(measured.time_ns.max))),
    ("host", |row, measured| measured.host_ns.filter(|_| row.beside.is_some()).map(time)),
    ("host slowdown", |row, _| row.slowdown?.host.map(times)),
    ("batched", |_, measured| measured.batched_ns.map(time)),
    ("elements", |_, measured| measured.elements_per_s.map(rate)),
    ("bandwidth", |_, measured| measured.bytes_per_s.map(bandwidth)),
    ("of peak", |_, measured| measured.peak_share.map(percent)),
    ("accesses", |_, measured| measured.accesses.map(|count| count.to_string())),
    ("cycles", |_, measured| measured.accesses.and(measured.cycles).map(|count| count.to_string())),
    ("MHz", |_, measured| measured.sm_clock_mhz.map(|clock| clock.to_string())),
];

/// Every row must have been measured.
pub(super) fn table(rows: &[&Row]) -> Table {
    let mut columns: Vec<(String, Vec<Option<String>>)> = Vec::new();
    let mut add = |name: &str, cell: &dyn Fn(&Row, &Measurement) -> Option<String>| {
        let cells = rows.iter().map(|row| cell(row, row.headline()?)).collect_vec();
        columns.extend(cells.iter().any(Option::is_some).then(|| (name.into(), cells)));
    };
    let is_tied = |rank| {
        rows.iter()
            .filter(|row| row.candidate.is_some_and(|candidate| candidate.rank == Some(rank)))
            .count()
            > 1
    };
    add("rank", &|row, _| match row.candidate?.rank {
        Some(rank) => Some(format!("{rank}{}", if is_tied(rank) { " (tie)" } else { "" })),
        None => Some("dropped".into()),
    });
    for axis in rows
        .iter()
        .filter(|row| row.candidate.is_none())
        .flat_map(|row| row.params.0.keys())
        .unique()
    {
        add(axis, &|row, _| row.params.0.get(axis).map(plain));
    }
    GEOMETRY.iter().chain(MEASUREMENTS).for_each(|(name, cell)| add(name, cell));
    let if_alone = if rows.iter().any(|row| row.beside.is_some()) { " (alone)" } else { "" };
    for name in rows.iter().flat_map(|row| row.counters.keys()).unique() {
        add(&format!("{name}{if_alone}"), &|row, _| {
            row.counters.get(name).map(|value| percent(value / 100.0))
        });
    }
    for name in rows.iter().flat_map(|row| row.summaries.keys()).unique() {
        add(&format!("{name}{if_alone}"), &|row, _| row.summaries.get(name).copied().map(number));
    }
    add("notes", &notes);

    let cell = |cells: &[Option<String>], row: usize| cells[row].clone().unwrap_or(ABSENT.into());
    let body =
        (0..rows.len()).map(|row| columns.iter().map(|(_, cells)| cell(cells, row)).collect());
    Table {
        header: columns.iter().map(|(name, _)| name.clone()).collect(),
        text_columns: 0,
        rows: body.collect(),
    }
}
