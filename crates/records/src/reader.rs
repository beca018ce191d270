//! Reading rows from Arrow IPC streams, up to wherever a killed run or damage ended them.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;

use crate::{Row, checksum};

/// The path of the stream that holds checkpoints of a table's open row.
pub(crate) fn checkpoints_of(table: &Path) -> PathBuf {
    table.with_extension("open")
}

fn intact_batches(file: File) -> impl Iterator<Item = RecordBatch> {
    let batches = StreamReader::try_new_buffered(file, None).into_iter().flatten();
    batches.map_while(Result::ok).take_while(checksum::matches)
}

/// The rows up to the first damage, a batch at a time, and then any row that was left open.
pub(crate) fn batches<R: Row>(path: PathBuf) -> Result<impl Iterator<Item = Result<Vec<R>>>> {
    let checkpoints = stored_batches::<R>(checkpoints_of(&path))?;
    let mut open = checkpoints.map_while(Result::ok).flatten().last();
    let (mut stored, mut last) = (stored_batches::<R>(path)?.fuse(), None);
    Ok(std::iter::from_fn(move || match stored.next() {
        Some(batch) => Some(batch.inspect(|rows| last = rows.last().copied().or(last))),
        None => open.take().filter(|open| open.continues(last.as_ref())).map(|open| Ok(vec![open])),
    }))
}

fn stored_batches<R: Row>(path: PathBuf) -> Result<impl Iterator<Item = Result<Vec<R>>>> {
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        file => Some(file.with_context(|| format!("cannot read {}", path.display()))?),
    };
    let rows = move |batch| {
        R::from_batch(&batch).with_context(|| format!("cannot read {}", path.display()))
    };
    Ok(file.into_iter().flat_map(intact_batches).map(rows))
}

/// Hands `take` each row of [`batches`], and returns how many there were.
pub(crate) fn read<R: Row>(path: &Path, mut take: impl FnMut(R)) -> Result<u64> {
    batches(path.into())?.try_fold(0, |count, rows| {
        let rows = rows?;
        let count = count + rows.len() as u64;
        rows.into_iter().for_each(&mut take);
        Ok(count)
    })
}

/// Whether every batch in the file is intact, and the file ends with the end-of-stream marker.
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
