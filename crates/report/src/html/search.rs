//! The page of a search for the worst neighbour.

use maud::html;
use model::worst::Search;

use super::{command, document, figures, list, machine, table};
use crate::tables;
use crate::worst::{charts, details, headline, profile_table, warnings};

/// `experiment` is the text of `worst.toml`.
pub fn page(search: &Search, experiment: Option<&str>) -> String {
    let body = html! {
        (list("findings", &details(search)))
        (list("warnings", &warnings(search)))
        @if search.confirmed.is_some() { p { a href="winner/report.html" { "The winner's own report" } } }
        section {
            h2 { "Each shared resource" }
            (figures(&charts(search)))
            (table(&profile_table(search)))
            @for mark in tables::footnotes([profile_table(search)]) { p.note { (mark) } }
        }
        section {
            h2 { "To repeat it" }
            (machine(&search.header.provenance, search.gpu.iter()))
            @if let Some(text) = experiment { (command(["jostle", "run", "worst.toml"])) pre { (text) } }
        }
    };
    document(&search.name, &headline(search), &body)
}
