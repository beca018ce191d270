//! `report.html`: one file that needs nothing else. Maud escapes everything but what is marked.

pub(crate) mod bench;
pub(crate) mod fingerprint;
mod run;
pub(crate) mod search;
mod slowest_jobs;
mod timeline;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use model::facts::{GpuFacts, Machine};
use model::header::Provenance;
use settings::units::show_size;

use crate::chart::Chart;
use crate::format::Table;

/// The most rows of a table, and items of a list. The folder's JSON has the rest.
const MOST_ROWS: usize = 1000;

fn document(title: &str, finding: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                p.name { (title) }
                h1 { (finding) }
                (body)
                script { (PreEscaped(include_str!("timeline.js"))) }
            }
        }
    };
    page.into_string()
}

fn and_more(count: usize) -> Markup {
    html! { @if count > MOST_ROWS { p.note { "And " (count - MOST_ROWS) " more, which the folder's JSON has." } } }
}

fn list(class: &str, items: &[String]) -> Markup {
    html! {
        @if !items.is_empty() { ul class=(class) { @for item in items.iter().take(MOST_ROWS) { li { (item) } } } }
        (and_more(items.len()))
    }
}

fn table(Table { header, text_columns, rows }: &Table) -> Markup {
    let class = |column: usize| (column < *text_columns).then_some("text");
    html! {
        div.scrolls { table {
            tr { @for (column, name) in header.iter().enumerate() { th class=[class(column)] { (name) } } }
            @for row in rows.iter().take(MOST_ROWS) {
                tr { @for (column, cell) in row.iter().enumerate() { td class=[class(column)] { (cell) } } }
            }
        } }
        (and_more(rows.len()))
    }
}

fn figures(charts: &[Chart]) -> Markup {
    html! { div.figures { @for chart in charts {
        figure id=(chart.id) { h4 { (chart.title) } (PreEscaped(chart.svg())) figcaption { (chart.caption) } }
    } } }
}

fn machine<'a>(
    Provenance { jostle, started, machine }: &Provenance,
    gpus: impl Iterator<Item = &'a GpuFacts>,
) -> Markup {
    let Machine { host, kernel, arch, cores } = machine;
    let known = |value: Option<u32>, words: &str, unit: &str| {
        value.map(|value| format!("; {words} {value} {unit}")).unwrap_or_default()
    };
    html! { dl {
        dt { "When" } dd { (started) ", with Jostle " (jostle) }
        dt { "Host" } dd { (host) ": Linux " (kernel) ", " (arch) ", " (cores.len()) " cores" }
        @for gpu in gpus {
            dt { "GPU" }
            dd {
                (crate::findings::describe_gpu(gpu)) "; " (gpu.sms) " SMs; " (show_size(gpu.memory_bytes))
                (known(gpu.nvml.max_sm_clock_mhz, "SM clock up to", "MHz"))
                (known(gpu.nvml.power_limit_mw.map(|limit| limit / 1000), "power limit", "W"))
                "; " (gpu.id)
            }
        }
    } }
}

/// A command line that a shell reads back as these words.
fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> Markup {
    html! { pre { (shlex::try_join(words).unwrap_or_default()) } }
}
