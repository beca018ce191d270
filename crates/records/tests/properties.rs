//! Tables of many shapes, cut or damaged at many places.

use std::fs;
use std::path::{Path, PathBuf};

use jostle_records::{RunFolder, TableWriter};
use model::rows::JobRow;
use model::{GpuTime, HostTime};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

prop_compose! {
    fn row()((job, release, finished) in any::<(u64, i64, bool)>(), (issue, start) in any::<(Option<i64>, Option<u64>)>()) -> JobRow {
        JobRow { finished, issue: issue.map(HostTime), device_start: start.map(GpuTime), ..JobRow::released(job, HostTime(release)) }
    }
}

/// Writes a table. Returns its folder, its file, and where in that each batch ends.
fn write(scratch: &Path, batches: &[Vec<JobRow>]) -> (RunFolder, PathBuf, Vec<usize>) {
    let folder = RunFolder::create(scratch).unwrap();
    let (mut writer, path) =
        (TableWriter::new(&folder, 0, 0).unwrap(), folder.table_path::<JobRow>(0, 0));
    let mut ends = Vec::new();
    for batch in batches {
        writer.append(&mut batch.clone()).unwrap();
        ends.push(path.metadata().unwrap().len() as usize);
    }
    writer.finish().unwrap();
    (folder, path, ends)
}

proptest! {
    #[test]
    fn a_cut_table_gives_every_batch_before_the_cut_and_is_known_to_be_cut(batches in vec(vec(row(), 1..40), 1..6), cut: Index) {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, path, ends) = write(scratch.path(), &batches);
        let whole = fs::read(&path).unwrap();

        for length in [cut.index(whole.len()), *cut.get(&ends), cut.get(&ends) - 1, whole.len()] {
            fs::write(&path, &whole[..length]).unwrap();
            let kept = batches[..ends.partition_point(|&end| end <= length)].concat();
            prop_assert_eq!(Vec::from_iter(folder.rows::<JobRow>(0, 0).unwrap()), kept);
            prop_assert_eq!(folder.truncated_tables(0).is_empty(), length == whole.len());
        }
    }

    #[test]
    fn damage_within_a_table_never_gives_a_wrong_row(batches in vec(vec(row(), 1..40), 1..4), at: Index, length in prop_oneof![1..4usize, 4..600usize], byte in prop_oneof![Just(0), any::<u8>()]) {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, path, _) = write(scratch.path(), &batches);
        let mut bytes = fs::read(&path).unwrap();
        let at = at.index(bytes.len());
        bytes[at..].iter_mut().take(length).for_each(|old| *old = byte);
        fs::write(&path, bytes).unwrap();

        let (mut rows, all) = (Vec::new(), batches.concat());
        let read = folder.read(0, 0, |row: JobRow| rows.push(row));
        prop_assert!(all.starts_with(&rows));
        prop_assert!(rows == all || read.is_err() || !folder.truncated_tables(0).is_empty());
    }
}
