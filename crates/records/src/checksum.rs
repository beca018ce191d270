//! A checksum on each batch of rows, so that damage within a file is never read as a measurement.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};

const COLUMN: &str = "crc";

/// The CRC-32 of the first `count` columns and their names.
fn crc(batch: &RecordBatch, count: usize) -> u32 {
    let mut sum = crc32fast::Hasher::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()).take(count) {
        let column = column.to_data();
        sum.update(field.name().as_bytes());
        let nulls = column.nulls().map(|nulls| nulls.buffer());
        column.buffers().iter().chain(nulls).for_each(|buffer| sum.update(buffer));
    }
    sum.finalize()
}

/// Adds a last column, in which every row has the checksum of the others.
pub(crate) fn append(batch: &RecordBatch) -> Result<RecordBatch> {
    let sums: ArrayRef =
        Arc::new(UInt32Array::from_value(crc(batch, batch.num_columns()), batch.num_rows()));
    let fields = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns =
        fields.map(|(field, column)| (field.name().as_str(), column.clone(), field.is_nullable()));
    Ok(RecordBatch::try_from_iter_with_nullable(columns.chain([(COLUMN, sums, false)]))?)
}

/// Whether a batch has the checksum that it was written with. One that was written with none passes.
pub(crate) fn matches(batch: &RecordBatch) -> bool {
    let Ok(place) = batch.schema_ref().index_of(COLUMN) else { return true };
    let sums = batch.column(place).as_primitive_opt::<UInt32Type>();
    sums.is_some_and(|sums| sums.values().first() == Some(&crc(batch, place)))
}
