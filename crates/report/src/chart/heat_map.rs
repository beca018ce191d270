//! A heat map. The library draws the cells, but its own values are black on any shade and have no
//! caveats, and its colour bar would take a quarter of the width.

use std::sync::Arc;

use itertools::Itertools;
use kuva::plot::{ColorMap, Heatmap};
use kuva::render::render::{Scene, TextAnchor};

use super::axis::{Axis, ScaledAxis};
use super::data::{Chart, Point};
use super::shapes::{rectangles, text};
use super::style::WIDTH;
use super::text::width_of;
use crate::format::number;

pub(super) const COLOUR_BAR_HEIGHT: f64 = 44.0;

/// `share` is from 0 to 1, or NaN for an empty cell.
fn shade(share: f64) -> String {
    if share.is_nan() { "none".into() } else { ColorMap::Viridis.map(share) }
}

pub(super) struct HeatMap<'a> {
    /// From the least value to the greatest.
    scale: ScaledAxis,
    cells: &'a [(Point, f64)],
}

impl<'a> HeatMap<'a> {
    pub(super) fn new(scale: &Axis, cells: &'a [(Point, f64)]) -> Self {
        let values = cells.iter().map(|&(_, value)| value);
        let mut scale = scale.fit(values.clone());
        scale.range = values.minmax().into_option().expect("an empty series is dropped");
        Self { scale, cells }
    }

    fn share(&self, value: f64) -> f64 {
        let (least, most) = self.scale.range;
        if most > least { self.scale.share(value) } else { 0.0 }
    }

    /// The cells, on two axes of names.
    pub(super) fn plot(&self, x: &ScaledAxis, y: &ScaledAxis) -> Heatmap {
        let [columns, rows] = [x, y].map(|axis| axis.names.as_ref().map_or(0, Vec::len));
        let mut shares = vec![vec![f64::NAN; columns]; rows];
        for &((column, row), value) in self.cells {
            shares[row as usize][column as usize] = self.share(value);
        }
        Heatmap::new()
            .with_data(shares)
            .with_x_range(x.range.0, x.range.1)
            .with_y_range(y.range.0, y.range.1)
            .with_cell_size(1.0)
            .with_color_map(ColorMap::Custom(Arc::new(shade)))
    }

    /// Writes each cell's caveat in it, and its value if there is room.
    pub(super) fn draw_values(
        &self,
        scene: &mut Scene,
        chart: &Chart,
        to_canvas: impl Fn(Point) -> Point,
    ) {
        let cell_width = to_canvas((0.5, 0.0)).0 - to_canvas((-0.5, 0.0)).0;
        for &(cell, value) in self.cells {
            let (caveat, (x, y)) = (chart.caveat_at(cell), to_canvas(cell));
            let full = caveat.annotate(&number(self.scale.in_units(value)));
            let fits = width_of("0.000").max(width_of(&full)) < cell_width;
            let label = if fits { full } else { caveat.marks() };
            let colour = if self.share(value) < 0.55 { "white" } else { "black" };
            text(scene, (x, y + 4.5), TextAnchor::Middle, label, colour);
        }
    }

    pub(super) fn draw_colour_bar(&self, scene: &mut Scene) {
        const STEPS: usize = 32;
        let (scale, left, width) = (&self.scale, WIDTH / 4.0, WIDTH / 2.0);
        let edge = |step: usize| left + width * step as f64 / STEPS as f64;
        for step in 0..STEPS {
            let corners = [(edge(step), 26.0), (edge(step + 1) + 0.3, 38.0)];
            rectangles(scene, [corners], &shade(step as f64 / (STEPS - 1) as f64), 1.0);
        }
        let log = if scale.is_log { ", log scale" } else { "" };
        let label = scale.label(WIDTH - 8.0 - width_of(log)) + log;
        let [least, most] = [scale.range.0, scale.range.1].map(|end| number(scale.in_units(end)));
        text(scene, (WIDTH / 2.0, 18.0), TextAnchor::Middle, label, "black");
        text(scene, (left - 5.0, 37.0), TextAnchor::End, least, "black");
        text(scene, (left + width + 5.0, 37.0), TextAnchor::Start, most, "black");
    }
}
