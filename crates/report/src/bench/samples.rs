//! Every timed launch as CSV, with the configuration that it belongs to.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use model::bench::{Bench, Row, SampleRow};
use model::rows::throttles;
use records::RunFolder;
use serde_json::json;

use crate::csv::{Cells, cells, columns, in_order};

fn identity(Row { benchmark, device, params, candidate, .. }: &Row) -> Result<Cells> {
    let mut fields = json!({ "benchmark": benchmark, "device": device, "params": params });
    if let Some(candidate) = candidate {
        fields["candidate"] = json!({ "blocks": candidate.blocks, "threads": candidate.threads });
    }
    cells(&fields)
}

fn sample_cells(sample: &SampleRow) -> Result<Cells> {
    let mut cells = cells(sample)?;
    cells["throttle_reasons"] = throttles(sample.throttle_reasons.unwrap_or(0)).join(";");
    Ok(cells)
}

pub fn write_samples(bench: &Bench, folder: &RunFolder, out: impl Write) -> Result<()> {
    let identities: Vec<_> = bench.rows.iter().map(identity).try_collect()?;
    let (columns, mut writer) = (columns(&identities), csv::Writer::from_writer(out));
    writer.write_record(columns.iter().chain(sample_cells(&SampleRow::default())?.keys()))?;
    let mut write = |sample: SampleRow| -> Result<()> {
        // A killed session may have stored the samples of a row, and not yet the row.
        let Some(identity) = identities.get(sample.row as usize) else { return Ok(()) };
        let measured = sample_cells(&sample)?;
        Ok(writer.write_record(
            in_order(identity, &columns).chain(measured.values().map(String::as_str)),
        )?)
    };
    let mut written = Ok(());
    folder.read_samples(|sample| {
        if written.is_ok() {
            written = write(sample);
        }
    })?;
    written.and_then(|()| Ok(writer.flush()?))
}
