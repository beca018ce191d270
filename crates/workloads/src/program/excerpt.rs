//! Quoting a program's text, which can be of any length, in a message of one line.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

const MOST_CHARS: usize = 300;
/// How much of a file's end is searched for its last line.
const TAIL_BYTES: u64 = 4096;

/// `text` with no control characters, and without its middle if it is long.
pub(super) fn excerpt(text: &str) -> String {
    let chars: Vec<_> = text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    if chars.len() <= MOST_CHARS {
        return String::from_iter(chars);
    }
    let (head, tail) = (&chars[..MOST_CHARS / 2], &chars[chars.len() - MOST_CHARS / 2..]);
    format!("{} ... {}", String::from_iter(head), String::from_iter(tail))
}

/// An excerpt of the file's last line that is not blank. A progress bar's carriage return ends a line too.
pub(super) fn last_line(path: &Path) -> io::Result<Option<String>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut tail = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    Ok(tail.rsplit(['\n', '\r']).map(str::trim).find(|line| !line.is_empty()).map(excerpt))
}
