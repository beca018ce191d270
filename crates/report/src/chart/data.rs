//! A plot as plain data.

use itertools::Itertools;

use super::axis::Axis;
use super::caveat::Caveat;

/// More caveats than this would hide a plot's lines.
const MOST_CAVEATS: usize = 60;

pub type Point = (f64, f64);

#[derive(Clone, Debug)]
pub struct Chart {
    /// The id names the chart's files, so none of it is the user's text. `folder.rs` lists the forms that it takes.
    pub id: String,
    pub title: String,
    pub caption: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// Vertical reference lines, each with its x and its label.
    pub rules: Vec<(f64, String)>,
    /// Each caveat is at a point, a cell, or the top of a box.
    pub caveats: Vec<(Point, Caveat)>,
    /// The height of the plot area, as a share of the chart's width.
    pub aspect: f64,
}

#[derive(Clone, Debug)]
pub struct Series {
    /// A series with no name is left out of the legend.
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
    /// Rectangles, each by two opposite corners. A faint one stands for many spans.
    Bars {
        corners: Vec<[Point; 2]>,
        faint: bool,
    },
    /// A heat map: a value at each point, coloured on the scale of this axis.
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
            Self::Cells(_, cells) => cells.iter().map(|&(point, _)| point).collect(),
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
            caveats: Vec::new(),
            aspect: 0.5,
        })
    }

    /// Adds to its caption.
    pub fn with_caption(self, more: impl AsRef<str>) -> Self {
        Self { caption: format!("{} {}", self.caption, more.as_ref()).trim().into(), ..self }
    }

    /// Marks the values that have caveats, and says what the marks mean.
    pub fn with_caveats(self, caveats: impl IntoIterator<Item = (Point, Caveat)>) -> Self {
        let caveats =
            caveats.into_iter().filter(|&(_, caveat)| caveat != Caveat::default()).collect_vec();
        let all = caveats.iter().fold(Caveat::default(), |all, &(_, caveat)| all.or(caveat));
        let chart = Self { caveats, ..self };
        let unmarked = (!chart.has_cells() && chart.drawn_caveats().len() < chart.caveats.len())
            .then(|| {
                format!(
                    "{} figures are in doubt, too many to mark here. In its CSV,",
                    chart.caveats.len()
                )
            });
        chart.with_caption(unmarked.unwrap_or_default()).with_caption(all.explanation())
    }

    pub(super) fn has_cells(&self) -> bool {
        self.series.iter().any(|series| matches!(series.marks, Marks::Cells(..)))
    }

    /// The caveats that are drawn above their points. A cell holds its own.
    pub(super) fn drawn_caveats(&self) -> &[(Point, Caveat)] {
        if self.has_cells() || self.caveats.len() > MOST_CAVEATS { &[] } else { &self.caveats }
    }

    pub(super) fn caveat_at(&self, point: Point) -> Caveat {
        let matching = self.caveats.iter().filter(|&&(at, _)| at == point);
        matching.fold(Caveat::default(), |all, &(_, caveat)| all.or(caveat))
    }
}
