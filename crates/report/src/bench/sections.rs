//! The harness's rows in sections, and the sentences about them.

use itertools::{Itertools, MinMaxResult};
use model::bench::{Bench, Candidate, Gpu, Row, Standing};
use model::facts::DeviceId;

use super::columns;
use crate::findings;
use crate::format::{Table, dimensions, number};

/// The most rows in a search's table.
const MOST_GEOMETRIES: usize = 10;
/// The most configurations that a sentence lists.
const MOST_NAMED: usize = 3;

/// One benchmark on one device, or one search.
pub(crate) struct Section<'a> {
    pub(crate) title: String,
    pub(crate) finding: Option<String>,
    /// What the outputs of a search were checked against.
    pub(crate) check: Option<String>,
    /// The rows that were measured.
    pub(crate) rows: Vec<&'a Row>,
    pub(crate) notes: Vec<String>,
}

impl Section<'_> {
    pub(crate) fn is_search(&self) -> bool {
        self.rows.iter().any(|row| row.candidate.is_some())
    }

    pub(crate) fn table(&self) -> Table {
        let shown = if self.is_search() { MOST_GEOMETRIES } else { usize::MAX };
        columns::table(&self.rows[..self.rows.len().min(shown)])
    }
}

fn geometry(candidate: Candidate) -> String {
    format!("{} blocks of {} threads", dimensions(candidate.blocks), dimensions(candidate.threads))
}

pub(crate) fn name(row: &Row) -> String {
    row.candidate.map_or_else(|| row.params.to_string(), geometry)
}

/// `VERB (the first few rows): cause`, for each cause.
fn by_cause<'a>(
    rows: &[&'a Row],
    verb: &str,
    cause: impl Fn(&'a Row) -> Option<&'a str>,
) -> Vec<String> {
    let causes = rows.iter().filter_map(|row| cause(row)).unique();
    let note = |shared_cause: &str| {
        let names = rows
            .iter()
            .filter(|row| cause(row) == Some(shared_cause))
            .map(|row| name(row))
            .collect_vec();
        let which = match &names[..] {
            [only] if only.is_empty() => String::new(),
            few if few.len() <= MOST_NAMED => format!(" ({})", few.join("; ")),
            many => format!(" ({}; and {} more)", many[0], many.len() - 1),
        };
        format!("{verb}{which}: {shared_cause}.")
    };
    causes.map(note).collect()
}

/// The winner of a search, and how the search was checked.
fn best(rows: &[&Row]) -> Option<(String, String)> {
    let time = |row: &Row| Some(row.headline()?.time_ns.p50);
    let winners = rows
        .iter()
        .filter(|row| row.candidate.is_some_and(|candidate| candidate.rank == Some(1)))
        .collect_vec();
    let (winner, least) = (winners.first()?.candidate?, time(winners[0])?);
    let ties = match winners.len() - 1 {
        0 => String::new(),
        1 => ", tied with 1 other".into(),
        others => format!(", tied with {others} others"),
    };
    let unsettled = winners[0].headline().is_some_and(|measured| !measured.converged);
    let ties = ties + if unsettled { ", though the search was cut short" } else { "" };
    let reference =
        rows.iter().find(|row| row.candidate.is_some_and(|candidate| candidate.reference));
    let against = reference.and_then(|row| {
        let ratio = number(time(row)?.0 as f64 / least.0.max(1) as f64);
        Some(format!(
            "Outputs were checked against {}, which takes {ratio} times as long.",
            name(row)
        ))
    });
    let against = against.unwrap_or("Outputs were not checked.".into());
    Some((
        format!(
            "Of {} geometries, the best is {}, at {least:#}{ties}.",
            rows.len(),
            geometry(winner)
        ),
        against,
    ))
}

/// The one sentence that matters most: the worst slowdown, or the first search's winner, or the times.
pub(crate) fn headline<'a>(
    bench: &Bench,
    mut sections: impl Iterator<Item = &'a Section<'a>>,
) -> String {
    let describe = |row: &Row| {
        if row.params.0.is_empty() {
            row.benchmark.clone()
        } else {
            format!("{} ({})", row.benchmark, row.params)
        }
    };
    let slowed = bench
        .rows
        .iter()
        .filter_map(|row| Some((row, row.slowdown?)))
        .max_by(|a, b| a.1.p50.total_cmp(&b.1.p50));
    let slowed = slowed.map(|(row, slowdown)| {
        let host = slowdown.host.filter(|&host| host > 1.5 * slowdown.p50);
        let host = host
            .map(|host| format!(", and {} times with its wait for a turn", number(host)))
            .unwrap_or_default();
        format!(
            "{} took {} times as long as alone{host}, beside {}.",
            describe(row),
            number(slowdown.p50),
            bench.beside.as_deref().unwrap_or_default()
        )
    });
    let times = bench
        .rows
        .iter()
        .filter_map(|row| Some((row.headline()?.time_ns.p50, row)))
        .minmax_by_key(|&(time, _)| time);
    sections.find_map(|section| section.finding.clone()).or(slowed).unwrap_or_else(|| match times {
        MinMaxResult::NoElements => "Nothing was measured.".into(),
        MinMaxResult::OneElement((time, row)) => {
            format!("{} took {time:#} (median).", describe(row))
        }
        MinMaxResult::MinMax((least, _), (most, row)) => {
            format!("Medians run from {least:#} to {most:#}, which is that of {}.", describe(row))
        }
    })
}

fn section<'a>(bench: &Bench, rows: Vec<&'a Row>, is_search: bool) -> Section<'a> {
    let first = rows[0];
    let elsewhere =
        bench.rows.iter().any(|row| row.benchmark == first.benchmark && row.device != first.device);
    let device = match first.device {
        DeviceId::Cpu => Some("on the CPU".into()),
        gpu => elsewhere.then(|| format!("on {gpu}")),
    };
    let params = (is_search && !first.params.0.is_empty()).then(|| first.params.to_string());
    let differs = |row: &'a Row| {
        (row.candidate?.standing == Some(Standing::ChangesOutput))
            .then_some("the output is not the reference's")
    };
    let notes = [
        by_cause(&rows, "Failed", |row| row.failed.as_deref()),
        by_cause(&rows, "Not ranked", differs),
        by_cause(&rows, "Skipped", |row| row.skipped.as_deref()),
    ];
    let (finding, check) = best(&rows).unzip();
    Section {
        title: [Some(first.benchmark.clone()), params, device].into_iter().flatten().join(", "),
        finding,
        check,
        notes: notes.concat(),
        rows: rows.into_iter().filter(|row| row.headline().is_some()).collect(),
    }
}

/// Where the benchmarks were measured, and beside what.
pub(crate) fn conditions(bench: &Bench) -> String {
    let gpu = |gpu: &Gpu| {
        let part = gpu.partition_sms.map(|sms| format!("{sms} of the {} SMs of ", gpu.facts.sms));
        part.unwrap_or_default() + &findings::describe_gpu(&gpu.facts)
    };
    let gpus = (!bench.devices.is_empty())
        .then(|| format!("Measured on {}.", bench.devices.iter().map(gpu).join("; ")));
    gpus.into_iter()
        .chain(bench.beside.as_ref().map(|beside| format!("Beside {beside}.")))
        .join(" ")
}

pub(crate) fn sections(bench: &Bench) -> Vec<Section<'_>> {
    let searches = bench
        .rows
        .iter()
        .filter_map(|row| row.candidate.map(|_| row.configuration))
        .unique()
        .collect_vec();
    let search = |row: &Row| searches.binary_search(&row.configuration).ok();
    let groups = bench.rows.iter().chunk_by(|row| (&row.benchmark, row.device, search(row)));
    groups
        .into_iter()
        .map(|((.., search), rows)| section(bench, rows.collect(), search.is_some()))
        .collect()
}
