//! What Jostle and the preloaded library agree on. Both include this file.

use std::fmt;
use std::str::FromStr;

/// Holds an [`SmRange`]. Without it, the library confines nothing.
pub const SMS_VARIABLE: &str = "JOSTLE_SMS";
/// Names a file to which each process appends a line as it calls `cuInit`, and as it gets a context: its id,
/// its range or `-`, and how many SMs any probe ran on. `cuInit` waits while the file is locked.
pub const REPORT_VARIABLE: &str = "JOSTLE_REPORT";

/// A run of SMs, counted in the order of the driver's groups. It is not a run of `%smid`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SmRange {
    pub first: u32,
    pub end: u32,
}

impl FromStr for SmRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |(first, end): (&str, &str)| {
            Some(Self { first: first.parse().ok()?, end: end.parse().ok()? })
        };
        let range = text.split_once("..").and_then(read).filter(|range| range.first < range.end);
        range.ok_or("it must be FIRST..END with FIRST below END, such as 0..32")
    }
}

impl fmt::Display for SmRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.first, self.end)
    }
}
