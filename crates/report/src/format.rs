//! How numbers, text and tables are written.

use analysis::metrics::Unit;
use analysis::{Bound, Distribution, Estimate, Statistic};
use comfy_table::{CellAlignment, presets};
use itertools::Itertools;
use model::Nanos;
use serde_json::Value;
pub use settings::printable;

pub(crate) const LOWER_BOUND: &str = ">=";
const UPPER_BOUND: &str = "<=";
pub(crate) const TOO_FEW: &str = "*";
pub(crate) const ABSENT: &str = "-";

/// A swept value, without quotes.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// A number with at least three significant digits.
pub(crate) fn number(value: f64) -> String {
    number_with(value, 0)
}

fn number_with(value: f64, extra_digits: usize) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let decimals = (2 - value.abs().log10().floor() as i32).clamp(0, 9) as usize + extra_digits;
    format!("{value:.decimals$}")
}

/// A grid or a block, as `256` or `8x8x4`.
pub(crate) fn dimensions(sides: [u32; 3]) -> String {
    sides[..=sides.iter().rposition(|&side| side != 1).unwrap_or(0)].iter().join("x")
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A bandwidth in decimal units, as link speeds are.
pub(crate) fn bandwidth(bytes_per_s: f64) -> String {
    let (scale, unit) = if bytes_per_s >= 1e8 { (1e9, "GB/s") } else { (1e6, "MB/s") };
    format!("{} {unit}", number(bytes_per_s / scale))
}

/// A metric's value, with its unit.
pub(crate) fn quantity(value: f64, unit: Unit) -> String {
    quantity_with(value, unit, 0)
}

/// As [`quantity`], with more digits in a time or a plain number.
pub(crate) fn quantity_with(value: f64, unit: Unit, extra_digits: usize) -> String {
    match unit {
        Unit::Ns => format!("{:.extra_digits$}", Nanos(value.round() as i64)),
        Unit::JobsPerS => format!("{} jobs/s", number(value)),
        Unit::BytesPerS => bandwidth(value),
        Unit::Share => percent(value),
        Unit::Percent => format!("{value}%"),
        Unit::Count if value.fract() == 0.0 => value.to_string(),
        Unit::Count | Unit::Ratio => number_with(value, extra_digits),
    }
}

/// The fewest extra digits with which `show` writes two different values differently.
pub(crate) fn digits_to_differ(a: f64, b: f64, show: impl Fn(f64, usize) -> String) -> usize {
    // A whole number is written with no decimals, so 100 and 100.0 must count as the same.
    let digits =
        |text: String| match text.split(' ').next().and_then(|digits| digits.parse::<f64>().ok()) {
            Some(number) => format!("{number}{}", text.trim_start_matches(|c| c != ' ')),
            None => text,
        };
    (0..16).find(|&extra| digits(show(a, extra)) != digits(show(b, extra))).unwrap_or(0)
}

/// The mark that goes before a value with this bound.
pub(crate) fn bound_mark(bound: Bound) -> &'static str {
    match bound {
        Bound::Lower => LOWER_BOUND,
        Bound::Upper => UPPER_BOUND,
        Bound::Exact | Bound::Unknown => "",
    }
}

/// An estimate with its bound in words, for a sentence.
pub(crate) fn estimate(estimate: Estimate, unit: Unit) -> String {
    format!("{}{}", bound_words(estimate.bound), quantity(estimate.value, unit))
}

pub(crate) fn bound_words(bound: Bound) -> &'static str {
    match bound {
        Bound::Exact => "",
        Bound::Lower => "at least ",
        Bound::Upper => "at most ",
        Bound::Unknown => "perhaps ",
    }
}

/// A statistic with its marks.
pub(crate) fn statistic(distribution: Option<&Distribution>, statistic: Statistic) -> String {
    let Some((value, times)) = distribution.and_then(|times| Some((times.get(statistic)?, times)))
    else {
        return ABSENT.into();
    };
    marked(
        &value.to_string(),
        times.lower_bound.contains(&statistic),
        times.too_few.contains(&statistic),
    )
}

pub(crate) fn marked(value: &str, lower_bound: bool, too_few: bool) -> String {
    format!(
        "{}{value}{}",
        if lower_bound { LOWER_BOUND } else { "" },
        if too_few { TOO_FEW } else { "" }
    )
}

pub(crate) struct Table {
    pub(crate) header: Vec<String>,
    /// The first so many columns are text, and the rest numbers.
    pub(crate) text_columns: usize,
    pub(crate) rows: Vec<Vec<String>>,
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let header: Vec<_> = self.header.iter().map(String::as_str).collect();
        f.write_str(&table(&header, self.text_columns, self.rows.clone()))
    }
}

/// An indented table, with the first `text_columns` set left and the rest right.
pub fn table(header: &[&str], text_columns: usize, rows: Vec<Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table
        .column_iter_mut()
        .skip(text_columns)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.lines().map(|line| format!(" {}\n", line.trim_end())).collect()
}
