//! A run's records as CSV, with every stamp on the host's clock.

use std::io::Write;

use analysis::trace::TaskRecords;
use analysis::{Failure, Summary};
use anyhow::Result;
use model::rows::{BlockRow, IntervalRow, PageRow, TelemetryRow};
use model::run::{Recording, Run, Trial};
use records::RunFolder;
use serde::Serialize;
use serde_json::json;

use crate::csv::{cell, text};

pub const TABLES: [&str; 6] = ["summary", "jobs", "intervals", "blocks", "pages", "telemetry"];

/// Writes rows that each start with their trial, its swept values, and their task or GPU.
struct TableWriter<'a, W: Write> {
    writer: csv::Writer<W>,
    run: &'a Run,
}

impl<'a, W: Write> TableWriter<'a, W> {
    fn new(run: &'a Run, out: W, columns: &str) -> Result<Self> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
        let params = run
            .experiment
            .points
            .first()
            .into_iter()
            .flat_map(|point| point.params.0.keys())
            .map(|key| format!("params.{key}"));
        let fixed = |names: &str| names.split(' ').map(String::from).collect::<Vec<_>>();
        writer.write_record(
            fixed("trial point repeat solo").into_iter().chain(params).chain(fixed(columns)),
        )?;
        Ok(Self { writer, run })
    }

    fn add(
        &mut self,
        number: usize,
        trial: &Trial,
        owner: &str,
        rows: impl Iterator<Item = impl Serialize>,
    ) -> Result<()> {
        let params = self.run.experiment.points[trial.point].params.0.values();
        let start = (
            number,
            trial.point,
            trial.repeat,
            trial.solo,
            params.map(cell).collect::<Vec<_>>(),
            text(owner),
        );
        rows.into_iter().try_for_each(|row| Ok(self.writer.serialize((&start, row))?))
    }

    fn of_tasks<I: Iterator<Item: Serialize>>(
        mut self,
        folder: &'a RunFolder,
        rows: impl Fn(TaskRecords<'a>) -> Result<I>,
    ) -> Result<()> {
        for (number, trial) in self.run.trials.iter().enumerate() {
            for records in TaskRecords::all(folder, number, trial)? {
                self.add(number, trial, &records.task.name, rows(records)?)?;
            }
        }
        Ok(self.writer.flush()?)
    }
}

/// `table` is one of [`TABLES`].
pub fn write(table: &str, run: &Run, folder: &RunFolder, out: impl Write) -> Result<()> {
    match table {
        "jobs" => {
            let columns = "task job release_ns issue_ns device_start_ns device_end_ns done_ns response_ns finished scheduled held_up cycles work first_byte_ns failure";
            TableWriter::new(run, out, columns)?.of_tasks(folder, |records| {
                Ok(records.jobs()?.map(move |job| {
                    let (since, stamps) = (
                        |time| time - records.trial.start,
                        [job.device_start, job.device_end]
                            .map(|stamp| stamp.map(|stamp| records.at(stamp))),
                    );
                    let has_response =
                        job.failure.is_none() && records.task.records != Recording::Progress;
                    let times = (
                        since(job.release),
                        job.issue.map(since),
                        stamps,
                        since(job.done),
                        has_response.then(|| job.done - job.release),
                    );
                    let reply = (
                        job.first_byte.filter(|_| has_response).map(|time| time - job.release),
                        job.failure.map(|code| Failure(code).to_string()),
                    );
                    (
                        job.job,
                        times,
                        job.finished,
                        job.scheduled,
                        job.held_up,
                        job.cycles,
                        job.work,
                        reply,
                    )
                }))
            })
        }
        "intervals" => TableWriter::new(run, out, "task index start_ns end_ns first last")?
            .of_tasks(folder, |records| {
                Ok(records.rows()?.map(move |row: IntervalRow| {
                    (row.index, records.at(row.start), records.at(row.end), row.first, row.last)
                }))
            }),
        "blocks" => TableWriter::new(run, out, "task job step block sm start_ns end_ns")?.of_tasks(
            folder,
            |records| {
                Ok(records.rows()?.map(move |row: BlockRow| {
                    (
                        row.job,
                        row.step,
                        row.block,
                        row.sm,
                        records.at(row.start),
                        records.at(row.end),
                    )
                }))
            },
        ),
        "pages" => {
            TableWriter::new(run, out, "task job page arrived_ns")?.of_tasks(folder, |records| {
                Ok(records.rows()?.map(move |row: PageRow| {
                    (
                        row.job,
                        row.page,
                        records.arrival(&row).map(|time| time - records.trial.start),
                    )
                }))
            })
        }
        "telemetry" => telemetry(run, folder, out),
        _ => summary(&analysis::summarise(run, folder)?, out),
    }
}

fn telemetry(run: &Run, folder: &RunFolder, out: impl Write) -> Result<()> {
    let mut table = TableWriter::new(
        run,
        out,
        "gpu time_ns sm_clock_mhz memory_clock_mhz power_mw temperature_c utilization throttle_reasons",
    )?;
    for (number, trial) in run.trials.iter().enumerate() {
        for (index, gpu) in run.devices.iter().enumerate() {
            let rows = folder.rows(number, index)?.map(|row: TelemetryRow| {
                let reasons = row.throttles().collect::<Vec<_>>().join(";");
                (
                    row.time - trial.start,
                    row.sm_clock_mhz,
                    row.memory_clock_mhz,
                    row.power_mw,
                    row.temperature_c,
                    row.utilization,
                    reasons,
                )
            });
            table.add(number, trial, &gpu.id.to_string(), rows)?;
        }
    }
    Ok(table.writer.flush()?)
}

/// A line for each task at each point, or for a point that has none.
fn summary(summary: &Summary, out: impl Write) -> Result<()> {
    let mut rows = Vec::new();
    for (number, point) in summary.points.iter().enumerate() {
        let mut shared = json!({ "point": number, "params": point.params });
        if point.pooled.tasks.is_empty() {
            shared["skipped"] = json!(point.skipped);
            rows.push(shared.clone());
        }
        for (name, task) in &point.pooled.tasks {
            let parts = [
                shared.clone(),
                json!({ "task": name }),
                json!(task),
                json!({ "switch_ns": point.pooled.switch_ns, "clock_error_ns": point.pooled.clock_error_ns }),
            ];
            let fields =
                parts.into_iter().flat_map(|part| part.as_object().cloned().unwrap_or_default());
            rows.push(fields.filter(|(_, value)| !value.is_null()).collect());
        }
    }
    crate::csv::write(&rows, out)
}
