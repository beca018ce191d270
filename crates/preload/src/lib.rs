//! The library that Jostle preloads into programs, and how to start a program with it.
//!
//! The library's source is in `library/`. It travels inside this crate, and is written to a file when
//! it is first needed.

#[path = "../library/interface.rs"]
mod interface;
mod report;

use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, access, geteuid};

pub use interface::{REPORT_VARIABLE, SMS_VARIABLE, SmRange};
pub use report::{Process, Report};

pub const PRELOAD_VARIABLE: &str = "LD_PRELOAD";

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// The name of the library's file, which differs between builds of it.
pub fn file_name() -> String {
    format!("libjostle-preload-{:08x}.so", crc32fast::hash(LIBRARY))
}

/// Writes the library into `folder`, which nobody else may change, and returns its path.
fn install(folder: &Path) -> Result<String> {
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

/// This process's `LD_PRELOAD`, with the library added at its end. The file outlasts the program,
/// whose children load it too.
pub fn preload_list() -> Result<String> {
    // `LD_PRELOAD` cannot quote a path.
    let is_plain = |path: &String| path.starts_with('/') && !path.contains([' ', ':', '$']);
    let temporary = std::env::var("TMPDIR").ok().filter(is_plain).unwrap_or("/tmp".into());
    let folder = Path::new(&temporary).join(format!("jostle-{}", geteuid()));
    let library = install(&folder).with_context(|| {
        format!("cannot put Jostle's library in {} (TMPDIR picks the place)", folder.display())
    })?;
    let others = std::env::var(PRELOAD_VARIABLE).ok().filter(|others| !others.is_empty());
    Ok(others.into_iter().chain([library]).collect::<Vec<_>>().join(":"))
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

    #[test]
    fn a_range_has_two_ends_in_order() {
        assert_eq!("8..32".parse(), Ok(SmRange { first: 8, end: 32 }));
        for text in ["", "32", "8..8", "32..8", "..8", "-8..8", "0..=8"] {
            assert!(text.parse::<SmRange>().is_err(), "{text}");
        }
    }
}
