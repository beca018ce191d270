//! What changed from one result to another, and how sure that is.

mod benches;
mod change;
pub(crate) mod differences;
mod places;
mod runs;

pub use benches::benches;
pub use change::{Change, Comparison, TOLERANCE};
pub use differences::Difference;
pub use runs::runs;
