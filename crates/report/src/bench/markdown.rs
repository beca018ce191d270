//! The harness's results as Markdown, which also reads well on a terminal.

use comfy_table::{CellAlignment, presets};
use itertools::Itertools;
use model::bench::Bench;

use super::sections::{conditions, sections};
use crate::findings;
use crate::format::{TOO_FEW, Table, printable};

/// Escapes what could start markup, and no more, so that the text still reads as it is.
fn escape(text: &str) -> String {
    let text = printable(text);
    let is_word = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
    let escaped = text.char_indices().map(|(at, c)| {
        let (before, after) =
            (text[..at].chars().next_back(), text[at + c.len_utf8()..].chars().next());
        let is_markup = match c {
            '\\' | '|' | '<' | '&' | '~' | '$' => true,
            '`' => text.contains(['<', '|', '\\']),
            '*' | '_' => !is_word(before) && after.is_some_and(|after| after != ' '),
            ']' => matches!(after, Some('(' | '[' | ':')),
            _ => false,
        };
        format!("{}{c}", if is_markup { "\\" } else { "" })
    });
    escaped.collect()
}

pub fn markdown(bench: &Bench) -> String {
    let mut parts = vec![format!("# {}", escape(&bench.name)), escape(&conditions(bench))];
    let mut too_few = false;
    for section in sections(bench) {
        parts.push(format!("## {}", escape(&section.title)));
        parts.push(escape(&section.finding.iter().chain(&section.check).join(" ")));
        let Table { header, rows, .. } = section.table();
        too_few |= rows.iter().flatten().any(|cell| cell.ends_with(TOO_FEW));
        if !rows.is_empty() {
            let (mut table, cells) = (comfy_table::Table::new(), |row: Vec<String>| {
                row.iter().map(|cell| escape(cell)).collect_vec()
            });
            table
                .load_style(presets::ASCII_MARKDOWN)
                .set_header(cells(header))
                .add_rows(rows.into_iter().map(cells));
            table
                .column_iter_mut()
                .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
            parts.push(table.to_string());
        }
        parts.push(section.notes.iter().map(|note| format!("- {}", escape(note))).join("\n"));
    }
    parts.extend(
        too_few.then(|| format!("A p99 marked {TOO_FEW} has too few samples behind it to trust.")),
    );
    parts.extend(bench.warnings.iter().map(|warning| escape(&format!("Warning: {warning}."))));
    parts.extend(
        findings::status_note(bench.header.status, bench.header.error.as_deref())
            .as_deref()
            .map(escape),
    );
    parts.iter().filter(|part| !part.is_empty()).join("\n\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::escape;

    #[test]
    fn text_cannot_break_a_table_or_become_a_tag_or_a_link() {
        assert_eq!(escape("a|b\n<img> [x](y) *z* _w_"), r"a\|b \<img> [x\](y) \*z* \_w_");
        assert_eq!(escape("l2_hit_rate [8,8] 12 us* `op`"), "l2_hit_rate [8,8] 12 us* `op`");
    }
}
