//! Rows to and from Arrow IPC streams, which stay readable up to wherever a killed run left them.

use std::fs::File;
use std::io::{BufWriter, ErrorKind};
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use model::rows::{BlockRow, IntervalRow, JobRow, PageRow, Rows};

use crate::seal::{is_intact, seal};
use crate::{Row, RunFolder};

/// One table's file, made when its first rows come.
pub struct TableWriter<R> {
    path: PathBuf,
    writer: Option<StreamWriter<BufWriter<File>>>,
    written: u64,
    row: PhantomData<R>,
}

impl<R: Row> TableWriter<R> {
    /// `owner` is the number of the task, or of the GPU for telemetry.
    pub fn new(folder: &RunFolder, trial: usize, owner: usize) -> Result<Self> {
        folder.create_trial(trial)?;
        Ok(Self {
            path: folder.table_path::<R>(trial, owner),
            writer: None,
            written: 0,
            row: PhantomData,
        })
    }

    /// Writes `rows`, and empties it.
    pub fn append(&mut self, rows: &mut Vec<R>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let batch = seal(&R::to_batch(rows)?)?;
        let mut write = || -> Result<()> {
            let writer = match &mut self.writer {
                Some(writer) => writer,
                none => none.insert(StreamWriter::try_new_buffered(
                    File::create_new(&self.path)?,
                    &batch.schema(),
                )?),
            };
            writer.write(&batch)?;
            Ok(writer.flush()?)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))?;
        self.written += rows.len() as u64;
        rows.clear();
        Ok(())
    }

    /// Ends the stream, and returns how many rows it holds.
    pub fn finish(self) -> Result<u64> {
        let finished = self.writer.map(StreamWriter::into_inner).transpose();
        finished
            .map(|_| self.written)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Writes one task's records for one trial.
pub struct TaskWriter {
    /// Rows that the next [`flush`](Self::flush) will write.
    pub pending: Rows,
    jobs: TableWriter<JobRow>,
    intervals: TableWriter<IntervalRow>,
    blocks: TableWriter<BlockRow>,
    pages: TableWriter<PageRow>,
}

impl TaskWriter {
    pub fn new(folder: &RunFolder, trial: usize, task: usize) -> Result<Self> {
        Ok(Self {
            pending: Rows::default(),
            jobs: TableWriter::new(folder, trial, task)?,
            intervals: TableWriter::new(folder, trial, task)?,
            blocks: TableWriter::new(folder, trial, task)?,
            pages: TableWriter::new(folder, trial, task)?,
        })
    }

    pub fn flush(&mut self) -> Result<()> {
        self.jobs.append(&mut self.pending.jobs)?;
        self.intervals.append(&mut self.pending.intervals)?;
        self.blocks.append(&mut self.pending.blocks)?;
        self.pages.append(&mut self.pending.pages)
    }

    /// Flushes and ends each stream. Returns how many rows of jobs, intervals and pages were written.
    pub fn finish(mut self) -> Result<[u64; 3]> {
        self.flush()?;
        self.blocks.finish()?;
        Ok([self.jobs.finish()?, self.intervals.finish()?, self.pages.finish()?])
    }
}

fn intact_batches(file: File) -> impl Iterator<Item = RecordBatch> {
    let batches = StreamReader::try_new_buffered(file, None).into_iter().flatten();
    batches.map_while(Result::ok).take_while(is_intact)
}

/// The rows up to the first damage, a batch at a time.
pub(crate) fn batches<R: Row>(path: PathBuf) -> Result<impl Iterator<Item = Result<Vec<R>>>> {
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        file => Some(file.with_context(|| format!("cannot read {}", path.display()))?),
    };
    let rows = move |batch| {
        R::from_batch(&batch).with_context(|| format!("cannot read {}", path.display()))
    };
    Ok(file.into_iter().flat_map(intact_batches).map(rows))
}

/// Hands `take` each of them, and returns how many there were.
pub(crate) fn read<R: Row>(path: &Path, mut take: impl FnMut(R)) -> Result<u64> {
    batches(path.into())?.try_fold(0, |count, rows| {
        let rows = rows?;
        let count = count + rows.len() as u64;
        rows.into_iter().for_each(&mut take);
        Ok(count)
    })
}

/// Whether its messages lead to the mark that ends a stream, at the end of the file, and all are intact.
pub(crate) fn is_whole(path: &Path) -> bool {
    let walk = |file: File| {
        let mut at = 0;
        // The first message is the schema.
        for messages in 0.. {
            let mut prefix = [0; 8];
            file.read_exact_at(&mut prefix, at).ok()?;
            let mut header = vec![0; u16::try_from(u64::from_le_bytes(prefix) >> 32).ok()?.into()];
            if header.is_empty() {
                let is_last = file.metadata().ok()?.len() == at + 8;
                return (is_last && intact_batches(file).count() + 1 == messages).then_some(());
            }
            file.read_exact_at(&mut header, at + 8).ok()?;
            let body =
                u64::try_from(arrow_ipc::root_as_message(&header).ok()?.bodyLength()).ok()?;
            at = (at + 8 + header.len() as u64).checked_add(body)?;
        }
        None
    };
    File::open(path).ok().and_then(walk).is_some()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use model::{GpuTime, HostTime};

    use super::*;

    /// Stamps an hour apart and beyond 2^53, which no float or 32-bit column could hold.
    fn job(job: u64) -> JobRow {
        JobRow {
            issue: job.is_multiple_of(2).then_some(HostTime(-1)),
            device_start: Some(GpuTime(1_798_000_000_000_000_001 + job * 3_600_000_000_000)),
            work: Some(5_000_000_000),
            ..JobRow::released(job, HostTime(i64::MAX - 1))
        }
    }

    #[test]
    fn a_file_cut_anywhere_gives_the_whole_batches_before_the_cut() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = RunFolder::create(scratch.path()).unwrap();
        let mut writer = TaskWriter::new(&folder, 0, 0).unwrap();
        for batch in [0..3, 3..6] {
            writer.pending.jobs.extend(batch.map(job));
            writer.flush().unwrap();
        }
        assert_eq!(writer.finish().unwrap(), [6, 0, 0]);

        let path = folder.table_path::<JobRow>(0, 0);
        let whole = fs::read(&path).unwrap();
        let mut counts = Vec::new();
        for length in 0..=whole.len() {
            fs::write(&path, &whole[..length]).unwrap();
            let mut rows = Vec::new();
            let count = read(&path, |row: JobRow| rows.push(row)).unwrap();
            assert_eq!(rows, (0..count).map(job).collect::<Vec<_>>());
            assert_eq!(is_whole(&path), length == whole.len());
            counts.push(count);
        }
        counts.dedup();
        assert_eq!(counts, [0, 3, 6]);
    }
}
