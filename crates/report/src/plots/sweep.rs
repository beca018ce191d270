//! Plots across the points of any sweep.

use std::cmp::Ordering;

use analysis::metrics::{Direction, Metric};
use analysis::{Distribution, Statistic};
use itertools::Itertools;
use model::run::Params;

use super::{ns, some_of};
use crate::chart::{Axis, COLOURS, Chart, Doubt, Marks, Quantity, Series};
use crate::format::plain;

const MOST_BOXES: usize = 18;
/// Along either side of a heat map.
const MOST_CELLS: usize = 40;

/// A metric's value at each point of a sweep, and the label of their axis.
pub(super) struct Curve {
    pub(super) label: String,
    pub(super) metric: Metric,
    pub(super) values: Vec<Option<(f64, Doubt)>>,
}

impl Curve {
    fn measured(&self) -> impl Iterator<Item = f64> {
        self.values.iter().flatten().map(|&(value, _)| value)
    }

    fn axis(&self) -> Axis {
        Axis::suiting(&self.label, self.metric.unit.into(), self.measured())
    }

    /// Puts the worse value first.
    fn by_badness(&self, a: f64, b: f64) -> Ordering {
        if self.metric.direction == Direction::HigherIsBetter {
            a.total_cmp(&b)
        } else {
            b.total_cmp(&a)
        }
    }
}

fn box_of(of: &Distribution) -> Option<([f64; 6], Doubt)> {
    let ([lower, upper], [least, median, p99, most]) = (
        of.quartiles,
        [Statistic::Min, Statistic::P50, Statistic::P99, Statistic::Max].map(|which| of.get(which)),
    );
    // A job that the end cut short is not the fastest.
    let least = of.least_finished.or(least)?;
    let lower_bound = lower < least || of.lower_bound.iter().any(|&which| which != Statistic::Min);
    Some((
        [least, lower, median?, upper, p99?, most?].map(ns),
        Doubt { lower_bound, too_few: of.too_few.contains(&Statistic::P99) },
    ))
}

/// A key that takes more than one value.
struct Key<'a> {
    name: &'a str,
    values: Vec<String>,
    /// Each point's, as a place in `values`.
    places: Vec<usize>,
}

impl Key<'_> {
    /// With `each` values in a row to a place.
    fn axis(&self, each: usize) -> Axis {
        let name = |values: &[String]| match values {
            [first, .., last] => format!("{first} to {last}"),
            _ => values.concat(),
        };
        Axis::names(self.name, self.values.chunks(each).map(name).collect())
    }

    fn values_to_a_cell(&self) -> usize {
        self.values.len().div_ceil(MOST_CELLS)
    }
}

pub(super) struct Sweep<'a> {
    id: String,
    keys: Vec<Key<'a>>,
    points: usize,
}

impl<'a> Sweep<'a> {
    /// `None` if nothing varies.
    pub(super) fn new(id: String, points: Vec<&'a Params>) -> Option<Self> {
        let key = |name: &'a String| {
            let mut values = indexmap::IndexSet::new();
            let places = points
                .iter()
                .map(|params| {
                    values.insert_full(params.0.get(name).map(plain).unwrap_or_default()).0
                })
                .collect();
            (values.len() > 1).then(|| Key { name, values: values.into_iter().collect(), places })
        };
        let keys = points.first()?.0.keys().filter_map(key).collect_vec();
        (!keys.is_empty()).then_some(Self { id, keys, points: points.len() })
    }

    /// The values at a point of every key but `except`.
    fn label(&self, point: usize, except: &str, named: bool) -> String {
        let value = |key: &Key| {
            let value = &key.values[key.places[point]];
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

    /// Along the key with the most values, a line for each setting of the others. Of many, the worst.
    fn lines(&self, number: usize, curve: &Curve) -> Option<Chart> {
        let along = self.keys.iter().max_by_key(|key| key.values.len())?;
        let mut lines = indexmap::IndexMap::<_, Vec<_>>::new();
        for (point, (value, doubt)) in
            curve.values.iter().enumerate().filter_map(|(point, value)| Some((point, (*value)?)))
        {
            lines
                .entry(self.label(point, along.name, true))
                .or_default()
                .push(((along.places[point] as f64, value), doubt));
        }
        let all = lines.len();
        let figures = lines
            .iter()
            .flat_map(|(name, points)| points.iter().map(move |&((_, value), _)| (name, value)));
        let worst_first =
            figures.sorted_by(|a, b| curve.by_badness(a.1, b.1)).map(|(name, _)| name);
        let shown = worst_first.unique().take(COLOURS.len()).cloned().collect_vec();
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
        let (series, some) = (
            series.collect(),
            some_of(shown.len(), all, "lines are drawn: those with the worst figures"),
        );
        let title = format!("{} against {}", curve.label, along.name);
        Chart::new(
            format!("{}-lines-{number}", self.id),
            title,
            along.axis(1),
            curve.axis(),
            series,
        )
        .map(|chart| chart.captioned(some).doubting(lines.into_values().flatten()))
    }

    /// Over the first two keys. Each cell has the worst over any others, and over neighbours on a long side.
    fn heat(&self, number: usize, curve: &Curve) -> Option<Chart> {
        let (up, across) = self.keys.iter().next_tuple()?;
        let cell = |key: &Key, point: usize| key.places[point] / key.values_to_a_cell();
        let values =
            curve.values.iter().enumerate().filter_map(|(point, value)| {
                Some(((cell(across, point), cell(up, point)), (*value)?))
            });
        let worst = values.into_grouping_map().reduce(|a, _, b| {
            (if curve.by_badness(a.0, b.0).is_le() { a.0 } else { b.0 }, a.1.or(b.1))
        });
        let (cells, doubts): (Vec<_>, Vec<_>) = worst
            .into_iter()
            .sorted_by_key(|&(place, _)| place)
            .map(|((x, y), (value, doubt))| {
                (((x as f64, y as f64), value), ((x as f64, y as f64), doubt))
            })
            .unzip();
        let joined = [up, across].into_iter().filter(|key| key.values_to_a_cell() > 1);
        let others = joined
            .map(|key| format!("up to {} values of {}", key.values_to_a_cell(), key.name))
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
            across.axis(across.values_to_a_cell()),
            up.axis(up.values_to_a_cell()),
            vec![series],
        )?;
        Some(Chart { aspect: 0.35, ..chart }.captioned(over).doubting(doubts))
    }

    /// A box for each point on each side. Of many points, those with the worst cases.
    pub(super) fn boxes(
        &self,
        number: usize,
        name: &str,
        sides: [(&str, Vec<Option<&Distribution>>); 2],
    ) -> Option<Chart> {
        let worst = |point: usize| sides[0].1[point].and_then(|of| of.get(Statistic::Max));
        let measured = (0..self.points).filter(|&point| worst(point).is_some()).collect_vec();
        let shown = measured
            .iter()
            .copied()
            .k_largest_by_key(MOST_BOXES, |&point| worst(point))
            .sorted()
            .collect_vec();
        let both = sides[1].1.iter().any(Option::is_some);
        let mut doubts = Vec::new();
        let series =
            sides.iter().zip([-0.19, 0.19]).enumerate().map(|(style, ((side, all), shift))| {
                let boxes = shown.iter().enumerate().filter_map(|(place, &point)| {
                    let (of, at) = (all[point]?, place as f64 + if both { shift } else { 0.0 });
                    let (values, doubt) = box_of(of)?;
                    doubts.push(((at, values[5]), doubt));
                    Some((at, values))
                });
                Series::new(if both { *side } else { "" }, style, Marks::Boxes(boxes.collect()))
            });
        let series = series.collect_vec();
        let extremes = series.iter().flat_map(|series| {
            if let Marks::Boxes(boxes) = &series.marks { &boxes[..] } else { &[] }
        });
        let y = Axis::suiting(name, Quantity::Time, extremes.flat_map(|(_, values)| *values));
        let x = Axis::names(
            self.keys.iter().map(|key| key.name).join(", "),
            shown.iter().map(|&point| self.label(point, "", false)).collect(),
        );
        let some =
            some_of(shown.len(), measured.len(), "points are drawn: those with the worst cases");
        let chart = Chart::new(
            format!("{}-boxes-{number}", self.id),
            format!("{name} across the sweep"),
            x,
            y,
            series,
        )?;
        let waits = if doubts.iter().any(|(_, doubt)| doubt.lower_bound) {
            "In a box with ≥, unfinished jobs count with their wait so far."
        } else {
            ""
        };
        let key = "A box spans the quartiles, whiskers reach the least that finished and the greatest, and a marker is p99.";
        Some(chart.captioned(key).captioned(some).captioned(waits).doubting(doubts))
    }

    /// One task's latency against another's throughput, for each way of sharing.
    pub(super) fn trade_off(&self, latency: &Curve, throughput: &Curve) -> Option<Chart> {
        let sharing = self.keys.iter().find(|key| key.name == "sharing")?;
        let dot = |point: usize| {
            let ((rate, _), (time, doubt)) = throughput.values[point].zip(latency.values[point])?;
            Some(((rate, time), doubt))
        };
        let series = sharing.values.iter().enumerate().map(|(place, mode)| {
            let dots = sharing.places.iter().positions(|&own| own == place).filter_map(dot);
            Series::new(mode, place, Marks::Dots(dots.map(|(at, _)| at).collect()))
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
                .captioned("Lower and further right is better.")
                .doubting((0..self.points).filter_map(dot)),
        )
    }
}
