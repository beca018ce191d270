//! Laying a chart out with kuva.

use std::sync::Arc;

use itertools::Itertools;
use kuva::plot::ColorMap;
use kuva::plot::line::LinePlot;
use kuva::render::layout::{ComputedLayout, Layout};
use kuva::render::plots::Plot;
use kuva::render::render::{Primitive, Scene, TextAnchor, render_multiple};
use kuva::{AxisLabelOverlap, TickFormat};

use super::axis::Fitted;
use super::legend::{Legend, line, marker, rectangles, text};
use super::style::{COLOURS, FONT, WIDTH, dashes};
use super::text::{fitted, width_of};
use super::{Axis, Chart, Marks, Point, Series};
use crate::format::number;

const LONGEST_NAME: f64 = 150.0;
const COLOUR_BAR: f64 = 44.0;

fn ticks(axis: &Fitted) -> TickFormat {
    let axis = axis.clone();
    TickFormat::Custom(Arc::new(move |value| fitted(&axis.tick(value), LONGEST_NAME)))
}

fn widest(axis: &Fitted) -> f64 {
    let (from, to) = axis.range;
    let samples = match axis.is_log && axis.even_step().is_none() {
        true => kuva::render::render_utils::generate_ticks_log(from, to),
        false => kuva::render::render_utils::generate_ticks(from, to, 5),
    };
    let labels = axis
        .names
        .clone()
        .unwrap_or_else(|| samples.into_iter().map(|value| axis.tick(value)).collect());
    labels.iter().map(|label| width_of(label).min(LONGEST_NAME)).fold(0.0, f64::max)
}

/// The frame and ticks. The axes' labels are left to the caller, who knows the margins.
fn layout(chart: &Chart, x: &Fitted, y: &Fitted, top: f64) -> Layout {
    let (mut left, right) = (widest(y) + 32.0, 20.0);
    let crowded = |left: f64| {
        x.names
            .as_ref()
            .is_some_and(|names| (widest(x) + 6.0) * names.len() as f64 > WIDTH - left - right)
    };
    let slanted = crowded(left);
    let bottom = if slanted { 44.0 + 0.72 * widest(x) } else { 44.0 };
    if slanted {
        left = left.max(0.72 * widest(x));
    }
    let rows = y.names.as_ref().map_or(0.0, |names| names.len() as f64 * 16.0);
    let mut layout = Layout::new(x.range, y.range)
        .with_width(WIDTH)
        .with_height((top + rows.max(chart.aspect * WIDTH) + bottom).round())
        .with_force_margins(left, right)
        .with_force_margins_y(top, bottom)
        .with_x_axis_min(x.range.0)
        .with_x_axis_max(x.range.1)
        .with_y_axis_min(y.range.0)
        .with_y_axis_max(y.range.1)
        .with_ticks(5)
        .with_font_family("DejaVu Sans, Verdana, sans-serif")
        .with_tick_size(FONT)
        .with_x_tick_format(ticks(x))
        .with_y_tick_format(ticks(y))
        .with_x_label_overlap(if slanted {
            AxisLabelOverlap::Allow
        } else {
            AxisLabelOverlap::Thin
        })
        .with_show_grid(!chart.has_cells());
    (layout.log_x, layout.log_y) = (x.is_log, y.is_log);
    // Slanted names need 17 apart, so only some of very many are shown.
    layout.x_tick_step = x.names.as_ref().map(|names| {
        if slanted { (names.len() as f64 * 17.0 / (WIDTH - left - right)).ceil() } else { 1.0 }
    });
    layout.y_tick_step = y.names.as_ref().map(|_| 1.0);
    layout.x_tick_step = layout.x_tick_step.or(x.even_step());
    layout.y_tick_step = layout.y_tick_step.or(y.even_step());
    layout.x_tick_rotate = slanted.then_some(-45.0);
    layout
}

pub(super) fn scene(chart: &Chart) -> Scene {
    let points = chart.series.iter().flat_map(|series| series.marks.points()).collect_vec();
    let x = chart
        .x
        .fit(points.iter().map(|point| point.0).chain(chart.rules.iter().map(|rule| rule.0)));
    let y = chart.y.fit(points.iter().map(|point| point.1));
    let legend = Legend::new(&chart.series);
    let top = legend.height()
        + 12.0
        + if chart.has_cells() { COLOUR_BAR } else { 0.0 }
        + if chart.rules.is_empty() && chart.marked().is_empty() { 0.0 } else { 12.0 };
    let layout = layout(chart, &x, &y, top);

    let clamp =
        |(across, up): Point| (across.clamp(x.range.0, x.range.1), up.clamp(y.range.0, y.range.1));
    let lines = chart.series.iter().filter_map(|Series { style, marks, .. }| {
        let (Marks::Line(points) | Marks::Joined(points)) = marks else { return None };
        let plot =
            LinePlot::new().with_data(points.iter().copied().map(clamp)).with_stroke_width(1.8);
        Some(Plot::Line(
            plot.with_color(COLOURS[style % COLOURS.len()]).with_line_style(dashes(*style)),
        ))
    });
    let frame = ComputedLayout::from_layout(&layout);
    // With no plot at all, the library would draw no axes.
    let mut scene = render_multiple(lines.chain([Plot::Line(LinePlot::new())]).collect(), layout);
    // Everything is within the frame already, and a clip's id would clash with another plot's on a page.
    scene
        .elements
        .retain(|element| !matches!(element, Primitive::ClipStart { .. } | Primitive::ClipEnd));
    scene.defs.clear();

    let place = |point: Point| (frame.map_x(clamp(point).0), frame.map_y(clamp(point).1));
    for Series { style, marks, .. } in &chart.series {
        let colour = COLOURS[style % COLOURS.len()];
        match marks {
            Marks::Line(_) => {}
            Marks::Joined(points) | Marks::Dots(points) => {
                points.iter().for_each(|&point| marker(&mut scene, place(point), *style))
            }
            Marks::Bars { corners, faint } => {
                rectangles(
                    &mut scene,
                    corners.iter().map(|corners| corners.map(place)),
                    colour,
                    if *faint { 0.45 } else { 1.0 },
                );
            }
            Marks::Boxes(boxes) => {
                let half = (0.3 * frame.plot_width()
                    / (x.range.1 - x.range.0)
                    / chart.series.len() as f64)
                    .min(14.0);
                boxes.iter().for_each(|&(at, values)| {
                    draw_box(&mut scene, values.map(|value| place((at, value))), half, *style)
                });
            }
            Marks::Cells(scale, cells) => draw_cells(&mut scene, chart, scale, cells, &place),
        }
    }
    for &(point, doubt) in chart.marked() {
        let (across, down) = place(point);
        text(&mut scene, (across, down - 5.0), TextAnchor::Middle, doubt.marks(), "black");
    }
    for (at, name) in &chart.rules {
        let (foot, head) = (place((*at, y.range.0)), place((*at, y.range.1)));
        line(&mut scene, foot, head, "#555555", Some("3 3".into()));
        let across = head.0.min(WIDTH - 4.0 - width_of(name) / 2.0);
        text(
            &mut scene,
            (across, head.1 - 6.0),
            TextAnchor::Middle,
            fitted(name, WIDTH / 2.0),
            "black",
        );
    }

    let middle = (
        frame.margin_left + frame.plot_width() / 2.0,
        frame.margin_top + frame.plot_height() / 2.0,
    );
    let room = 2.0 * middle.0.min(WIDTH - middle.0) - 4.0;
    text(&mut scene, (middle.0, frame.height - 7.0), TextAnchor::Middle, x.label(room), "black");
    // It may reach past the frame, but not as far as the legend.
    let (head, foot) = (frame.margin_top - 8.0, frame.margin_top + frame.plot_height() + 24.0);
    let (content, anchor) = (y.label(foot - head), TextAnchor::Middle);
    scene.add(Primitive::Text {
        x: 14.0,
        y: middle.1.max(head + width_of(&content) / 2.0),
        content,
        size: FONT,
        anchor,
        rotate: Some(-90.0),
        bold: false,
        color: None,
    });
    legend.draw(&mut scene);
    scene
}

fn draw_box(
    scene: &mut Scene,
    [least, lower, median, upper, p99, most]: [Point; 6],
    half: f64,
    style: usize,
) {
    let colour = COLOURS[style % COLOURS.len()];
    let across = |(x, y): Point, half: f64| ((x - half, y), (x + half, y));
    line(scene, least, most, colour, None);
    rectangles(scene, [[across(upper, half).0, across(lower, half).1]], colour, 0.5);
    for (point, half) in [(least, half / 2.0), (median, half), (most, half / 2.0)] {
        let (from, to) = across(point, half);
        line(scene, from, to, colour, None);
    }
    if half >= 4.0 {
        marker(scene, p99, style);
    }
}

/// The cells, with their values if there is room, and the colour bar above them.
fn draw_cells(
    scene: &mut Scene,
    chart: &Chart,
    scale: &Axis,
    cells: &[(Point, f64)],
    place: &dyn Fn(Point) -> Point,
) {
    const STEPS: usize = 32;
    let (least, most) = cells
        .iter()
        .map(|&(_, value)| value)
        .minmax()
        .into_option()
        .expect("an empty series is dropped");
    let mut scale = scale.fit([least, most].into_iter());
    scale.range = (least, most);
    let shade = |share: f64| ColorMap::Viridis.map(share);
    for &((x, y), value) in cells {
        let (corners, share) = (
            [place((x - 0.5, y + 0.5)), place((x + 0.5, y - 0.5))],
            if most > least { scale.share(value) } else { 0.0 },
        );
        rectangles(scene, [corners], &shade(share), 1.0);
        let (doubt, (across, down)) = (chart.doubt_at((x, y)), place((x, y)));
        let full = doubt.around(&number(scale.in_units(value)));
        let fits = width_of("0.000").max(width_of(&full)) < corners[1].0 - corners[0].0;
        let label = if fits { full } else { doubt.marks() };
        if !label.is_empty() {
            text(
                scene,
                (across, down + 4.5),
                TextAnchor::Middle,
                label,
                if share < 0.55 { "white" } else { "black" },
            );
        }
    }
    let (from, width) = (WIDTH / 4.0, WIDTH / 2.0);
    for step in 0..STEPS {
        let edge = |step: usize| from + width * step as f64 / STEPS as f64;
        rectangles(
            scene,
            [[(edge(step), 26.0), (edge(step + 1) + 0.3, 38.0)]],
            &shade(step as f64 / (STEPS - 1) as f64),
            1.0,
        );
    }
    let log = if scale.is_log { ", log scale" } else { "" };
    let label = scale.label(WIDTH - 8.0 - width_of(log)) + log;
    text(scene, (WIDTH / 2.0, 18.0), TextAnchor::Middle, label, "black");
    text(scene, (from - 5.0, 37.0), TextAnchor::End, number(scale.in_units(least)), "black");
    text(
        scene,
        (from + width + 5.0, 37.0),
        TextAnchor::Start,
        number(scale.in_units(most)),
        "black",
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chart::Quantity;

    #[test]
    fn a_long_y_label_keeps_its_unit_and_stays_below_the_legend() {
        let name = "perception_pipeline_front".repeat(2);
        let series = (0..4).map(|style| Series::new(&name, style, Marks::Dots(vec![(1.0, 5e6)])));
        let [x, y] = ["x", &name].map(|label| Axis::linear(label, Quantity::Time));
        let chart = Chart::new(String::new(), "", x, y, series.collect()).unwrap();
        let upright = scene(&chart).elements.into_iter().find_map(|element| match element {
            Primitive::Text { y, content, rotate: Some(_), .. } => Some((y, content)),
            _ => None,
        });
        let (middle, label) = upright.unwrap();
        assert!(label.ends_with("front (ms)"), "{label}");
        assert!(middle - width_of(&label) / 2.0 > Legend::new(&chart.series).height());
    }
}
