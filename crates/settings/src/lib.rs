//! Typed settings that remember where the user wrote them, so that every error can point there.

mod error;
mod keys;
mod node;
mod setting;
pub mod units;

pub use error::{Error, Origin, Result, suggest};
pub use keys::{Inactive, Keys};
pub use node::{Node, Table, Value};
pub use setting::{Bytes, Positive, Setting, Within, choose};
