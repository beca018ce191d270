//! The library's file.

use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, access, geteuid};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// The name of the library's file, which differs between builds of it.
pub fn file_name() -> String {
    format!("libjostle-preload-{:08x}.so", crc32fast::hash(LIBRARY))
}

/// Writes the library into `folder`, which nobody else may change, and returns its path.
pub(crate) fn install(folder: &Path) -> Result<String> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    let found = fs::symlink_metadata(folder)?;
    ensure!(
        found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0,
        "another user can change that folder"
    );
    let path = folder.join(file_name());
    if !fs::read(&path).is_ok_and(|bytes| bytes == LIBRARY) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(LIBRARY)?;
        file.as_file().set_permissions(Permissions::from_mode(0o755))?;
        file.persist(&path)?;
    }
    // The loader would only warn, and run the program unconfined.
    access(&path, AccessFlags::X_OK).context("its file system does not allow programs")?;
    path.into_os_string().into_string().ok().context("its path is not UTF-8")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_file_is_replaced_and_a_folder_that_others_can_change_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let own = folder.path().join("own");
        let path = install(&own).unwrap();
        fs::write(&path, "cut short").unwrap();
        assert_eq!(fs::read(install(&own).unwrap()).unwrap(), LIBRARY);

        fs::set_permissions(&own, Permissions::from_mode(0o777)).unwrap();
        assert_eq!(install(&own).unwrap_err().to_string(), "another user can change that folder");
    }
}
