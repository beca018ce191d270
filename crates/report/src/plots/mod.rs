//! Choosing the plots that a result's records allow.

pub(crate) mod across_points;
pub(crate) mod bench;
pub(crate) mod blocks;
pub(crate) mod expectations;
mod sweep;
pub(crate) mod tails;
mod tasks;
pub(crate) mod telemetry;
pub(crate) mod trial;

use model::Nanos;

/// The most charts of one kind, in one report or for one point.
const MOST_CHARTS: usize = 4;

pub(crate) fn ns(time: Nanos) -> f64 {
    time.0 as f64
}

/// A sentence for a caption, which is empty unless something is left out.
fn omission_note(shown: usize, all: usize, what: &str) -> String {
    if shown < all { format!("{shown} of {all} {what}.") } else { String::new() }
}
