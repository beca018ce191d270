//! The legend above a plot. The library draws each entry, and this wraps them into rows.

use kuva::Theme;
use kuva::plot::legend::{LegendEntry, LegendShape};
use kuva::render::render::{Scene, render_legend_at};

use super::data::{Marks, Point, Series};
use super::style::{FONT, WIDTH, colour, dashes, marker};
use super::text::{truncated, width_of};

/// From one swatch of an entry to the next.
const SWATCH: f64 = 13.0;
/// What an entry takes besides its swatches and its name.
const PADDING: f64 = 20.0;
const ROW: f64 = 17.0;

fn swatches(series: &Series) -> Vec<LegendShape> {
    let marker = LegendShape::Marker(marker(series.style));
    match series.marks {
        Marks::Line(_) => vec![LegendShape::Line],
        Marks::Joined(_) => vec![LegendShape::Line, marker],
        Marks::Dots(_) => vec![marker],
        _ => vec![LegendShape::Rect],
    }
}

/// Each swatch and its top left corner. The last swatch of a series has its name.
pub(super) struct Legend(Vec<(LegendEntry, Point)>);

impl Legend {
    pub(super) fn new(series: &[Series]) -> Self {
        let (mut entries, mut x, mut y) = (Vec::new(), 0.0, 7.0);
        for series in series.iter().filter(|series| !series.name.is_empty()) {
            let shapes = swatches(series);
            let reserved = SWATCH * shapes.len() as f64 + PADDING;
            let name = truncated(&series.name, WIDTH - reserved);
            let width = reserved + width_of(&name);
            if x + width > WIDTH && !entries.is_empty() {
                (x, y) = (0.0, y + ROW);
            }
            for (index, &shape) in shapes.iter().enumerate() {
                let label = if index + 1 == shapes.len() { name.clone() } else { String::new() };
                let (color, dasharray) =
                    (colour(series.style).into(), dashes(series.style).dasharray());
                let corner = (x + SWATCH * index as f64, y);
                entries.push((LegendEntry { label, color, shape, dasharray }, corner));
            }
            x += width;
        }
        Self(entries)
    }

    pub(super) fn height(&self) -> f64 {
        self.0.last().map_or(0.0, |&(_, (_, y))| y + 9.0)
    }

    pub(super) fn draw(self, scene: &mut Scene) {
        for (entry, (x, y)) in self.0 {
            render_legend_at(
                &[entry],
                None,
                None,
                false,
                scene,
                x,
                y,
                WIDTH,
                FONT,
                &Theme::default(),
            );
        }
    }
}
