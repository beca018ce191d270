//! A run's summary as text.

use analysis::{PointSummary, Summary};
use itertools::Itertools;
use model::run::Run;

use crate::format::printable;
use crate::headline::headline;
use crate::overview::Overview;
use crate::{findings, tables, verdicts};

pub fn render(run: &Run, summary: &Summary) -> String {
    let mut sections = vec![heading(run)];
    let in_shard = summary.points.iter().enumerate().filter(|(_, point)| !point.elsewhere);
    sections.extend(
        in_shard
            .map(|(number, summarised)| point(summarised, &verdicts::failed_at(summary, number))),
    );
    let Overview { tables: parts, notes } = Overview::new(run, summary);
    if !parts.is_empty() {
        let notes = notes.iter().map(|note| format!("  {}\n", printable(note))).join("");
        sections.push(format!("Across the sweep\n{}{notes}", parts.iter().join("\n")));
    }
    let marks =
        tables::footnotes(summary.points.iter().flat_map(|point| tables::of_point(&point.pooled)));
    sections.push(marks.into_iter().map(|mark| mark + "\n").collect());

    let verdicts = verdicts::all(run, summary).map(|(_, words)| words);
    let status = findings::status_note(summary.status, summary.error.as_deref());
    sections.push(
        findings::warnings(summary)
            .chain(verdicts)
            .chain(status)
            .map(|line| printable(&line) + "\n")
            .collect(),
    );
    // The findings of a single point say the same already.
    let is_sweep = summary.points.iter().filter(|point| !point.pooled.tasks.is_empty()).count() > 1;
    sections.extend(is_sweep.then(|| printable(&headline(run, summary)) + "\n"));
    sections.iter().filter(|section| !section.is_empty()).join("\n")
}

fn heading(run: &Run) -> String {
    let gpus = run.devices.iter().map(findings::describe_gpu);
    let on_cpu = run.tasks().any(|(_, task)| task.facts.gpu.is_none());
    let cpu = on_cpu.then(|| {
        format!(
            "the CPU ({} cores, Linux {})",
            run.header.provenance.machine.cores.len(),
            run.header.provenance.machine.kernel
        )
    });
    let devices = gpus.chain(cpu).join("; ");
    let measured =
        if devices.is_empty() { String::new() } else { format!("Measured on {devices}\n") };
    let shard_note = run.experiment.shard.map(|shard| {
        format!("This is shard {shard}. Any expectations are judged by `jostle merge`.\n")
    });
    let shard_note = shard_note.unwrap_or_default();
    format!("{}\n{measured}{shard_note}", printable(&findings::title(run)))
}

/// `failed` are the expectations that do not hold there.
fn point(point: &PointSummary, failed: &[&str]) -> String {
    let repeats =
        (!point.repeats.is_empty()).then(|| format!("{} repeats, pooled", point.repeats.len()));
    let params = (!point.params.0.is_empty()).then(|| printable(&point.params.to_string()));
    let title = params.into_iter().chain(repeats).join("; ");
    let mut text = if title.is_empty() { title } else { title + "\n" };
    if let Some(reason) = &point.skipped {
        return text + &format!("  Skipped: {}.\n", printable(reason));
    }
    text.extend(tables::of_point(&point.pooled).map(|table| table.to_string()));
    text.extend(
        findings::of_point(&point.pooled)
            .iter()
            .map(|sentence| format!("  {}\n", printable(sentence))),
    );
    if !failed.is_empty() && !point.params.0.is_empty() {
        text += &format!("  FAILED here: {}.\n", printable(&failed.join(", ")));
    }
    text
}
