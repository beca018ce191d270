//! Plots of what the harness measured.

use std::collections::HashMap;

use analysis::metrics::{BYTES_PER_S, RESPONSE, SLOWDOWN_P50};
use analysis::{Distribution, Samples, Statistic};
use anyhow::Result;
use itertools::Itertools;
use model::bench::{Bench, Row};
use records::RunFolder;

use super::sweep::{Curve, Sweep};
use super::tails::tails;
use super::{MOST_CHARTS, ns, omission_note};
use crate::bench::sections::{self, Section};
use crate::chart::{Axis, Caveat, Chart, Marks, Quantity, Series};
use crate::format::dimensions;

const MOST_BLOCKS: usize = 20;

/// Distributions of times, by a row's configuration and by whether they were taken beside others.
pub(crate) type Distributions = HashMap<(usize, bool), Distribution>;

/// The distribution of the samples behind each row. A search has only its winner's.
pub(crate) fn distributions(bench: &Bench, folder: &RunFolder) -> Result<Distributions> {
    let (mut all, mut open) = (Distributions::new(), None::<((usize, bool), Samples)>);
    let mut close = |open: Option<((usize, bool), Samples)>| {
        all.extend(open.and_then(|(key, samples)| Some((key, samples.if_any()?))))
    };
    let winners: HashMap<_, _> = bench
        .rows
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, row)| row.headline().is_some())
        .map(|(index, row)| (row.configuration, index))
        .collect();
    folder.read_samples(|sample| {
        let row = bench
            .rows
            .get(sample.row as usize)
            .filter(|row| winners.get(&row.configuration) == Some(&(sample.row as usize)));
        let measured =
            row.and_then(|row| if sample.beside { &row.beside } else { &row.alone }.as_ref());
        if let Some((row, _)) = row
            .zip(measured)
            .filter(|(_, measured)| !sample.warm_up && sample.throttled == measured.throttled)
        {
            let key = (row.configuration, sample.beside);
            close(open.take_if(|(kept, _)| *kept != key));
            open.get_or_insert_with(|| (key, Samples::default())).1.add(sample.time_ns);
        }
    })?;
    close(open);
    Ok(all)
}

fn median(row: &Row) -> Option<f64> {
    Some(ns(row.headline()?.time_ns.p50))
}

/// The median of each grid and block. If there are too many, the fastest are drawn.
fn geometries(id: String, rows: &[&Row]) -> Option<Chart> {
    let measured = rows
        .iter()
        .filter_map(|row| Some((row.candidate?, median(row)?)))
        .sorted_by(|a, b| a.1.total_cmp(&b.1))
        .collect_vec();
    let size = |shape: &[u32; 3]| (shape.iter().copied().map(u64::from).product::<u64>(), *shape);
    let all_blocks = measured.iter().map(|(candidate, _)| candidate.threads).unique().collect_vec();
    let blocks = all_blocks.iter().copied().take(MOST_BLOCKS).sorted_by_key(size).collect_vec();
    let all_grids = measured.iter().map(|(candidate, _)| candidate.blocks).unique().collect_vec();
    let grids = all_grids.iter().copied().take(2 * MOST_BLOCKS).sorted_by_key(size).collect_vec();
    let cell_of = |candidate: &model::bench::Candidate| {
        Some((
            grids.iter().position(|&grid| grid == candidate.blocks)? as f64,
            blocks.iter().position(|&block| block == candidate.threads)? as f64,
        ))
    };
    let cells = measured
        .iter()
        .filter_map(|(candidate, time)| Some((cell_of(candidate)?, *time)))
        .collect_vec();
    let best = measured
        .iter()
        .filter(|(candidate, _)| candidate.rank == Some(1))
        .filter_map(|(candidate, _)| cell_of(candidate));
    // In the corner, clear of any value in the cell.
    let best = Series::new(
        "",
        1,
        Marks::Dots(best.map(|(x, y)| (x - if grids.len() < 8 { 0.42 } else { 0.0 }, y)).collect()),
    );
    let series =
        vec![Series::new("", 0, Marks::Cells(Axis::log("median", Quantity::Time), cells)), best];
    let axis =
        |label, all: &[[u32; 3]]| Axis::names(label, all.iter().copied().map(dimensions).collect());
    let chart = Chart::new(
        id,
        "Time in each launch geometry",
        axis("blocks", &grids),
        axis("threads", &blocks),
        series,
    )?;
    Some(chart.with_caption("Squares mark the best and its ties. An empty cell was not ranked, and dropped geometries have few samples.").with_caption(omission_note(blocks.len(), all_blocks.len(), "blocks are drawn: the best")).with_caption(omission_note(grids.len(), all_grids.len(), "grids are drawn: the best")))
}

pub(crate) fn of_section(number: usize, section: &Section, samples: &Distributions) -> Vec<Chart> {
    let (id, rows) = (format!("section-{number}"), &section.rows);
    let of = |row: &Row, beside: bool| samples.get(&(row.configuration, beside));
    let contended = rows.iter().any(|row| row.beside.is_some());
    let tail = |(index, row): (usize, &&Row)| {
        let variants = [("contended", of(row, true)), ("alone", of(row, false))];
        let name = Some(sections::name(row))
            .filter(|name| !name.is_empty())
            .unwrap_or(row.benchmark.clone());
        tails(
            format!("{id}-tail-{index}"),
            format!("Times of {name}"),
            "time",
            &variants[usize::from(!contended)..],
        )
    };
    if section.is_search() {
        return geometries(format!("{id}-geometry"), rows)
            .into_iter()
            .chain(rows.first().and_then(|row| tail((0, row))))
            .collect();
    }

    let mut charts = Vec::new();
    if let Some(sweep) = Sweep::new(id.clone(), rows.iter().map(|row| &row.params).collect()) {
        let curve = |label: &str, metric, value: fn(&Row) -> Option<f64>| Curve {
            label: label.into(),
            metric,
            values: rows.iter().map(|row| Some((value(row)?, Caveat::default()))).collect(),
        };
        let time = if contended { "median, contended" } else { "median" };
        let curves = [
            curve(time, RESPONSE.at(Statistic::P50), median),
            curve("bandwidth", BYTES_PER_S, |row| row.headline()?.bytes_per_s),
            curve("slowdown", SLOWDOWN_P50, |row| Some(row.slowdown?.p50)),
        ];
        for (index, curve) in curves.iter().enumerate() {
            charts.extend(sweep.lines_and_heat(index, curve));
        }
        let of_rows = |beside| rows.iter().map(|row| of(row, beside)).collect();
        charts.extend(sweep.boxes(
            0,
            "time",
            [
                ("contended", of_rows(contended)),
                ("alone", if contended { of_rows(false) } else { vec![None; rows.len()] }),
            ],
        ));
    }
    if contended || rows.len() == 1 {
        let slowdown = |row: &Row| row.slowdown.map_or(0.0, |slowdown| slowdown.p50);
        charts.extend(
            rows.iter()
                .sorted_by(|a, b| slowdown(b).total_cmp(&slowdown(a)))
                .take(MOST_CHARTS)
                .enumerate()
                .filter_map(tail)
                .map(|chart| {
                    chart.with_caption(omission_note(
                        MOST_CHARTS,
                        rows.len(),
                        "configurations have such a plot: those slowed most",
                    ))
                }),
        );
    }
    charts
}
