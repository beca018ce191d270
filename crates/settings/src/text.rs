//! The user's text, read and quoted within bounds.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The error names the file, and the cause.
pub fn read_text(path: &Path, most_mib: u64) -> Result<String, String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take((most_mib << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > most_mib << 20 {
        return Err(format!("{name} is larger than {most_mib} MiB, the most for such a file"));
    }
    String::from_utf8(bytes).map_err(|error| format!("{name} must be saved as UTF-8: {error}"))
}

/// As much of the user's text as a message should quote.
pub fn excerpt(text: &str) -> String {
    shorten(text, 100)
}

/// Leaves out the middle of a text that has more than `most` bytes.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(most / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - most / 2)..];
    format!("{head}...{tail}")
}
