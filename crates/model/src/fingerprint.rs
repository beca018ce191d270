//! The contents of `fingerprint.json`: which claims hold on one GPU.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::expect::Expectation;
use crate::facts::GpuFacts;
use crate::header::{Header, ResultFile};

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fingerprint {
    #[serde(flatten)]
    pub header: Header,
    pub gpu: Option<GpuFacts>,
    /// The warnings about the machine, each with its experiment's name.
    pub warnings: Vec<String>,
    pub rules: Vec<Rule>,
}

impl ResultFile for Fingerprint {
    const FILE: &str = "fingerprint.json";
    const WHAT: &str = "a fingerprint";

    fn header(&self) -> &Header {
        &self.header
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Holds,
    DoesNotHold,
    NotTestable,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    /// The experiment's name, which is also that of its run folder.
    pub experiment: String,
    pub standing: Standing,
    /// Why it is not testable.
    pub reason: Option<String>,
    pub value: Option<f64>,
    pub lower_bound: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub upper_bound: bool,
    /// The value at its first control point.
    pub control: Option<f64>,
    pub expected: Expectation,
}

impl Rule {
    pub fn claim(&self) -> &str {
        self.expected.claim.as_ref().unwrap_or(&self.expected.metric)
    }
}
