//! The library that Jostle preloads into programs, and how to start a program with it.
//!
//! The library's source is in `library/`. It travels inside this crate, and is written to a file when
//! it is first needed.

mod file;
#[path = "../library/interface.rs"]
mod interface;
mod report;

use std::path::Path;

use anyhow::{Context, Result};
use nix::unistd::geteuid;

pub use file::file_name;
pub use interface::{REPORT_VARIABLE, SMS_VARIABLE, SmRange};
pub use report::{Process, Report};

pub const PRELOAD_VARIABLE: &str = "LD_PRELOAD";

/// This process's `LD_PRELOAD`, with the library added at its end. The file outlasts the program,
/// whose children load it too.
pub fn preload_list() -> Result<String> {
    // `LD_PRELOAD` cannot quote a path.
    let is_plain = |path: &String| path.starts_with('/') && !path.contains([' ', ':', '$']);
    let temporary = std::env::var("TMPDIR").ok().filter(is_plain).unwrap_or("/tmp".into());
    let folder = Path::new(&temporary).join(format!("jostle-{}", geteuid()));
    let library = file::install(&folder).with_context(|| {
        format!("cannot put Jostle's library in {} (TMPDIR picks the place)", folder.display())
    })?;
    let others = std::env::var(PRELOAD_VARIABLE).ok().filter(|others| !others.is_empty());
    Ok(others.into_iter().chain([library]).collect::<Vec<_>>().join(":"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_has_two_ends_in_order() {
        assert_eq!("8..32".parse(), Ok(SmRange { first: 8, end: 32 }));
        for text in ["", "32", "8..8", "32..8", "..8", "-8..8", "0..=8"] {
            assert!(text.parse::<SmRange>().is_err(), "{text}");
        }
    }
}
