//! A plot as plain data.

use itertools::Itertools;

use super::axis::Axis;
use super::doubt::Doubt;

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
    pub(super) fn points(&self) -> Vec<Point> {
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

    pub(super) fn has_cells(&self) -> bool {
        self.series.iter().any(|series| matches!(series.marks, Marks::Cells(..)))
    }

    /// The doubts that are drawn above their points. A cell holds its own.
    pub(super) fn marked(&self) -> &[(Point, Doubt)] {
        if self.has_cells() || self.doubts.len() > MOST_MARKS { &[] } else { &self.doubts }
    }

    pub(super) fn doubt_at(&self, place: Point) -> Doubt {
        let own = self.doubts.iter().filter(|&&(at, _)| at == place);
        own.fold(Doubt::default(), |all, &(_, doubt)| all.or(doubt))
    }
}
