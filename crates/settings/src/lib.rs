//! Typed settings that remember where the user wrote them, so that every error can point there.

mod canonical;
mod decimal;
mod error;
mod key;
mod keys;
mod node;
mod period;
mod printable;
pub mod schema;
mod setting;
mod text;
pub mod units;

pub use canonical::canonical_value;
pub use error::{Error, Origin, Result, suggest};
pub use key::{Key, KeyOf, TypedKey};
pub use keys::{Inactive, Keys};
pub use node::{Node, Table, Value, table_of};
pub use period::Period;
pub use printable::printable;
pub use schema::{Json, json};
pub use setting::{Bytes, Positive, Setting, Within, choose};
pub use text::{excerpt, read_text};
