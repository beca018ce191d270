//! Writing rows to Arrow IPC streams, which stay readable up to wherever a killed run left them.
//!
//! An interval gets its row when it ends, which for a lone monitor is at the end of the trial. Until
//! then, checkpoints of it go to a second stream beside the table. A reader takes the last one as the
//! table's last row if that interval never ended, so it sees one interval and no pieces.

use std::fs::{self, File};
use std::io::BufWriter;
use std::marker::PhantomData;
use std::path::PathBuf;

use anyhow::{Context, Result};
use arrow_ipc::writer::StreamWriter;
use model::rows::{BlockRow, IntervalRow, JobRow, PageRow, Rows};

use crate::reader::checkpoints_of;
use crate::{Row, RunFolder, checksum};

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
        Ok(Self::at(folder.table_path::<R>(trial, owner)))
    }

    fn at(path: PathBuf) -> Self {
        Self { path, writer: None, written: 0, row: PhantomData }
    }

    /// Writes `rows`, and empties it.
    pub fn append(&mut self, rows: &mut Vec<R>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let batch = checksum::append(&R::to_batch(rows)?)?;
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
    /// The interval of which the next flush will write a checkpoint, unless it has ended.
    pub open_interval: Option<IntervalRow>,
    checkpoints: TableWriter<IntervalRow>,
    /// The latest checkpoint, and the latest interval that has ended.
    last_checkpoint: Option<IntervalRow>,
    last_interval: Option<IntervalRow>,
    jobs: TableWriter<JobRow>,
    intervals: TableWriter<IntervalRow>,
    blocks: TableWriter<BlockRow>,
    pages: TableWriter<PageRow>,
}

impl TaskWriter {
    pub fn new(folder: &RunFolder, trial: usize, task: usize) -> Result<Self> {
        Ok(Self {
            pending: Rows::default(),
            open_interval: None,
            checkpoints: TableWriter::at(checkpoints_of(
                &folder.table_path::<IntervalRow>(trial, task),
            )),
            last_checkpoint: None,
            last_interval: None,
            jobs: TableWriter::new(folder, trial, task)?,
            intervals: TableWriter::new(folder, trial, task)?,
            blocks: TableWriter::new(folder, trial, task)?,
            pages: TableWriter::new(folder, trial, task)?,
        })
    }

    pub fn flush(&mut self) -> Result<()> {
        self.jobs.append(&mut self.pending.jobs)?;
        self.last_interval = self.pending.intervals.last().copied().or(self.last_interval);
        self.intervals.append(&mut self.pending.intervals)?;
        if let Some(open) = self.open_interval.take()
            && open.continues(self.last_interval.as_ref())
        {
            // It was cut short by the end of its task, and not by a gap.
            let checkpoint = *self.last_checkpoint.insert(IntervalRow { last: true, ..open });
            self.checkpoints.append(&mut vec![checkpoint])?;
        }
        self.blocks.append(&mut self.pending.blocks)?;
        self.pages.append(&mut self.pending.pages)
    }

    /// Flushes and ends each stream. Returns how many rows of jobs, intervals and pages were written.
    pub fn finish(mut self) -> Result<[u64; 3]> {
        self.flush()?;
        if let Some(checkpoint) = self.last_checkpoint {
            // A kernel that faulted never ended its interval.
            if checkpoint.continues(self.last_interval.as_ref()) {
                self.intervals.append(&mut vec![checkpoint])?;
            }
            let path = &self.checkpoints.path;
            fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        self.blocks.finish()?;
        Ok([self.jobs.finish()?, self.intervals.finish()?, self.pages.finish()?])
    }
}

#[cfg(test)]
mod tests {
    use model::{GpuTime, HostTime};

    use super::*;
    use crate::reader::{is_whole, read};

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
    fn an_open_interval_is_read_once_as_far_as_it_got_until_its_own_row_replaces_it() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = RunFolder::create(scratch.path()).unwrap();
        let mut writer = TaskWriter::new(&folder, 0, 0).unwrap();
        let row = |index, start, end, last| IntervalRow {
            index,
            start: GpuTime(start),
            end: GpuTime(end),
            first: index == 0,
            last,
        };
        let stored = || folder.rows::<IntervalRow>(0, 0).unwrap().collect::<Vec<_>>();
        let mut flush = |ended: &[IntervalRow], open| {
            writer.pending.intervals.extend(ended);
            writer.open_interval = Some(open);
            writer.flush().unwrap();
            stored()
        };
        assert_eq!(flush(&[], row(0, 10, 20, false)), [row(0, 10, 20, true)]);
        assert_eq!(flush(&[], row(0, 10, 40, false)), [row(0, 10, 40, true)]);
        let ended = row(0, 10, 45, false);
        assert_eq!(flush(&[ended], row(0, 10, 50, false)), [ended]);
        assert_eq!(flush(&[], row(1, 10, 60, false)), [ended], "it overlaps the one before");
        let both = [ended, row(1, 55, 70, true)];
        assert_eq!(flush(&[], row(1, 55, 70, false)), both);

        assert_eq!(writer.finish().unwrap(), [0, 2, 0]);
        assert_eq!(stored(), both);
        assert_eq!(fs::read_dir(folder.trial_path(0)).unwrap().count(), 1);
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
