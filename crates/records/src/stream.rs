//! Rows to and from Arrow IPC streams, which stay readable up to wherever a killed run left them.

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use model::rows::{BlockRow, IntervalRow, JobRow, Rows};

use crate::{Row, RunFolder};

/// One table's file, made when its first rows come.
struct Sink {
    path: PathBuf,
    writer: Option<StreamWriter<BufWriter<File>>>,
    rows: u64,
}

impl Sink {
    fn new(path: PathBuf) -> Self {
        Self { path, writer: None, rows: 0 }
    }

    fn append<R: Row>(&mut self, rows: &mut Vec<R>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let batch = R::to_batch(rows)?;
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
        self.rows += rows.len() as u64;
        rows.clear();
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let finished = self.writer.take().map(StreamWriter::into_inner).transpose();
        finished.map(drop).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Writes one task's records for one trial.
pub struct TaskWriter {
    /// Rows that the next [`flush`](Self::flush) will write.
    pub pending: Rows,
    jobs: Sink,
    intervals: Sink,
    blocks: Sink,
}

impl TaskWriter {
    pub fn new(folder: &RunFolder, trial: usize, task: usize) -> Result<Self> {
        let parent = folder.trial_path(trial);
        fs::create_dir_all(&parent)
            .with_context(|| format!("cannot create {}", parent.display()))?;
        Ok(Self {
            pending: Rows::default(),
            jobs: Sink::new(folder.table_path::<JobRow>(trial, task)),
            intervals: Sink::new(folder.table_path::<IntervalRow>(trial, task)),
            blocks: Sink::new(folder.table_path::<BlockRow>(trial, task)),
        })
    }

    pub fn flush(&mut self) -> Result<()> {
        self.jobs.append(&mut self.pending.jobs)?;
        self.intervals.append(&mut self.pending.intervals)?;
        self.blocks.append(&mut self.pending.blocks)
    }

    /// Flushes and ends each stream. Returns how many job rows and interval rows were written.
    pub fn finish(mut self) -> Result<(u64, u64)> {
        self.flush()?;
        [&mut self.jobs, &mut self.intervals, &mut self.blocks]
            .into_iter()
            .try_for_each(Sink::finish)?;
        Ok((self.jobs.rows, self.intervals.rows))
    }
}

/// Hands `take` each row up to the first damage, a batch at a time, and returns how many there were.
pub(crate) fn read<R: Row>(path: &Path, mut take: impl FnMut(R)) -> Result<u64> {
    let context = || format!("cannot read {}", path.display());
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
        file => file.with_context(context)?,
    };
    let mut count = 0;
    for batch in
        StreamReader::try_new_buffered(file, None).into_iter().flatten().map_while(Result::ok)
    {
        count += batch.num_rows() as u64;
        R::from_batch(&batch).with_context(context)?.into_iter().for_each(&mut take);
    }
    Ok(count)
}

#[cfg(test)]
mod tests {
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
        assert_eq!(writer.finish().unwrap(), (6, 0));

        let path = folder.table_path::<JobRow>(0, 0);
        let whole = fs::read(&path).unwrap();
        let mut counts = Vec::new();
        for length in 0..=whole.len() {
            fs::write(&path, &whole[..length]).unwrap();
            let mut rows = Vec::new();
            let count = read(&path, |row: JobRow| rows.push(row)).unwrap();
            assert_eq!(rows, (0..count).map(job).collect::<Vec<_>>());
            counts.push(count);
        }
        counts.dedup();
        assert_eq!(counts, [0, 3, 6]);
    }
}
