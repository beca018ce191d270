//! The column of times in a CSV file.

use std::io::{self, BufRead};

use csv::{ErrorKind, ReaderBuilder, StringRecord};
use itertools::Itertools;
use settings::excerpt;

use super::input::{Fault, OnCell};
use super::source::{Column, find_column};

/// The delimiter of the first line. Commas come last, since the others' cells may hold them unquoted.
fn delimiter(start: &[u8]) -> u8 {
    let mut lines = start.split(|&byte| byte == b'\n');
    let first = lines.find(|line| !line.trim_ascii().is_empty()).unwrap_or_default();
    let unquoted = first.trim_ascii().split(|&byte| byte == b'"').step_by(2).flatten();
    let is_used = |delimiter: &u8| unquoted.clone().contains(delimiter);
    [b'\t', b';', b'|'].into_iter().find(is_used).unwrap_or(b',')
}

/// Whether the first row's cell names its column. Every time has a digit.
fn is_heading(cell: &str, column: Option<&Column>) -> bool {
    let is_word = !cell.is_empty() && !cell.contains(|c: char| c.is_ascii_digit());
    matches!(column, Some(Column::Name(_))) || (is_word && cell.parse::<f64>().is_err())
}

pub(super) fn read(
    mut text: impl BufRead,
    column: Option<&Column>,
    on_cell: OnCell,
) -> Result<(), Fault> {
    let delimiter = delimiter(text.fill_buf().map_err(|error| Fault::unreadable(1, &error))?);
    let mut reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.chain(&b"\n"[..]));
    let (mut row, mut shape) = (StringRecord::new(), None);
    let mut read_row = |row: &StringRecord| {
        // Spreadsheets pad with rows of bare delimiters. A lone `""` is a missing cell.
        let is_blank = row.iter().all(|cell| cell.trim().is_empty());
        if is_blank && (row.len() > 1 || !row[0].is_empty()) {
            return Ok(());
        }
        let (index, width) =
            match shape {
                Some(shape) => shape,
                None => {
                    let names = Vec::from_iter(row.iter().map(str::trim));
                    let index = find_column(column, &names).map_err(|cause| {
 format!("{cause}; the first row must be the headings, unless `column` is a number")
})?;
                    shape = Some((index, row.len()));
                    if is_heading(names[index], column) {
                        return Ok(());
                    }
                    (index, row.len())
                }
            };
        if row.len() != width {
            let cells = excerpt(&row.iter().join(&char::from(delimiter).to_string()));
            return Err(format!(
                "the number of cells in {cells:?} is {}, and in the first row {width}: add any that is missing, and quote any that holds the delimiter",
                row.len()
            ));
        }
        on_cell(row[index].trim())
    };
    loop {
        let line = reader.position().line();
        let has_row = reader.read_record(&mut row).map_err(|error| match error.kind() {
            ErrorKind::Io(error) => Fault::unreadable(line, error),
            _ => Fault::unreadable(line, &io::ErrorKind::InvalidData.into()),
        })?;
        if !has_row {
            return Ok(());
        }
        // Every line has its own ending, so only a row with an open quote takes in the added one.
        let (_, added) = reader.get_ref().get_ref();
        if added.is_empty() {
            return Err(Fault { line, cause: "a quote is never closed".into() });
        }
        read_row(&row).map_err(|cause| {
            // The reader's own line for a row is that of any blank lines before it.
            let lines = 1 + row.as_slice().matches('\n').count() as u64;
            Fault { line: reader.position().line().saturating_sub(lines).max(line), cause }
        })?;
    }
}
