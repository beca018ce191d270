//! A chart as SVG, as PDF and as rows for CSV.

use anyhow::{Result, anyhow};
use itertools::Itertools;
use kuva::backend::svg::SvgBackend;
use kuva::{PageSize, PdfBackend};
use serde_json::{Value, json};

use super::data::{Chart, Marks, Point, Series};
use super::draw;

/// One column of a two-column paper, in points.
const COLUMN_WIDTH: f64 = 240.0;

impl Chart {
    /// The SVG is a column wide, and free to be scaled.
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
    pub(super) fn rows(&self) -> Vec<Value> {
        let row = |name: &str, cells: Vec<(String, Value)>| {
            Value::Object([("series".into(), json!(name))].into_iter().chain(cells).collect())
        };
        let at = |(x, y): Point| vec![self.x.cell("", x), self.y.cell("", y)];
        let caveat = |point| {
            Vec::from_iter(
                (!self.caveats.is_empty())
                    .then(|| ("doubt".into(), json!(self.caveat_at(point).marks()))),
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
                            .chain(caveat((x, values[5])))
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
                .map(|&(point, value)| {
                    row(name, [at(point), vec![scale.cell("", value)], caveat(point)].concat())
                })
                .collect(),
            _ => marks
                .points()
                .into_iter()
                .map(|point| row(name, [at(point), caveat(point)].concat()))
                .collect(),
        };
        self.series.iter().flat_map(of_series).collect()
    }
}
