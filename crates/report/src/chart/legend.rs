//! The key above a plot, and the text and shapes that it shares with the plot.

use kuva::render::color::Color;
use kuva::render::render::{PathData, Primitive, Scene, TextAnchor};

use super::style::{COLOURS, FONT, WIDTH, dashes};
use super::text::{fitted, width_of};
use super::{Marks, Point, Series};

const SWATCH: f64 = 22.0;
const LINE: f64 = 17.0;

pub(super) fn text(
    scene: &mut Scene,
    (x, y): Point,
    anchor: TextAnchor,
    content: String,
    colour: &str,
) {
    scene.add(Primitive::Text {
        x,
        y,
        content,
        size: FONT,
        anchor,
        rotate: None,
        bold: false,
        color: Some(colour.into()),
    });
}

/// Rectangles as one path, each at least a hair wide.
pub(super) fn rectangles(
    scene: &mut Scene,
    corners: impl IntoIterator<Item = [Point; 2]>,
    colour: &str,
    opacity: f64,
) {
    let one = |[from, to]: [Point; 2]| {
        let width = (to.0 - from.0).max(0.4);
        format!("M{:.1} {:.1}h{width:.1}V{:.1}h-{width:.1}z", from.0, from.1, to.1)
    };
    let (d, fill) = (corners.into_iter().map(one).collect(), Some(colour.into()));
    let path = PathData {
        d,
        fill,
        stroke: Color::None,
        stroke_width: 0.0,
        opacity: Some(opacity),
        stroke_dasharray: None,
    };
    scene.add(Primitive::Path(Box::new(path)));
}

pub(super) fn line(
    scene: &mut Scene,
    (x1, y1): Point,
    (x2, y2): Point,
    colour: &str,
    dashes: Option<String>,
) {
    scene.add(Primitive::Line {
        x1,
        y1,
        x2,
        y2,
        stroke: colour.into(),
        stroke_width: 1.6,
        stroke_dasharray: dashes,
    });
}

pub(super) fn marker(scene: &mut Scene, (x, y): Point, style: usize) {
    let shapes = [
        "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z",
        "m-3.6-3.6h7.2v7.2h-7.2z",
        "m0-4.6l4.6 8h-9.2z",
        "m0-5l5 5l-5 5l-5-5z",
        "m0 4.6l4.6-8h-9.2z",
        "m-1.5-4.5h3v3h3v3h-3v3h-3v-3h-3v-3h3z",
    ];
    let (d, fill) = (
        format!("M{x:.1} {y:.1}{}", shapes[style % shapes.len()]),
        Some(COLOURS[style % COLOURS.len()].into()),
    );
    let path = PathData {
        d,
        fill,
        stroke: "black".into(),
        stroke_width: 0.6,
        opacity: None,
        stroke_dasharray: None,
    };
    scene.add(Primitive::Path(Box::new(path)));
}

/// Each named series, and where its entry starts.
pub(super) struct Legend<'a>(Vec<(&'a Series, String, Point)>);

impl<'a> Legend<'a> {
    pub(super) fn new(series: &'a [Series]) -> Self {
        let (mut entries, mut place) = (Vec::new(), (8.0, LINE - 5.0));
        for series in series.iter().filter(|series| !series.name.is_empty()) {
            let name = fitted(&series.name, WIDTH - SWATCH - 20.0);
            let width = SWATCH + width_of(&name) + 12.0;
            if place.0 + width > WIDTH && !entries.is_empty() {
                place = (8.0, place.1 + LINE);
            }
            entries.push((series, name, place));
            place.0 += width;
        }
        Self(entries)
    }

    pub(super) fn height(&self) -> f64 {
        self.0.last().map_or(0.0, |&(.., (_, y))| y + 4.0)
    }

    pub(super) fn draw(self, scene: &mut Scene) {
        for (Series { style, marks, .. }, name, (x, y)) in self.0 {
            let colour = COLOURS[style % COLOURS.len()];
            if matches!(marks, Marks::Line(_) | Marks::Joined(_)) {
                line(scene, (x, y), (x + SWATCH, y), colour, dashes(*style).dasharray());
            }
            match marks {
                Marks::Line(_) => {}
                Marks::Joined(_) | Marks::Dots(_) => marker(scene, (x + SWATCH / 2.0, y), *style),
                _ => rectangles(scene, [[(x + 6.0, y - 5.0), (x + SWATCH, y + 5.0)]], colour, 1.0),
            }
            text(scene, (x + SWATCH + 4.0, y + 4.5), TextAnchor::Start, name, "black");
        }
    }
}
