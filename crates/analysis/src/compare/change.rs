//! One metric's change from A to B, with its verdict.

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::differences::Difference;
use crate::metrics::Unit;
use crate::noise::{Contrast, Judgement};
use crate::{Bound, Estimate};

pub(super) const MISSING: &str = "missing from B";
/// A change within this share is no change, unless a threshold asks for less.
pub const TOLERANCE: f64 = 0.02;

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// How the machines and the settings differ.
    pub differences: Vec<Difference>,
    pub changes: Vec<Change>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// The point or configuration.
    pub place: String,
    pub metric: String,
    pub unit: Unit,
    pub a: Option<f64>,
    pub b: Option<f64>,
    /// The confidence interval of `b - a`.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub verdict: Judgement,
    /// A caveat: why the change cannot be judged in full.
    pub doubt: Option<&'static str>,
    /// B lacks the task or point, some of their records, or jobs that A finished.
    pub lacking: bool,
    #[serde(skip)]
    pub bounds: [Bound; 2],
}

impl Change {
    /// `contrast` is asked for only if both sides have a value.
    pub(super) fn new(
        (place, metric, unit): (&str, &str, Unit),
        sides @ [a, b]: [Option<Estimate>; 2],
        contrast: impl FnOnce(Estimate, Estimate) -> Contrast,
        tolerance: f64,
    ) -> Self {
        let contrast = a.zip(b).map(|(a, b)| contrast(a, b));
        let (low, high) = contrast.and_then(|contrast| contrast.interval).unzip();
        let bounds = sides.map(|side| side.unwrap_or_default().bound);
        let caveat = match (a, b) {
            (None, _) => Some("only in B"),
            (_, None) => Some("only in A"),
            _ if bounds.contains(&Bound::Unknown) => Some("records are missing"),
            _ if bounds.contains(&Bound::Lower) => Some("a lower bound"),
            (Some(a), Some(b)) => {
                (a.too_few || b.too_few || low.is_none()).then_some("too few samples")
            }
        };
        let [a, b] = sides.map(|side| side.map(|side| side.value));
        Self {
            place: place.into(),
            metric: metric.into(),
            unit,
            a,
            b,
            low,
            high,
            verdict: contrast.map_or(Judgement::Unclear, |contrast| contrast.judge(tolerance)),
            doubt: caveat,
            lacking: false,
            bounds,
        }
    }

    /// Notes what B lacks, if anything.
    pub(super) fn lacking(self, lack: Option<&'static str>) -> Self {
        Self { doubt: lack.or(self.doubt), lacking: lack.is_some(), ..self }
    }

    /// Whether it fails a check that allows a metric to worsen by `threshold`.
    pub fn exceeds(&self, threshold: f64) -> bool {
        let is_beyond =
            self.a.zip(self.b).is_some_and(|(a, b)| (b - a).abs() > threshold * a.abs());
        self.lacking || (self.verdict == Judgement::Worse && is_beyond)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Direction;

    #[test]
    fn a_threshold_is_exceeded_by_a_greater_worsening_or_by_anything_that_b_lacks() {
        let contrast = |a, b| Contrast {
            a,
            b,
            direction: Direction::LowerIsBetter,
            interval: Some((3.0, 7.0)),
            margin: None,
        };
        let sides = [100.0, 105.0].map(|value| Some(Estimate::exact(value)));
        let worse = Change::new(("", "", Unit::Ns), sides, contrast, TOLERANCE);
        assert!(worse.exceeds(0.04) && !worse.exceeds(0.06));
        assert!(worse.lacking(Some(MISSING)).exceeds(1.0));
    }
}
