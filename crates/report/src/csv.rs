//! Any rows as CSV, with a column for each leaf of their JSON.

use std::io::Write;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

pub(crate) type Cells = IndexMap<String, String>;

/// A spreadsheet would take text that starts like a formula for one.
pub(crate) fn text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

fn flatten(name: String, value: Value, cells: &mut Cells) {
    let cell = match value {
        Value::Object(fields) => {
            let inner = |field| if name.is_empty() { field } else { format!("{name}.{field}") };
            return fields
                .into_iter()
                .for_each(|(field, value)| flatten(inner(field), value, cells));
        }
        leaf => cell(&leaf),
    };
    cells.insert(name, cell);
}

pub(crate) fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(string) => text(string),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            text(&items.iter().filter_map(Value::as_str).join(";"))
        }
        other => other.to_string(),
    }
}

pub(crate) fn cells(row: &impl Serialize) -> Result<Cells> {
    let mut cells = Cells::new();
    flatten(String::new(), serde_json::to_value(row)?, &mut cells);
    Ok(cells)
}

/// Every column that any of `rows` has, each after the one that it follows there.
pub(crate) fn columns(rows: &[Cells]) -> IndexSet<String> {
    let mut columns = IndexSet::new();
    for row in rows {
        let mut index = 0;
        for name in row.keys() {
            let found = columns.get_index_of(name);
            index = 1 + found.unwrap_or_else(|| columns.insert_before(index, name.clone()).0);
        }
    }
    columns
}

pub(crate) fn in_order<'a>(
    row: &'a Cells,
    columns: &'a IndexSet<String>,
) -> impl Iterator<Item = &'a str> {
    columns.iter().map(|name| row.get(name).map_or("", String::as_str))
}

pub fn write(rows: &[impl Serialize], out: impl Write) -> Result<()> {
    let rows: Vec<_> = rows.iter().map(cells).try_collect()?;
    let (columns, mut writer) = (columns(&rows), csv::Writer::from_writer(out));
    writer.write_record(columns.iter().map(|name| text(name)))?;
    rows.iter().try_for_each(|row| writer.write_record(in_order(row, &columns)))?;
    Ok(writer.flush()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn columns_line_up_and_text_never_becomes_a_formula() {
        let rows = [
            json!({"name": "=1+1", "last": -5}),
            json!({"name": "a,\"b\"", "inner": {"grid": [8, 4], "why": ["-x", "y"]}, "last": 0.5}),
        ];
        let mut out = Vec::new();
        super::write(&rows, &mut out).unwrap();
        let expected =
            "name,inner.grid,inner.why,last\n'=1+1,,,-5\n\"a,\"\"b\"\"\",\"[8,4]\",'-x;y,0.5\n";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
