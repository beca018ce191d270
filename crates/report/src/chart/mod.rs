//! A plot as plain data, and its forms: SVG, PDF and CSV.

mod axis;
mod doubt;
mod draw;
mod figures;
mod legend;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use kuva::backend::svg::SvgBackend;
use kuva::{PageSize, PdfBackend};
use serde_json::{Value, json};

pub use axis::{Axis, Quantity};
pub use doubt::Doubt;
pub(crate) use draw::COLOURS;
pub use figures::{holds_figures, write_figures};

/// One column of a two-column paper, in points.
const COLUMN_WIDTH: f64 = 240.0;

/// More marks of doubt than this would hide a plot's lines.
const MOST_MARKS: usize = 60;

pub type Point = (f64, f64);

#[derive(Clone, Debug)]
pub struct Chart {
    /// Names its files, so none of it is the user's text. `figures.rs` lists the forms that it takes.
    pub id: String,
    pub title: String,
    pub caption: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// Marked values of x.
    pub rules: Vec<(f64, String)>,
    /// By the place of a point, of a cell, or of a box's top.
    pub doubts: Vec<(Point, Doubt)>,
    /// Of the plot area, as a share of the width.
    pub aspect: f64,
}

#[derive(Clone, Debug)]
pub struct Series {
    /// For the legend, unless it is empty.
    pub name: String,
    /// Picks its colour, dashes and marker.
    pub style: usize,
    pub marks: Marks,
}

#[derive(Clone, Debug)]
pub enum Marks {
    Line(Vec<Point>),
    /// Marked points, joined by a line.
    Joined(Vec<Point>),
    Dots(Vec<Point>),
    /// At each x: the least, the quartiles and the median in order, p99, and the greatest.
    Boxes(Vec<(f64, [f64; 6])>),
    /// From one corner to the other. Faint ones stand for many.
    Bars {
        corners: Vec<[Point; 2]>,
        faint: bool,
    },
    /// A value at each place, on the scale of this axis.
    Cells(Axis, Vec<(Point, f64)>),
}

impl Marks {
    /// Every point that the axes must hold.
    fn points(&self) -> Vec<Point> {
        match self {
            Self::Line(points) | Self::Joined(points) | Self::Dots(points) => points.clone(),
            Self::Boxes(boxes) => {
                boxes.iter().flat_map(|&(x, values)| values.map(|y| (x, y))).collect()
            }
            Self::Bars { corners, .. } => corners.concat(),
            Self::Cells(_, cells) => cells.iter().map(|&(place, _)| place).collect(),
        }
    }
}

impl Series {
    pub fn new(name: impl Into<String>, style: usize, marks: Marks) -> Self {
        Self { name: name.into(), style, marks }
    }
}

impl Chart {
    /// `None` if there is nothing to draw.
    pub fn new(
        id: String,
        title: impl Into<String>,
        x: Axis,
        y: Axis,
        mut series: Vec<Series>,
    ) -> Option<Self> {
        series.retain(|series| !series.marks.points().is_empty());
        let (title, caption, rules) = (title.into(), String::new(), Vec::new());
        (!series.is_empty()).then_some(Self {
            id,
            title,
            caption,
            x,
            y,
            series,
            rules,
            doubts: Vec::new(),
            aspect: 0.5,
        })
    }

    /// Adds to its caption.
    pub fn captioned(self, more: impl AsRef<str>) -> Self {
        Self { caption: format!("{} {}", self.caption, more.as_ref()).trim().into(), ..self }
    }

    /// Marks the figures that are in doubt, and says what the marks mean.
    pub fn doubting(self, doubts: impl IntoIterator<Item = (Point, Doubt)>) -> Self {
        let doubts =
            doubts.into_iter().filter(|&(_, doubt)| doubt != Doubt::default()).collect_vec();
        let all = doubts.iter().fold(Doubt::default(), |all, &(_, doubt)| all.or(doubt));
        let chart = Self { doubts, ..self };
        let unmarked =
            (!chart.has_cells() && chart.marked().len() < chart.doubts.len()).then(|| {
                format!(
                    "{} figures are in doubt, too many to mark here. In its CSV,",
                    chart.doubts.len()
                )
            });
        chart.captioned(unmarked.unwrap_or_default()).captioned(all.meaning())
    }

    fn has_cells(&self) -> bool {
        self.series.iter().any(|series| matches!(series.marks, Marks::Cells(..)))
    }

    /// The doubts that are drawn above their points. A cell holds its own.
    fn marked(&self) -> &[(Point, Doubt)] {
        if self.has_cells() || self.doubts.len() > MOST_MARKS { &[] } else { &self.doubts }
    }

    fn doubt_at(&self, place: Point) -> Doubt {
        let own = self.doubts.iter().filter(|&&(at, _)| at == place);
        own.fold(Doubt::default(), |all, &(_, doubt)| all.or(doubt))
    }

    /// A column wide, and free to be scaled.
    pub fn svg(&self) -> String {
        let scene = draw::scene(self);
        let (svg, (width, height)) =
            (SvgBackend::new().render_scene(&scene), (scene.width, scene.height));
        let (_, rest) = svg.split_once(" font-family").expect("a font was set");
        let size =
            format!(r#"width="{COLUMN_WIDTH}pt" height="{:.1}pt""#, height * COLUMN_WIDTH / width);
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}" font-family{rest}"#
        )
    }

    pub fn pdf(&self) -> Result<Vec<u8>> {
        let scene = draw::scene(self);
        let page = PageSize::points(COLUMN_WIDTH, scene.height * COLUMN_WIDTH / scene.width);
        PdfBackend::new().with_page_size(page).render_scene(&scene).map_err(|cause| anyhow!(cause))
    }

    /// What is drawn, a row for each mark.
    fn rows(&self) -> Vec<Value> {
        let row = |name: &str, cells: Vec<(String, Value)>| {
            Value::Object([("series".into(), json!(name))].into_iter().chain(cells).collect())
        };
        let at = |(x, y): Point| vec![self.x.cell("", x), self.y.cell("", y)];
        let doubt = |place| {
            Vec::from_iter(
                (!self.doubts.is_empty())
                    .then(|| ("doubt".into(), json!(self.doubt_at(place).marks()))),
            )
        };
        let of_series = |Series { name, marks, .. }: &Series| match marks {
            Marks::Boxes(boxes) => boxes
                .iter()
                .map(|&(x, values)| {
                    let parts =
                        ["min ", "p25 ", "p50 ", "p75 ", "p99 ", "max "].into_iter().zip(values);
                    row(
                        name,
                        [self.x.cell("", x)]
                            .into_iter()
                            .chain(parts.map(|(part, y)| self.y.cell(part, y)))
                            .chain(doubt((x, values[5])))
                            .collect(),
                    )
                })
                .collect_vec(),
            Marks::Bars { corners, .. } => corners
                .iter()
                .map(|&[from, to]| {
                    row(
                        name,
                        vec![
                            self.y.cell("", ((from.1 + to.1) / 2.0).round()),
                            self.x.cell("from ", from.0),
                            self.x.cell("to ", to.0),
                        ],
                    )
                })
                .collect(),
            Marks::Cells(scale, cells) => cells
                .iter()
                .map(|&(place, value)| {
                    row(name, [at(place), vec![scale.cell("", value)], doubt(place)].concat())
                })
                .collect(),
            _ => marks
                .points()
                .into_iter()
                .map(|point| row(name, [at(point), doubt(point)].concat()))
                .collect(),
        };
        self.series.iter().flat_map(of_series).collect()
    }
}
