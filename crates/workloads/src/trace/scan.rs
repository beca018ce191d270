//! One pass over a trace, which checks every row and keeps the first.

use std::cell::Cell;
use std::fs::File;
use std::io::BufRead;
use std::path::Path;
use std::sync::Arc;

use model::Nanos;
use settings::{excerpt, units};

use super::input::{self, Fault, OnCell};
use super::source::{Layout, Source};
use super::timestamp::{self, Form};
use super::{csv_rows, duration_lines, json_rows};

/// The most releases that a task takes from a trace in one trial, over all its copies.
pub(super) const MOST_RELEASES: usize = 1_000_000;

#[derive(Clone, Debug)]
pub(crate) struct Scan {
    /// As many times as a trial can take and one more, or all if there are fewer.
    pub(super) times: Arc<Vec<Nanos>>,
    pub(crate) rows: u64,
}

/// The release times so far.
#[derive(Default)]
struct Times {
    kept: Vec<Nanos>,
    rows: u64,
    latest: Nanos,
    first: Option<(Form, i128)>,
}

impl Times {
    fn push(&mut self, time: Nanos) {
        if self.kept.len() <= MOST_RELEASES {
            self.kept.push(time);
        }
        (self.latest, self.rows) = (time, self.rows + 1);
    }

    fn add_duration(&mut self, cell: &str) -> Result<(), String> {
        let time = units::duration(cell)?;
        if time < self.latest {
            return Err(format!("{} is earlier than the release before it", excerpt(cell)));
        }
        self.push(time);
        Ok(())
    }

    fn add_cell(&mut self, cell: &str, layout: &Layout) -> Result<(), String> {
        let refuse = |cause: &str| format!("{:?} {cause}", excerpt(cell));
        let (form, nanos) = timestamp::read(cell, layout.unit)?;
        let (first_form, first) = *self.first.get_or_insert((form, nanos));
        if form != first_form {
            let (own, first) = (form.name(), first_form.name());
            return Err(refuse(&format!("is {own}, but the first row is {first}: use one form")));
        }
        let latest = i128::from(self.latest.0);
        let time = match layout.gaps {
            true if form != Form::Length => {
                return Err(refuse("is a date, which cannot be a gap: leave `gaps` out"));
            }
            true if nanos < 0 => {
                return Err(refuse("is a negative gap: sort the rows before taking their gaps"));
            }
            true => latest.saturating_add(nanos),
            false => nanos.saturating_sub(first),
        };
        if time < latest {
            let or_gaps = if form == Form::Length { ", or set `gaps = true` for gaps" } else { "" };
            let cause = format!("is earlier than the row before it: sort the rows{or_gaps}");
            return Err(refuse(&cause));
        }
        let time = i64::try_from(time)
            .map_err(|_| refuse("is centuries after the first row: check `unit` and `gaps`"))?;
        self.push(Nanos(time));
        Ok(())
    }
}

/// Reads CSV, JSON lines or a JSON array, as the first character shows.
fn read_rows(mut text: impl BufRead, layout: &Layout, on_cell: OnCell) -> Result<(), Fault> {
    let start = text.fill_buf().map_err(|error| Fault::unreadable(1, &error))?;
    let column = layout.column.as_ref();
    match start.trim_ascii_start().first() {
        Some(b'[') => json_rows::read_array(text, column, on_cell),
        Some(b'{') => json_rows::read_lines(text, column, on_cell),
        _ => csv_rows::read(text, column, on_cell),
    }
}

/// `path` is where the file of `source` is.
pub(crate) fn scan(path: &Path, source: &Source) -> Result<Scan, String> {
    let name = path.display();
    // A pipe would not do: the checksum, and each trial of a search, read the trace again.
    if !path.is_file() {
        let or_word = "expected \"periodic\", \"poisson\" or a file, and ";
        let or_word = if source.layout.is_none() { or_word } else { "" };
        return Err(format!("{or_word}there is no regular file {name}"));
    }
    let (row_bytes, mut times) = (Cell::new(0), Times::default());
    let text = File::open(path)
        .and_then(|file| input::open(file, &row_bytes))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    let mut on_cell = |cell: &str| {
        row_bytes.set(0);
        match &source.layout {
            Some(layout) => times.add_cell(cell, layout),
            None => times.add_duration(cell),
        }
    };
    let read = match &source.layout {
        Some(layout) => read_rows(text, layout, &mut on_cell),
        None => duration_lines::read(text, &mut on_cell),
    };
    read.map_err(|Fault { line, cause }| {
        let or_table = "; for CSV, JSON or bare numbers, write `arrivals = { file, column, unit }`";
        let or_table = if source.layout.is_none() && times.rows == 0 { or_table } else { "" };
        format!("{name}:{line}: {cause}{or_table}")
    })?;
    if times.rows == 0 {
        return Err(format!("{name} holds no release times"));
    }
    Ok(Scan { times: times.kept.into(), rows: times.rows })
}
