//! Laying a chart out with kuva.

use std::sync::Arc;

use itertools::Itertools;
use kuva::plot::line::LinePlot;
use kuva::plot::scatter::ScatterPlot;
use kuva::render::annotations::ReferenceLine;
use kuva::render::layout::{ComputedLayout, Layout};
use kuva::render::plots::Plot;
use kuva::render::render::{Primitive, Scene, TextAnchor, render_multiple};
use kuva::{AxisLabelOverlap, TickFormat};

use super::axis::ScaledAxis;
use super::data::{Chart, Marks, Point, Series};
use super::heat_map::{COLOUR_BAR_HEIGHT, HeatMap};
use super::legend::Legend;
use super::shapes::{box_and_whiskers, rectangles, text};
use super::style::{FONT, WIDTH, colour, dashes, marker};
use super::text::{truncated, width_of};

const LONGEST_NAME: f64 = 150.0;
const MARKER_RADIUS: f64 = 4.0;

fn ticks(axis: &ScaledAxis) -> TickFormat {
    let axis = axis.clone();
    TickFormat::Custom(Arc::new(move |value| truncated(&axis.tick(value), LONGEST_NAME)))
}

fn widest_tick(axis: &ScaledAxis) -> f64 {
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

/// The frame, the ticks, the x label and the rules. `top` is the margin above the frame.
fn layout(chart: &Chart, x: &ScaledAxis, y: &ScaledAxis, top: f64) -> Layout {
    let (mut left, right) = (widest_tick(y) + 32.0, 20.0);
    let crowded = |left: f64| {
        x.names
            .as_ref()
            .is_some_and(|names| (widest_tick(x) + 6.0) * names.len() as f64 > WIDTH - left - right)
    };
    let slanted = crowded(left);
    let bottom = if slanted { 44.0 + 0.72 * widest_tick(x) } else { 44.0 };
    if slanted {
        left = left.max(0.72 * widest_tick(x));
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
    let rule = |&(at, _): &(f64, String)| {
        ReferenceLine::vertical(at)
            .with_color("#555555")
            .with_stroke_width(1.6)
            .with_dasharray("3 3")
    };
    let layout = chart.rules.iter().map(rule).fold(layout, Layout::with_reference_line);
    // The label is centred on the frame, and must stay on the canvas.
    layout.with_x_label(x.label(WIDTH - (left - right).abs() - 4.0)).with_label_size(FONT)
}

fn clamp(x: &ScaledAxis, y: &ScaledAxis, point: Point) -> Point {
    (point.0.clamp(x.range.0, x.range.1), point.1.clamp(y.range.0, y.range.1))
}

/// The library outlines only circles, so each marker lies on a slightly larger black one.
fn outlined_markers(points: &[Point], style: usize) -> ScatterPlot {
    ScatterPlot::new()
        .with_data(points.iter().flat_map(|&point| [point; 2]))
        .with_sizes([MARKER_RADIUS + 0.3, MARKER_RADIUS - 0.4].repeat(points.len()))
        .with_colors(["black", colour(style)].repeat(points.len()))
        .with_marker(marker(style))
}

/// What the library draws: cells and lines, and then the markers over them.
fn plots(chart: &Chart, x: &ScaledAxis, y: &ScaledAxis, box_half_width: f64) -> Vec<Plot> {
    let within = |points: &[Point]| points.iter().map(|&point| clamp(x, y, point)).collect_vec();
    let cells_and_lines =
        chart.series.iter().filter_map(|&Series { style, ref marks, .. }| match marks {
            Marks::Line(points) | Marks::Joined(points) => {
                let line = LinePlot::new().with_data(within(points)).with_stroke_width(1.8);
                Some(Plot::Line(line.with_color(colour(style)).with_line_style(dashes(style))))
            }
            Marks::Cells(scale, cells) => {
                Some(Plot::Heatmap(HeatMap::new(scale, cells).plot(x, y)))
            }
            _ => None,
        });
    let markers = chart.series.iter().filter_map(|&Series { style, ref marks, .. }| {
        let points = match marks {
            Marks::Joined(points) | Marks::Dots(points) => within(points),
            Marks::Boxes(boxes) if box_half_width >= MARKER_RADIUS => {
                boxes.iter().map(|&(at, [.., p99, _])| clamp(x, y, (at, p99))).collect()
            }
            _ => return None,
        };
        Some(Plot::Scatter(outlined_markers(&points, style)))
    });
    // With no plot at all, the library would draw no axes.
    cells_and_lines.chain(markers).chain([Plot::Line(LinePlot::new())]).collect()
}

/// The label may reach past the frame, but not as far as the legend, which the library's would.
fn draw_y_label(scene: &mut Scene, y: &ScaledAxis, frame: &ComputedLayout) {
    let (head, foot) = (frame.margin_top - 8.0, frame.margin_top + frame.plot_height() + 24.0);
    let (content, middle) = (y.label(foot - head), frame.margin_top + frame.plot_height() / 2.0);
    scene.add(Primitive::Text {
        x: 14.0,
        y: middle.max(head + width_of(&content) / 2.0),
        content,
        size: FONT,
        anchor: TextAnchor::Middle,
        rotate: Some(-90.0),
        bold: false,
        color: None,
    });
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
        + if chart.has_cells() { COLOUR_BAR_HEIGHT } else { 0.0 }
        + if chart.rules.is_empty() && chart.drawn_caveats().is_empty() { 0.0 } else { 12.0 };
    let layout = layout(chart, &x, &y, top);
    let frame = ComputedLayout::from_layout(&layout);
    let to_canvas = |point| {
        let (across, up) = clamp(&x, &y, point);
        (frame.map_x(across), frame.map_y(up))
    };
    let slot_width = frame.plot_width() / (x.range.1 - x.range.0) / chart.series.len() as f64;
    let box_half_width = (0.3 * slot_width).min(14.0);

    let mut scene = render_multiple(plots(chart, &x, &y, box_half_width), layout);
    for &Series { style, ref marks, .. } in &chart.series {
        match marks {
            Marks::Line(_) | Marks::Joined(_) | Marks::Dots(_) => {}
            Marks::Bars { corners, faint } => {
                let corners = corners.iter().map(|corners| corners.map(to_canvas));
                rectangles(&mut scene, corners, colour(style), if *faint { 0.45 } else { 1.0 });
            }
            Marks::Boxes(boxes) => {
                for &(at, values) in boxes {
                    let levels = values.map(|value| to_canvas((at, value)));
                    box_and_whiskers(&mut scene, levels, box_half_width, colour(style));
                }
            }
            Marks::Cells(scale, cells) => {
                let heat_map = HeatMap::new(scale, cells);
                heat_map.draw_values(&mut scene, chart, to_canvas);
                heat_map.draw_colour_bar(&mut scene);
            }
        }
    }
    for &(point, caveat) in chart.drawn_caveats() {
        let (across, down) = to_canvas(point);
        text(&mut scene, (across, down - 5.0), TextAnchor::Middle, caveat.marks(), "black");
    }
    for (at, name) in &chart.rules {
        let (across, down) = to_canvas((*at, y.range.1));
        let across = across.min(WIDTH - 4.0 - width_of(name) / 2.0);
        text(
            &mut scene,
            (across, down - 6.0),
            TextAnchor::Middle,
            truncated(name, WIDTH / 2.0),
            "black",
        );
    }
    draw_y_label(&mut scene, &y, &frame);
    legend.draw(&mut scene);

    scene.elements.retain(|element| match element {
        // Everything is within the frame already, and a clip's id would clash with another plot's on a page.
        Primitive::ClipStart { .. } | Primitive::ClipEnd => false,
        Primitive::Text { content, .. } => !content.is_empty(),
        _ => true,
    });
    scene.defs.clear();
    scene
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chart::{Axis, Quantity};

    #[test]
    fn a_heat_map_leaves_a_cell_with_no_value_empty() {
        let names = || Axis::names("", vec!["a".into(), "b".into()]);
        let cells = vec![((0.0, 0.0), 1e3), ((1.0, 1.0), 2e3), ((1.0, 0.0), 3e3)];
        let series = Series::new("", 0, Marks::Cells(Axis::log("", Quantity::Time), cells));
        let chart = Chart::new(String::new(), "", names(), names(), vec![series]).unwrap();
        let fills = scene(&chart).elements.into_iter().find_map(|element| match element {
            Primitive::RectBatch { fills, .. } => Some(fills),
            _ => None,
        });
        let is_empty =
            fills.unwrap().iter().map(|fill| fill.to_svg_string() == "none").collect_vec();
        assert_eq!(is_empty, [false, false, true, false]);
    }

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
