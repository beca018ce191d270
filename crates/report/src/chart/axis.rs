//! An axis: its range, its unit and its ticks.

use analysis::metrics::Unit;
use itertools::Itertools;
use kuva::render::render_utils::compute_tick_step;
use serde_json::{Value, json};

use super::text::{truncated, width_of};

/// What an axis measures. Its values are given in the smallest of its units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Time,
    Bytes,
    Bandwidth,
    /// A number in this unit, which may be empty.
    Plain(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
enum Scale {
    FromZero,
    Between(f64, f64),
    /// Logarithmic, and ending at this value at most.
    Log(f64),
    /// Values are indices into this list.
    Names(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Axis {
    label: String,
    quantity: Quantity,
    scale: Scale,
}

/// An axis, once its values are known.
#[derive(Clone)]
pub(super) struct ScaledAxis {
    pub(super) range: (f64, f64),
    label: String,
    unit: &'static str,
    pub(super) is_log: bool,
    pub(super) names: Option<Vec<String>>,
    per_unit: f64,
}

impl From<Unit> for Quantity {
    fn from(unit: Unit) -> Self {
        match unit {
            Unit::Ns => Self::Time,
            Unit::BytesPerS => Self::Bandwidth,
            Unit::JobsPerS => Self::Plain("jobs/s"),
            Unit::Percent => Self::Plain("%"),
            Unit::Ratio => Self::Plain("times"),
            Unit::Share | Unit::Count => Self::Plain(""),
        }
    }
}

impl Quantity {
    fn units(self) -> Vec<(f64, &'static str)> {
        match self {
            Self::Time => vec![(1.0, "ns"), (1e3, "µs"), (1e6, "ms"), (1e9, "s")],
            Self::Bytes => vec![(1.0, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB")],
            Self::Bandwidth => vec![(1.0, "B/s"), (1e6, "MB/s"), (1e9, "GB/s")],
            Self::Plain(unit) => vec![(1.0, unit)],
        }
    }
}

fn with_unit(label: &str, unit: &str) -> String {
    if unit.is_empty() { label.into() } else { format!("{label} ({unit})") }
}

/// The nearest of 1, 2 and 5 times a power of ten, at or below `value`, and the next above that.
fn bracket(value: f64) -> (f64, f64) {
    let decade = 10f64.powf(value.log10().floor());
    let steps = [1.0, 2.0, 5.0, 10.0, 20.0].map(|step| step * decade);
    steps.into_iter().tuple_windows().find(|&(_, above)| above > value).unwrap_or((value, value))
}

impl Axis {
    pub fn linear(label: impl Into<String>, quantity: Quantity) -> Self {
        Self { label: label.into(), quantity, scale: Scale::FromZero }
    }

    pub fn between(label: impl Into<String>, quantity: Quantity, from: f64, to: f64) -> Self {
        Self { scale: Scale::Between(from, to), ..Self::linear(label, quantity) }
    }

    pub fn log(label: impl Into<String>, quantity: Quantity) -> Self {
        Self { scale: Scale::Log(f64::INFINITY), ..Self::linear(label, quantity) }
    }

    /// A log axis for shares of a whole.
    pub fn log_share(label: impl Into<String>) -> Self {
        Self { scale: Scale::Log(1.0), ..Self::linear(label, Quantity::Plain("")) }
    }

    /// A log axis if the values are far apart.
    pub fn log_or_linear(
        label: impl Into<String>,
        quantity: Quantity,
        values: impl Iterator<Item = f64>,
    ) -> Self {
        match values.minmax().into_option() {
            Some((least, most)) if least > 0.0 && most > 20.0 * least => Self::log(label, quantity),
            _ => Self::linear(label, quantity),
        }
    }

    pub fn names(label: impl Into<String>, names: Vec<String>) -> Self {
        Self { scale: Scale::Names(names), ..Self::linear(label, Quantity::Plain("")) }
    }

    /// A column's name and a value in it, for CSV.
    pub(super) fn cell(&self, prefix: &str, value: f64) -> (String, Value) {
        let name = format!("{prefix}{}", with_unit(&self.label, self.quantity.units()[0].1));
        match &self.scale {
            Scale::Names(names) => (name, json!(names.get(value.round() as usize))),
            _ => (name, json!(value)),
        }
    }

    pub(super) fn fit(&self, values: impl Iterator<Item = f64>) -> ScaledAxis {
        let is_log = matches!(self.scale, Scale::Log(_));
        let (least, most) = values
            .filter(|&value| !is_log || value > 0.0)
            .minmax()
            .into_option()
            .unwrap_or((1.0, 1.0));
        let range = match &self.scale {
            Scale::Names(names) => (-0.5, names.len() as f64 - 0.5),
            &Scale::Between(from, to) => (from, if to > from { to } else { from + 1.0 }),
            &Scale::Log(top) => (bracket(least * 0.97).0, bracket(most * 1.03).1.min(top)),
            Scale::FromZero => {
                let (from, to) =
                    ((least * 1.05).min(0.0), if most > 0.0 { most * 1.05 } else { 1.0 });
                let step = compute_tick_step(from, to, 10);
                ((from / step).floor() * step, (to / step).ceil() * step)
            }
        };
        let units = self.quantity.units();
        let typical = if is_log { (least * most).sqrt() * 3.0 } else { range.1 };
        let &(per_unit, unit) =
            units.iter().rfind(|&&(size, _)| typical >= 2.0 * size).unwrap_or(&units[0]);
        let names = if let Scale::Names(names) = &self.scale { Some(names.clone()) } else { None };
        ScaledAxis { range, label: self.label.clone(), unit, is_log, names, per_unit }
    }
}

impl ScaledAxis {
    /// The label, cut to fit `width`, but never in its unit.
    pub(super) fn label(&self, width: f64) -> String {
        with_unit(&truncated(&self.label, width - width_of(&with_unit("", self.unit))), self.unit)
    }

    pub(super) fn in_units(&self, value: f64) -> f64 {
        value / self.per_unit
    }

    /// The step between ticks, on a log axis too short to have several logarithmic ones.
    pub(super) fn even_step(&self) -> Option<f64> {
        let (from, to) = self.range;
        (self.is_log && to < 3.0 * from).then(|| compute_tick_step(from, to, 5))
    }

    pub(super) fn tick(&self, value: f64) -> String {
        if let Some(names) = &self.names {
            return names.get(value.round() as usize).cloned().unwrap_or_default();
        }
        let shown: f64 =
            format!("{:.5e}", self.in_units(value)).parse().expect("it was just written");
        let is_decade = (shown.log10() - shown.log10().round()).abs() < 1e-6;
        match shown {
            _ if self.is_log && self.range.1 > 150.0 * self.range.0 && !is_decade => String::new(),
            _ if shown != 0.0 && !(1e-3..1e6).contains(&shown.abs()) => format!("{shown:e}"),
            _ => (shown + 0.0).to_string(),
        }
    }

    /// Where `value` lies, from 0 at the axis's start to 1 at its end.
    pub(super) fn share(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.is_log { value.ln() } else { value };
        (scaled(value) - scaled(self.range.0)) / (scaled(self.range.1) - scaled(self.range.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_of_shares_ends_at_the_whole() {
        for (least, from) in [(0.003, 0.002), (1.0, 0.5)] {
            assert_eq!(Axis::log_share("").fit([least, 1.0].into_iter()).range, (from, 1.0));
        }
    }
}
