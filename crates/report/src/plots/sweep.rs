//! Plots across the points of any sweep.

use std::cmp::Ordering;

use analysis::metrics::{Direction, Metric};
use analysis::{Distribution, Statistic};
use itertools::Itertools;
use model::run::Params;

use super::{ns, omission_note};
use crate::chart::{Axis, COLOURS, Caveat, Chart, Marks, Quantity, Series};
use crate::format::plain;

const MOST_BOXES: usize = 18;
/// The most cells along either side of a heat map.
const MOST_CELLS: usize = 40;

/// A metric's value at each point of a sweep, and the label of their axis.
pub(super) struct Curve {
    pub(super) label: String,
    pub(super) metric: Metric,
    pub(super) values: Vec<Option<(f64, Caveat)>>,
}

impl Curve {
    fn measured(&self) -> impl Iterator<Item = f64> {
        self.values.iter().flatten().map(|&(value, _)| value)
    }

    fn axis(&self) -> Axis {
        Axis::log_or_linear(&self.label, self.metric.unit.into(), self.measured())
    }

    /// Puts the worse value first.
    fn worst_first(&self, a: f64, b: f64) -> Ordering {
        if self.metric.direction == Direction::HigherIsBetter {
            a.total_cmp(&b)
        } else {
            b.total_cmp(&a)
        }
    }
}

fn box_levels(times: &Distribution) -> Option<([f64; 6], Caveat)> {
    let ([lower, upper], [least, median, p99, most]) = (
        times.quartiles,
        [Statistic::Min, Statistic::P50, Statistic::P99, Statistic::Max]
            .map(|which| times.get(which)),
    );
    // A job that the end cut short is not the fastest.
    let least = times.least_finished.or(least)?;
    let lower_bound =
        lower < least || times.lower_bound.iter().any(|&which| which != Statistic::Min);
    Some((
        [least, lower, median?, upper, p99?, most?].map(ns),
        Caveat { lower_bound, too_few: times.too_few.contains(&Statistic::P99) },
    ))
}

/// A key that takes more than one value.
struct SweptKey<'a> {
    name: &'a str,
    values: Vec<String>,
    /// Each point's value, as an index into `values`.
    indices: Vec<usize>,
}

impl SweptKey<'_> {
    /// An axis of the key's values, with `each` of them in a row to one tick.
    fn axis(&self, each: usize) -> Axis {
        let name = |values: &[String]| match values {
            [first, .., last] => format!("{first} to {last}"),
            _ => values.concat(),
        };
        Axis::names(self.name, self.values.chunks(each).map(name).collect())
    }

    fn values_per_cell(&self) -> usize {
        self.values.len().div_ceil(MOST_CELLS)
    }
}

pub(super) struct Sweep<'a> {
    id: String,
    keys: Vec<SweptKey<'a>>,
    points: usize,
}

impl<'a> Sweep<'a> {
    /// `None` if nothing varies.
    pub(super) fn new(id: String, points: Vec<&'a Params>) -> Option<Self> {
        let key = |name: &'a String| {
            let mut values = indexmap::IndexSet::new();
            let indices = points
                .iter()
                .map(|params| {
                    values.insert_full(params.0.get(name).map(plain).unwrap_or_default()).0
                })
                .collect();
            (values.len() > 1).then(|| SweptKey {
                name,
                values: values.into_iter().collect(),
                indices,
            })
        };
        let keys = points.first()?.0.keys().filter_map(key).collect_vec();
        (!keys.is_empty()).then_some(Self { id, keys, points: points.len() })
    }

    /// The values at a point of every key but `except`.
    fn label(&self, point: usize, except: &str, named: bool) -> String {
        let value = |key: &SweptKey| {
            let value = &key.values[key.indices[point]];
            if named { format!("{} = {value}", key.name) } else { value.clone() }
        };
        self.keys.iter().filter(|key| key.name != except).map(value).join(", ")
    }

    pub(super) fn lines_and_heat(
        &self,
        number: usize,
        curve: &Curve,
    ) -> impl Iterator<Item = Chart> {
        self.lines(number, curve).into_iter().chain(self.heat(number, curve))
    }

    /// Lines along the key with the most values, one for each setting of the other keys. If there are
    /// too many, the worst are drawn.
    fn lines(&self, number: usize, curve: &Curve) -> Option<Chart> {
        let along = self.keys.iter().max_by_key(|key| key.values.len())?;
        let mut lines = indexmap::IndexMap::<_, Vec<_>>::new();
        for (point, (value, caveat)) in
            curve.values.iter().enumerate().filter_map(|(point, value)| Some((point, (*value)?)))
        {
            lines
                .entry(self.label(point, along.name, true))
                .or_default()
                .push(((along.indices[point] as f64, value), caveat));
        }
        let all = lines.len();
        let values = lines
            .iter()
            .flat_map(|(name, points)| points.iter().map(move |&((_, value), _)| (name, value)));
        let names_by_worst =
            values.sorted_by(|a, b| curve.worst_first(a.1, b.1)).map(|(name, _)| name);
        let shown = names_by_worst.unique().take(COLOURS.len()).cloned().collect_vec();
        lines.retain(|name, _| shown.contains(name));
        // Words have no order, so nothing lies between two of them.
        let is_ordered = along
            .values
            .iter()
            .all(|value| value.starts_with(|c: char| c.is_ascii_digit() || c == '-'));
        let marks = match along.values.len() {
            _ if !is_ordered => Marks::Dots,
            ..=MOST_CELLS => Marks::Joined,
            _ => Marks::Line,
        };
        let series = lines.iter().enumerate().map(|(style, (name, points))| {
            Series::new(name, style, marks(points.iter().map(|&(at, _)| at).collect()))
        });
        let (series, omitted) = (
            series.collect(),
            omission_note(shown.len(), all, "lines are drawn: those with the worst figures"),
        );
        let title = format!("{} against {}", curve.label, along.name);
        Chart::new(
            format!("{}-lines-{number}", self.id),
            title,
            along.axis(1),
            curve.axis(),
            series,
        )
        .map(|chart| chart.with_caption(omitted).with_caveats(lines.into_values().flatten()))
    }

    /// A heat map over the first two keys. Each cell has the worst value over any other keys, and over
    /// neighbouring values of a key that has too many.
    fn heat(&self, number: usize, curve: &Curve) -> Option<Chart> {
        let (up, across) = self.keys.iter().next_tuple()?;
        let cell = |key: &SweptKey, point: usize| key.indices[point] / key.values_per_cell();
        let values =
            curve.values.iter().enumerate().filter_map(|(point, value)| {
                Some(((cell(across, point), cell(up, point)), (*value)?))
            });
        let worst = values.into_grouping_map().reduce(|a, _, b| {
            (if curve.worst_first(a.0, b.0).is_le() { a.0 } else { b.0 }, a.1.or(b.1))
        });
        let (cells, caveats): (Vec<_>, Vec<_>) = worst
            .into_iter()
            .sorted_by_key(|&(position, _)| position)
            .map(|((x, y), (value, caveat))| {
                (((x as f64, y as f64), value), ((x as f64, y as f64), caveat))
            })
            .unzip();
        let joined = [up, across].into_iter().filter(|key| key.values_per_cell() > 1);
        let others = joined
            .map(|key| format!("up to {} values of {}", key.values_per_cell(), key.name))
            .chain(self.keys[2..].iter().map(|key| key.name.into()))
            .join(", ");
        let over = if others.is_empty() {
            others
        } else {
            format!("Each cell is the worst over {others}.")
        };
        let (series, title) = (
            Series::new("", 0, Marks::Cells(curve.axis(), cells)),
            format!("{} by {} and {}", curve.label, up.name, across.name),
        );
        let chart = Chart::new(
            format!("{}-heat-{number}", self.id),
            title,
            across.axis(across.values_per_cell()),
            up.axis(up.values_per_cell()),
            vec![series],
        )?;
        Some(Chart { aspect: 0.35, ..chart }.with_caption(over).with_caveats(caveats))
    }

    /// A box for each variant at each point. If there are too many points, the worst are drawn.
    pub(super) fn boxes(
        &self,
        number: usize,
        name: &str,
        variants: [(&str, Vec<Option<&Distribution>>); 2],
    ) -> Option<Chart> {
        let worst = |point: usize| variants[0].1[point].and_then(|times| times.get(Statistic::Max));
        let measured = (0..self.points).filter(|&point| worst(point).is_some()).collect_vec();
        let shown = measured
            .iter()
            .copied()
            .k_largest_by_key(MOST_BOXES, |&point| worst(point))
            .sorted()
            .collect_vec();
        let both = variants[1].1.iter().any(Option::is_some);
        let mut caveats = Vec::new();
        let series = variants.iter().zip([-0.19, 0.19]).enumerate().map(
            |(style, ((variant, all), shift))| {
                let boxes = shown.iter().enumerate().filter_map(|(index, &point)| {
                    let (times, at) = (all[point]?, index as f64 + if both { shift } else { 0.0 });
                    let (values, caveat) = box_levels(times)?;
                    caveats.push(((at, values[5]), caveat));
                    Some((at, values))
                });
                Series::new(if both { *variant } else { "" }, style, Marks::Boxes(boxes.collect()))
            },
        );
        let series = series.collect_vec();
        let extremes = series.iter().flat_map(|series| {
            if let Marks::Boxes(boxes) = &series.marks { &boxes[..] } else { &[] }
        });
        let y = Axis::log_or_linear(name, Quantity::Time, extremes.flat_map(|(_, values)| *values));
        let x = Axis::names(
            self.keys.iter().map(|key| key.name).join(", "),
            shown.iter().map(|&point| self.label(point, "", false)).collect(),
        );
        let omitted = omission_note(
            shown.len(),
            measured.len(),
            "points are drawn: those with the worst cases",
        );
        let chart = Chart::new(
            format!("{}-boxes-{number}", self.id),
            format!("{name} across the sweep"),
            x,
            y,
            series,
        )?;
        let waits = if caveats.iter().any(|(_, caveat)| caveat.lower_bound) {
            "In a box with ≥, unfinished and failed jobs count with their wait until the end."
        } else {
            ""
        };
        let key = "A box spans the quartiles, whiskers reach the least that finished and the greatest, and a marker is p99.";
        Some(
            chart.with_caption(key).with_caption(omitted).with_caption(waits).with_caveats(caveats),
        )
    }

    /// One task's latency against another's throughput, for each way of sharing.
    pub(super) fn trade_off(&self, latency: &Curve, throughput: &Curve) -> Option<Chart> {
        let sharing = self.keys.iter().find(|key| key.name == "sharing")?;
        let dot = |point: usize| {
            let ((rate, _), (time, caveat)) =
                throughput.values[point].zip(latency.values[point])?;
            Some(((rate, time), caveat))
        };
        let series = sharing.values.iter().enumerate().map(|(index, mode)| {
            let dots = sharing.indices.iter().positions(|&value| value == index).filter_map(dot);
            Series::new(mode, index, Marks::Dots(dots.map(|(at, _)| at).collect()))
        });
        let (least, most) = throughput.measured().minmax().into_option()?;
        let margin = (0.15 * (most - least)).max(0.02 * most);
        let x = Axis::between(
            &throughput.label,
            throughput.metric.unit.into(),
            (least - margin).max(0.0),
            most + margin,
        );
        let chart = Chart::new(
            format!("{}-sharing", self.id),
            "Latency against throughput, for each way of sharing",
            x,
            latency.axis(),
            series.collect(),
        )?;
        Some(
            chart
                .with_caption("Lower and further right is better.")
                .with_caveats((0..self.points).filter_map(dot)),
        )
    }
}
