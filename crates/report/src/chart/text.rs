//! Measuring text, and cutting it to fit.

use super::style::FONT;
use crate::format::printable;

/// A little more than the fonts in use take.
pub(super) fn width_of(text: &str) -> f64 {
    let ems = |c: char| match c {
        'i' | 'l' | 'j' | 't' | 'f' | 'r' | ' ' | '.' | ',' | ':' | '(' | ')' | '-' | '/' => 0.41,
        'm' | 'w' | 'M' | 'W' | '%' | '@' | '\u{2e80}'.. => 1.0,
        'A'..='Z' | '=' | '+' | '<' | '>' | '&' | '#' => 0.84,
        _ => 0.64,
    };
    text.chars().map(ems).sum::<f64>() * f64::from(FONT)
}

/// Users' text, cut in the middle to fit `width`, with nothing that the library would take for maths.
pub(super) fn fitted(text: &str, width: f64) -> String {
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
