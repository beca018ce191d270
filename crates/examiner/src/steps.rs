//! The steps from which plugins are put together. Most can also be a whole task.

use crate::scenario::Dimensions;
use crate::table::{TableBuilder, seconds};

/// A kernel that records its blocks. A count of 0 stands for one that the plugin does not use.
pub(crate) fn kernel(
    kind: &str,
    blocks: Option<&Dimensions>,
    threads: Option<&Dimensions>,
) -> TableBuilder {
    let given = |dimensions: Option<&Dimensions>| {
        dimensions.filter(|dimensions| dimensions.count() > 0).cloned()
    };
    TableBuilder::of_kind(kind)
        .with_optional("blocks", given(blocks))
        .with_optional("threads", given(threads))
        .with("record_blocks", true)
}

pub(crate) fn copy(size: String, direction: &str) -> TableBuilder {
    TableBuilder::of_kind("copy").with("size", size).with("direction", direction)
}

pub(crate) fn delay(time: f64) -> Option<TableBuilder> {
    seconds(time).map(|time| TableBuilder::of_kind("delay").with("time", time))
}

pub(crate) fn sequence(steps: impl IntoIterator<Item = TableBuilder>) -> TableBuilder {
    TableBuilder::of_kind("sequence").with("steps", Vec::from_iter(steps))
}
