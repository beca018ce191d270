//! Each row type's Arrow columns, declared once for both writing and reading.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt32Array, UInt64Array,
};
use model::bench::SampleRow;
use model::rows::{BlockRow, IntervalRow, JobRow, PageRow, TelemetryRow};
use model::{GpuTime, HostTime, Nanos};

/// A row that has a file of its own for each task, or for each GPU.
pub trait Row: Copy {
    /// The table's name, which is part of its file's name.
    const TABLE: &str;

    fn to_batch(rows: &[Self]) -> Result<RecordBatch>;
    fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>>;

    /// Whether this checkpoint is of the row that comes after the table's `last`.
    fn continues(&self, _last: Option<&Self>) -> bool {
        false
    }
}

/// A field of a row.
trait Cell: Copy {
    type Raw;
    type Column: Array + FromIterator<Option<Self::Raw>> + 'static;
    /// What stands for no value, if the column can be null. Older files may lack such a column.
    const NULL: Option<Self> = None;

    fn to_raw(self) -> Option<Self::Raw>;
    fn get(column: &Self::Column, index: usize) -> Self;
}

macro_rules! cells {
    ($($type:ty: $column:ty, $raw:ty, $unwrap:expr, $wrap:expr;)+) => {$(
        impl Cell for $type {
            type Raw = $raw;
            type Column = $column;

            fn to_raw(self) -> Option<$raw> {
                Some($unwrap(self))
            }
            fn get(column: &$column, index: usize) -> Self {
                $wrap(column.value(index))
            }
        }
    )+};
}

cells! {
    bool: BooleanArray, bool, bool::from, bool::from;
    u32: UInt32Array, u32, u32::from, u32::from;
    u64: UInt64Array, u64, u64::from, u64::from;
    HostTime: Int64Array, i64, |HostTime(nanos)| nanos, HostTime;
    Nanos: Int64Array, i64, |Nanos(nanos)| nanos, Nanos;
    GpuTime: UInt64Array, u64, |GpuTime(nanos)| nanos, GpuTime;
}

impl<T: Cell> Cell for Option<T> {
    type Raw = T::Raw;
    type Column = T::Column;
    const NULL: Option<Self> = Some(None);

    fn to_raw(self) -> Option<T::Raw> {
        self?.to_raw()
    }
    fn get(column: &T::Column, index: usize) -> Self {
        column.is_valid(index).then(|| T::get(column, index))
    }
}

fn write<R, T: Cell>(
    name: &'static str,
    rows: &[R],
    field: impl Fn(&R) -> T,
) -> (&'static str, ArrayRef, bool) {
    (
        name,
        Arc::new(rows.iter().map(|row| field(row).to_raw()).collect::<T::Column>()),
        T::NULL.is_some(),
    )
}

fn read<'a, T: Cell>(
    batch: &'a RecordBatch,
    name: &str,
) -> Result<impl Fn(usize) -> T + use<'a, T>> {
    let found = batch.column_by_name(name);
    let column = found.and_then(|column| column.as_any().downcast_ref::<T::Column>());
    ensure!(
        column.is_some() || (found.is_none() && T::NULL.is_some()),
        "the column `{name}` is missing, or of another type"
    );
    Ok(move |index| {
        column.map(|column| T::get(column, index)).or(T::NULL).expect("one of them is there")
    })
}

macro_rules! table {
    ($row:ident in $table:literal { $($field:ident: $name:literal),+ $(,)? } $($method:item)?) => {
        impl Row for $row {
            const TABLE: &str = $table;

            fn to_batch(rows: &[Self]) -> Result<RecordBatch> {
                Ok(RecordBatch::try_from_iter_with_nullable([$(write($name, rows, |row| row.$field)),+])?)
            }
            fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>> {
                $(let $field = read(batch, $name)?;)+
                Ok((0..batch.num_rows()).map(|index| Self { $($field: $field(index)),+ }).collect())
            }
            $($method)?
        }
    };
}

table!(JobRow in "jobs" {
    job: "job",
    release: "release_ns",
    issue: "issue_ns",
    done: "done_ns",
    finished: "finished",
    scheduled: "scheduled",
    held_up: "held_up",
    device_start: "device_start_raw",
    device_end: "device_end_raw",
    cycles: "cycles",
    work: "work",
    first_byte: "first_byte_ns",
    failure: "failure",
});

table!(IntervalRow in "intervals" { index: "index", start: "start_raw", end: "end_raw", first: "first", last: "last" }
    fn continues(&self, last: Option<&Self>) -> bool {
        last.map_or(self.index == 0, |last| self.index == last.index + 1 && self.start >= last.end)
    }
);

table!(BlockRow in "blocks" { job: "job", step: "step", block: "block", sm: "sm", start: "start_raw", end: "end_raw" });

table!(PageRow in "pages" { job: "job", page: "page", seen_by_cpu: "arrived_ns", seen_by_gpu: "arrived_raw" });

table!(TelemetryRow in "telemetry" {
    time: "time_ns",
    sm_clock_mhz: "sm_clock_mhz",
    memory_clock_mhz: "memory_clock_mhz",
    power_mw: "power_mw",
    temperature_c: "temperature_c",
    utilization: "utilization",
    throttle_reasons: "throttle_reasons",
});

table!(SampleRow in "samples" {
    row: "row",
    beside: "beside",
    warm_up: "warm_up",
    throttled: "throttled",
    time_ns: "time_ns",
    host_ns: "host_ns",
    sm_clock_mhz: "sm_clock_mhz",
    throttle_reasons: "throttle_reasons",
    accesses: "accesses",
    cycles: "cycles",
});
