//! A plot as plain data, and how it is drawn and saved.

mod axis;
mod data;
mod doubt;
mod draw;
mod figures;
mod formats;
mod heat_map;
mod legend;
mod shapes;
mod style;
mod text;

pub use axis::{Axis, Quantity};
pub use data::{Chart, Marks, Point, Series};
pub use doubt::Doubt;
pub use figures::{holds_figures, write_figures};
pub(crate) use style::{COLOURS, colour};
