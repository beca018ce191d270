//! The times in JSON lines or a JSON array, as they were written, so that no digit is lost.

use std::fmt;
use std::io::BufRead;

use serde::de::{Deserializer as _, Error as _, SeqAccess, Visitor};
use serde::{Deserialize, de};
use serde_json::Deserializer;
use serde_json::value::RawValue;
use settings::excerpt;

use super::input::{Fault, OnCell, each_line};
use super::source::{Column, find_column};

/// An object's fields in order, with any that are named twice.
struct Fields<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

/// The message of `error`, less the place that serde_json appends.
fn cause(error: &serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&place).into()
}

/// Reads one row: an object, or a bare time.
fn read_row(row: &str, column: Option<&Column>, on_cell: OnCell) -> Result<(), String> {
    let cell = if row.starts_with('{') || column.is_some() {
        let Fields(fields) = serde_json::from_str(row).map_err(|error| {
            format!("{} is not one JSON object: {}", excerpt(row), cause(&error))
        })?;
        let names = Vec::from_iter(fields.iter().map(|(name, _)| name.as_str()));
        fields[find_column(column, &names)?].1.get()
    } else {
        row
    };
    match cell {
        "null" => on_cell(""),
        _ if cell.starts_with('"') => {
            on_cell(serde_json::from_str::<String>(cell).map_err(|error| cause(&error))?.trim())
        }
        _ => on_cell(cell),
    }
}

pub(super) fn read_lines(
    text: impl BufRead,
    column: Option<&Column>,
    on_cell: OnCell,
) -> Result<(), Fault> {
    each_line(text, &mut |line| read_row(line, column, on_cell))
}

struct Items<'a> {
    column: Option<&'a Column>,
    on_cell: OnCell<'a>,
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        for number in 1u64.. {
            let Some(item) = items.next_element::<Box<RawValue>>()? else { break };
            read_row(item.get(), self.column, self.on_cell)
                .map_err(|cause| A::Error::custom(format!("item {number}: {cause}")))?;
        }
        Ok(())
    }
}

pub(super) fn read_array(
    text: impl BufRead,
    column: Option<&Column>,
    on_cell: OnCell,
) -> Result<(), Fault> {
    let mut json = Deserializer::from_reader(text);
    json.deserialize_seq(Items { column, on_cell }).and_then(|()| json.end()).map_err(|error| {
        // An array is often one long line.
        let place = if error.is_syntax() {
            format!(" at character {}", error.column())
        } else {
            String::new()
        };
        Fault { line: error.line().max(1) as u64, cause: cause(&error) + &place }
    })
}
