//! How numbers, text and tables are written.

use analysis::{Distribution, Statistic};
use comfy_table::{CellAlignment, presets};
use serde_json::Value;

pub(crate) const LOWER_BOUND: &str = ">=";
pub(crate) const TOO_FEW: &str = "*";
pub(crate) const ABSENT: &str = "-";

/// Users' text with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.trim().replace(char::is_control, " ")
}

/// A swept value, without quotes.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// At least three significant digits.
pub(crate) fn number(value: f64) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let decimals = (2 - value.abs().log10().floor() as i32).clamp(0, 9) as usize;
    format!("{value:.decimals$}")
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// In decimal units, as link speeds are.
pub(crate) fn bandwidth(bytes_per_s: f64) -> String {
    let (scale, unit) = if bytes_per_s >= 1e8 { (1e9, "GB/s") } else { (1e6, "MB/s") };
    format!("{} {unit}", number(bytes_per_s / scale))
}

/// A statistic with its marks.
pub(crate) fn statistic(distribution: Option<&Distribution>, statistic: Statistic) -> String {
    let Some((value, of)) = distribution.and_then(|of| Some((of.get(statistic)?, of))) else {
        return ABSENT.into();
    };
    marked(&value.to_string(), of.lower_bound.contains(&statistic), of.too_few.contains(&statistic))
}

pub(crate) fn marked(figure: &str, lower_bound: bool, too_few: bool) -> String {
    format!(
        "{}{figure}{}",
        if lower_bound { LOWER_BOUND } else { "" },
        if too_few { TOO_FEW } else { "" }
    )
}

pub(crate) struct Table {
    pub(crate) header: Vec<String>,
    /// The first so many are text, and the rest figures.
    pub(crate) text_columns: usize,
    pub(crate) rows: Vec<Vec<String>>,
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let header: Vec<_> = self.header.iter().map(String::as_str).collect();
        f.write_str(&table(&header, self.text_columns, self.rows.clone()))
    }
}

/// Indented, with the first `text_columns` set left and the rest right.
pub fn table(header: &[&str], text_columns: usize, rows: Vec<Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table
        .column_iter_mut()
        .skip(text_columns)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.lines().map(|line| format!(" {}\n", line.trim_end())).collect()
}
