//! A count that threads of several processes share, by mapping one small file.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use memmap2::MmapRaw;

pub struct SharedCount(MmapRaw);

impl SharedCount {
    /// The count is 0 if the file is new.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.set_len(size_of::<u64>() as u64)?;
        MmapRaw::map_raw(&file).map(Self)
    }

    pub fn word(&self) -> &AtomicU64 {
        // SAFETY: a mapping is aligned to a page, and this one lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast()) }
    }
}
