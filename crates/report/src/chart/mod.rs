//! A plot as plain data, and how it is drawn and saved.

mod axis;
mod caveat;
mod data;
mod draw;
mod folder;
mod formats;
mod heat_map;
mod legend;
mod shapes;
mod style;
mod text;

pub use axis::{Axis, Quantity};
pub use caveat::Caveat;
pub use data::{Chart, Marks, Point, Series};
pub use folder::{holds_figures, write_figures};
pub(crate) use style::{COLOURS, colour};
