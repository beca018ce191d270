//! A plain trace: a duration on each line, and comments after `#`.

use std::io::BufRead;

use settings::excerpt;

use super::input::{Fault, OnCell, each_line};

pub(super) fn read(text: impl BufRead, on_cell: OnCell) -> Result<(), Fault> {
    each_line(text, &mut |line| {
        let entry = line.split('#').next().unwrap_or_default().trim();
        // `1s 5ms` is a duration elsewhere, but here it could as well be two columns.
        if entry.split_whitespace().skip(1).any(|word| !word.starts_with(char::is_alphabetic)) {
            return Err(format!(
                "{:?} is more than one value: give one release time on each line",
                excerpt(entry)
            ));
        }
        if entry.is_empty() { Ok(()) } else { on_cell(entry) }
    })
}
