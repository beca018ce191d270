//! Plain data that every part of Jostle shares. Nothing here touches a GPU or a file.

pub mod bench;
pub mod clock;
pub mod expect;
pub mod facts;
pub mod fingerprint;
pub mod header;
mod result_types;
pub mod rows;
pub mod run;
mod time;
pub mod worst;

pub use time::{GpuTime, HostTime, Nanos};
