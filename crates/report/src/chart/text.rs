//! Measuring text, and cutting it to fit.

use kuva::plot::legend::{LegendEntry, LegendShape};
use kuva::render::layout::Layout;

use super::style::FONT;
use crate::format::printable;

/// The width of text by the library's font metrics, which it offers only as the width of a legend.
pub(super) fn width_of(text: &str) -> f64 {
    let legend_width = |label: &str| {
        let (color, shape) = (String::new(), LegendShape::Rect);
        let entry = LegendEntry { label: label.into(), color, shape, dasharray: None };
        let layout = Layout::new((0.0, 1.0), (0.0, 1.0)).with_body_size(FONT);
        layout.with_legend_entries(vec![entry]).legend_width
    };
    legend_width(text) - legend_width("")
}

/// Users' text, cut in the middle to fit `width`, with nothing that the library would take for maths.
pub(super) fn truncated(text: &str, width: f64) -> String {
    let whole: Vec<char> = printable(text).replace(['\u{fffe}', '\u{ffff}'], " ").chars().collect();
    let cut = |keep: usize| match keep == whole.len() {
        true => String::from_iter(&whole),
        false => format!(
            "{}…{}",
            String::from_iter(&whole[..keep.div_ceil(2)]),
            String::from_iter(&whole[whole.len() - keep / 2..])
        ),
    };
    let lengths = (0..=whole.len().min(200)).rev();
    lengths.map(cut).find(|text| width_of(text) <= width).unwrap_or_default().replace('$', "\\$")
}
