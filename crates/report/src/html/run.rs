//! The page of a run.

use maud::{Markup, html};

use super::{command, document, figures, list, machine, slowest_jobs, table, timeline};
use crate::headline::headline;
use crate::overview::Overview;
use crate::run::{PointDetail, RunReport};
use crate::{findings, tables, verdicts};

fn point(PointDetail { point, tasks, trace, charts }: &PointDetail, headline: &str) -> Markup {
    let mut findings = findings::of_point(&point.pooled);
    findings.retain(|finding| !headline.contains(finding));
    let trial = tasks.first().map(|records| records.trial);
    html! { section {
        h2 { @if point.params.0.is_empty() { "What happened" } @else { "Where " (point.params) } }
        (list("findings", &findings))
        @for metrics in tables::of_point(&point.pooled) { (table(&metrics)) }
        @if let Some(trial) = trial.filter(|_| !point.repeats.is_empty()) {
            p.note { "Tables and tails pool " (point.repeats.len()) " repeats. The rest is of the worst, repeat " (trial.repeat) "." }
        }
        (timeline::zoomable(trace, tasks))
        (figures(charts))
        (slowest_jobs::breakdown(trace, tasks))
    } }
}

impl RunReport<'_> {
    pub fn html(&self) -> String {
        page(self)
    }
}

fn page(RunReport { run, summary, overall, details }: &RunReport) -> String {
    let (passed, failed): (Vec<_>, Vec<_>) =
        verdicts::all(run, summary).partition(|(passed, _)| *passed);
    let [passed, failed] = [passed, failed]
        .map(|verdicts| Vec::from_iter(verdicts.into_iter().map(|(_, words)| words)));
    let status = findings::status_note(summary.status, summary.error.as_deref());
    let skipped = summary.points.iter().filter(|point| !point.elsewhere).filter_map(|point| {
        let location = if point.params.0.is_empty() {
            String::new()
        } else {
            format!(" where {}", point.params)
        };
        Some(format!("Nothing was measured{location}: {}.", point.skipped.as_ref()?))
    });
    let warnings = status.into_iter().chain(findings::warnings(summary)).chain(skipped);
    let measured = summary.points.iter().filter(|point| !point.pooled.tasks.is_empty()).count();
    let marks =
        tables::footnotes(details.iter().flat_map(|detail| tables::of_point(&detail.point.pooled)));
    let lock = run.devices.iter().find_map(|gpu| gpu.nvml.clock_lock).map(|lock| lock.option());
    let shard = run.experiment.shard.map(|shard| shard.to_string());
    let overrides = run.experiment.overrides.iter().flat_map(|option| ["--set", option]);
    let lock = lock.iter().flat_map(|lock| ["--lock-clocks", lock]);
    let shard = shard.iter().flat_map(|shard| ["--shard", shard]);

    let (across, telemetry): (Vec<_>, Vec<_>) = overall
        .iter()
        .cloned()
        .partition(|chart| chart.id.starts_with("sweep") || chart.id.starts_with("claim"));
    let headline = headline(run, summary);
    let overview = Overview::new(run, summary);
    let body = html! {
        (list("failed", &failed))
        (list("passed", &passed))
        (list("warnings", &Vec::from_iter(warnings)))
        @if summary.points.len() > 1 { section {
            h2 { "Across the sweep" }
            @for part in &overview.tables { (table(part)) }
            @for note in &overview.notes { p.note { (note) } }
            (figures(&across))
            @if details.len() < measured { p.note { "Of " (measured) " points, the " (details.len()) " that fared worst follow." } }
        } }
        @for detail in details { (point(detail, &headline)) }
        @for mark in marks { p.note { (mark) } }
        @if !telemetry.is_empty() { section { h2 { "The GPU meanwhile" } (figures(&telemetry)) } }
        section {
            h2 { "To repeat it" }
            (machine(&run.header.provenance, run.devices.iter()))
            (command(["jostle", "run", "experiment.toml"].into_iter().chain(overrides).chain(shard).chain(lock)))
            pre { (run.experiment.source) }
        }
    };
    document(&findings::title(run), &headline, &body)
}
