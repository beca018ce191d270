//! Replacing a file in one step, so that a kill leaves either the old contents or the new.
//!
//! The new contents go to a draft, which is then renamed. Its writer keeps the draft locked, and the
//! lock ends with the process, so a draft that can be locked has been abandoned.

use std::fs::{self, DirEntry, File, TryLockError};
use std::io::{ErrorKind, Result, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

const PREFIX: &str = ".draft-";

pub(crate) fn is_draft(entry: &DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
}

/// Removes the drafts that killed processes left. On a file system without locks it removes none.
pub(crate) fn remove_abandoned(folder: &Path) {
    let drafts = fs::read_dir(folder).into_iter().flatten().flatten().filter(is_draft);
    for path in drafts.map(|draft| draft.path()).filter(|path| path.is_file()) {
        if let Ok(file) = File::open(&path)
            && file.try_lock_shared().is_ok()
        {
            let _ = fs::remove_file(&path);
        }
    }
}

/// Creates an empty draft, which is locked until the file is dropped.
fn create(folder: &Path) -> Result<(PathBuf, File)> {
    // No name is used twice, so a process that is slow to remove one draft cannot hit the next.
    static CREATED: AtomicU64 = AtomicU64::new(0);
    loop {
        let number = CREATED.fetch_add(1, Ordering::Relaxed);
        let path = folder.join(format!("{PREFIX}{}-{number}", std::process::id()));
        let file = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
            file => file?,
        };
        // Until it is locked it looks abandoned, so another process may be removing it.
        if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && path.try_exists()? {
            return Ok((path, file));
        }
    }
}

/// Replaces the file `name`. Abandoned drafts are removed first, which frees their space.
pub(crate) fn replace(folder: &Path, name: &str, text: &str) -> Result<()> {
    remove_abandoned(folder);
    let (draft, mut file) = create(folder)?;
    file.write_all(text.as_bytes())
        .and_then(|()| fs::rename(&draft, folder.join(name)))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_write_removes_an_abandoned_draft_and_leaves_one_that_is_in_use() {
        let scratch = tempfile::tempdir().unwrap();
        let (abandoned, _) = create(scratch.path()).unwrap();
        let (in_use, _lock) = create(scratch.path()).unwrap();
        replace(scratch.path(), "file", "text").unwrap();
        assert!(!abandoned.exists() && in_use.exists());
        assert_eq!(fs::read_to_string(scratch.path().join("file")).unwrap(), "text");
    }

    #[test]
    fn writers_at_once_never_remove_each_others_drafts() {
        let scratch = tempfile::tempdir().unwrap();
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| (0..500).for_each(|_| replace(scratch.path(), "f", "").unwrap()));
            }
        });
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
    }
}
