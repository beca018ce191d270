//! The sizes that all charts share, and what tells one series from another.

use kuva::plot::line::LineStyle;
use kuva::plot::scatter::MarkerShape;

/// The width of the canvas. Scaled to a column of 240 points, its text is 7.8 points high.
pub(super) const WIDTH: f64 = 400.0;
pub(super) const FONT: u32 = 13;
/// The colours differ in lightness as well as hue, so that they can be told apart in grey and with
/// any kind of colour blindness.
pub(crate) const COLOURS: [&str; 6] =
    ["#0b4f9e", "#e8b03a", "#c4566b", "#111111", "#9ccdf0", "#7f9a8c"];

pub(crate) fn colour(style: usize) -> &'static str {
    COLOURS[style % COLOURS.len()]
}

pub(super) fn marker(style: usize) -> MarkerShape {
    use MarkerShape::{Circle, Diamond, Square, Star, Triangle, TriangleDown};
    let shapes = [Circle, Square, Triangle, Diamond, TriangleDown, Star];
    shapes[style % shapes.len()]
}

/// Each pattern shows a break within the 12 units of a legend's swatch.
pub(super) fn dashes(style: usize) -> LineStyle {
    let patterns = ["", "7 3", "2 2", "6 2 2 2", "4 2 1 1 1 2", "4 4"];
    match patterns[style % patterns.len()] {
        "" => LineStyle::Solid,
        pattern => LineStyle::Custom(pattern.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_four_colours_part_in_grey() {
        let lightness = |colour: &str| {
            let channel = |at| {
                (f64::from(u8::from_str_radix(&colour[at..at + 2], 16).unwrap()) / 255.0).powf(2.2)
            };
            116.0 * (0.2126 * channel(1) + 0.7152 * channel(3) + 0.0722 * channel(5)).cbrt() - 16.0
        };
        let mut greys: Vec<_> = COLOURS[..4].iter().copied().map(lightness).collect();
        greys.sort_by(f64::total_cmp);
        assert!(greys.windows(2).all(|pair| pair[1] - pair[0] > 15.0), "{greys:?}");
    }
}
