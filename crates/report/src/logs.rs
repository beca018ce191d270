//! A plot of what several `preemption_logger`s printed.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use model::Nanos;

use crate::chart::{Axis, Chart, Marks, Quantity, Series};

pub struct Log {
    name: String,
    intervals: Vec<(i64, i64)>,
}

impl Log {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let interval = |(line, number): (&str, u64)| {
            let ends = line.split(',').map(|end| end.trim().parse().ok()).collect_tuple();
            ends.and_then(|(from, to)| Option::zip(from, to))
                .filter(|(from, to)| (0..=*to).contains(from))
                .with_context(|| format!("line {number} is not `START, END`, in ns"))
        };
        let intervals: Vec<_> = text.lines().zip(1..).map(interval).try_collect()?;
        ensure!(!intervals.is_empty(), "it holds no interval");
        Ok(Self { name: name.into(), intervals })
    }
}

/// The middle `window` of the time for which all the loggers ran.
pub fn timeline(logs: &[Log], window: Nanos) -> Result<Chart> {
    let all_began = logs.iter().filter_map(|log| log.intervals.first()).map(|first| first.0).max();
    let one_ended = logs.iter().filter_map(|log| log.intervals.last()).map(|last| last.1).min();
    let (began, ended) = all_began.zip(one_ended).filter(|(began, ended)| began < ended).context(
        "the logs share no time: were the loggers run together, and all with or all without -r?",
    )?;
    let length = window.0.min(ended - began);
    let from = began + (ended - began - length) / 2;
    let lane = |(index, log): (usize, &Log)| {
        let row = (logs.len() - 1 - index) as f64;
        let across = |time: i64| (time - from).clamp(0, length) as f64;
        let bars = log
            .intervals
            .iter()
            .map(|&(start, end)| [(across(start), row + 0.35), (across(end), row - 0.35)]);
        let corners = bars.filter(|[start, end]| start.0 < end.0).collect();
        Series::new("", index, Marks::Bars { corners, faint: false })
    };
    let chart = Chart::new(
        "intervals".into(),
        "Who held the device when",
        Axis::between("time", Quantity::Time, 0.0, length as f64),
        Axis::names("", logs.iter().rev().map(|log| log.name.clone()).collect()),
        logs.iter().enumerate().map(lane).collect(),
    );
    let chart = chart.context("none of the loggers ran within the window: make it longer")?;
    let caption =
        format!("The middle {} of the {} for which all ran.", Nanos(length), Nanos(ended - began));
    Ok(Chart { aspect: (0.07 * logs.len() as f64).min(0.5), ..chart }.with_caption(caption))
}
