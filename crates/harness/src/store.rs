//! The result folder of a session, as it grows.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use model::bench::{Bench, Row, SampleRow};
use model::header::Status;
use model::{HostTime, Nanos};
use records::{RunFolder, TableWriter};
use testbench::time::now;

use crate::Halt;

const SAVE_EVERY: Nanos = Nanos::millis(500);

struct Inner {
    folder: RunFolder,
    bench: Bench,
    /// `None` once the store is closed.
    samples: Option<TableWriter<SampleRow>>,
    /// When `bench` was saved, if it has changed since.
    stale_since: Option<HostTime>,
}

/// Clones share one folder.
#[derive(Clone)]
pub(crate) struct Store(Arc<Mutex<Inner>>);

impl Store {
    pub(crate) fn new(folder: &RunFolder, bench: Bench) -> Result<Self> {
        folder.save(&bench)?;
        let samples = Some(TableWriter::new(folder, folder.trials(), 0)?);
        let inner = Inner { folder: folder.clone(), bench, samples, stale_since: None };
        Ok(Self(Arc::new(Mutex::new(inner))))
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().expect("nothing panics while it holds the store")
    }

    pub(crate) fn edit<T>(&self, change: impl FnOnce(&mut Bench) -> T) -> T {
        let mut inner = self.lock();
        inner.stale_since.get_or_insert_with(now);
        change(&mut inner.bench)
    }

    pub(crate) fn warn(&self, warning: String) {
        self.edit(|bench| {
            if !bench.warnings.contains(&warning) {
                bench.warnings.push(warning);
            }
        });
    }

    pub(crate) fn add(&self, row: Row, mut samples: Vec<SampleRow>) -> Result<()> {
        let place = self.edit(|bench| {
            bench.rows.push(row);
            bench.rows.len() as u64 - 1
        });
        samples.iter_mut().for_each(|sample| sample.row = place);
        self.lock().samples.as_mut().map_or(Ok(()), |writer| writer.append(&mut samples))
    }

    pub(crate) fn save_if_due(&self) -> Result<()> {
        let mut inner = self.lock();
        match inner.stale_since.take_if(|&mut since| now() - since >= SAVE_EVERY) {
            Some(_) => inner.folder.save(&inner.bench),
            None => Ok(()),
        }
    }

    /// Saves everything, with the status that `halt` leaves it in.
    pub(crate) fn close(&self, halt: Option<&Halt>) -> Result<Bench> {
        let inner = &mut *self.lock();
        let failed =
            inner.bench.rows.iter().filter(|row| row.failed.is_some() && row.candidate.is_none());
        (inner.bench.header.status, inner.bench.header.error) = match (halt, failed.count()) {
            (None, 0) => (Status::Complete, None),
            (None, 1) => (Status::Failed, Some("a configuration failed".into())),
            (None, count) => (Status::Failed, Some(format!("{count} configurations failed"))),
            (Some(Halt::Spoiled), _) => (Status::Running, None),
            (Some(Halt::Signal(_)), _) => (Status::Interrupted, None),
            (Some(Halt::Failed(error)), _) => (Status::Failed, Some(format!("{error:#}"))),
        };
        inner.stale_since = None;
        inner.folder.save(&inner.bench)?;
        inner.samples.take().map(TableWriter::finish).transpose()?;
        Ok(inner.bench.clone())
    }
}
