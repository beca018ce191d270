//! What every type of result begins with.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::facts::Machine;

/// The version of the format of result folders.
pub const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Still going, or killed before it could say otherwise.
    Running,
    Complete,
    Interrupted,
    Failed,
}

/// What made a result, when, and where.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// The version of Jostle.
    pub jostle: String,
    /// RFC 3339, in UTC.
    pub started: String,
    pub machine: Machine,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub status: Status,
    /// Why it failed.
    pub error: Option<String>,
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl Header {
    /// The header of a result that has just begun.
    pub fn new(provenance: Provenance) -> Self {
        Self { format: FORMAT, status: Status::Running, error: None, provenance }
    }
}

/// A type of result: the contents of the JSON file that makes a folder one of that type.
pub trait ResultFile: Serialize + DeserializeOwned {
    const FILE: &str;
    /// What messages call it, such as "a fingerprint".
    const WHAT: &str;

    fn header(&self) -> &Header;

    /// Brings what an earlier Jostle stored up to date, or says how the contents are damaged.
    fn after_load(&mut self) -> Result<(), &'static str> {
        Ok(())
    }
}
