//! Why a plotted value cannot be taken as it stands, and the marks for that.

use analysis::{Bound, Estimate};
use itertools::Itertools;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Caveat {
    pub lower_bound: bool,
    pub too_few: bool,
}

impl From<Estimate> for Caveat {
    fn from(estimate: Estimate) -> Self {
        Self { lower_bound: estimate.bound == Bound::Lower, too_few: estimate.too_few }
    }
}

impl Caveat {
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            lower_bound: self.lower_bound || other.lower_bound,
            too_few: self.too_few || other.too_few,
        }
    }

    /// A value with its marks.
    pub(super) fn annotate(self, value: &str) -> String {
        let (before, after) =
            (if self.lower_bound { "≥" } else { "" }, if self.too_few { "*" } else { "" });
        format!("{before}{value}{after}")
    }

    pub(super) fn marks(self) -> String {
        self.annotate("")
    }

    pub(super) fn explanation(self) -> String {
        let meanings = [
            self.lower_bound
                .then_some("≥ marks a lower bound, since the point ended first or a job failed."),
            self.too_few.then_some("* marks a percentile with too few samples to trust it."),
        ];
        meanings.into_iter().flatten().join(" ")
    }
}
