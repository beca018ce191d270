//! Shapes at places on the canvas, for the marks that the library has no plot for.

use kuva::render::color::Color;
use kuva::render::render::{PathData, Primitive, Scene, TextAnchor};

use super::data::Point;
use super::style::FONT;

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

fn line(scene: &mut Scene, [(x1, y1), (x2, y2)]: [Point; 2], colour: &str) {
    let stroke = colour.into();
    scene.add(Primitive::Line {
        x1,
        y1,
        x2,
        y2,
        stroke,
        stroke_width: 1.6,
        stroke_dasharray: None,
    });
}

/// The library's box plot needs every sample, and ends its whiskers short of the worst case.
pub(super) fn box_and_whiskers(
    scene: &mut Scene,
    [least, lower, median, upper, _, most]: [Point; 6],
    half_width: f64,
    colour: &str,
) {
    let level = |(x, y): Point, reach: f64| [(x - reach, y), (x + reach, y)];
    line(scene, [least, most], colour);
    rectangles(scene, [[level(upper, half_width)[0], level(lower, half_width)[1]]], colour, 0.5);
    for (point, reach) in
        [(least, half_width / 2.0), (median, half_width), (most, half_width / 2.0)]
    {
        line(scene, level(point, reach), colour);
    }
}
