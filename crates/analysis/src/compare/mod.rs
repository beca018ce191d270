//! What changed from one result to another, and how sure that is.

mod benches;
pub(crate) mod differences;
mod metrics;
mod runs;

use serde::Serialize;
use serde_with::skip_serializing_none;

pub use benches::benches;
pub use differences::Difference;
pub use runs::runs;

const MISSING: &str = "missing from B";
/// A change within this share is no change, unless a threshold asks for less.
pub const TOLERANCE: f64 = 0.02;
/// An unclear figure fails a threshold if it is this many times as bad as that allows.
const CLEAR_MARGIN: f64 = 2.0;

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// Of machine or settings.
    pub differences: Vec<Difference>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Ns,
    JobsPerS,
    BytesPerS,
    Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Judgement {
    Better,
    Worse,
    Same,
    Unclear,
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
    /// Why it cannot be judged in full.
    pub doubt: Option<&'static str>,
    /// B lacks its task or point, or some of their records.
    pub lacking: bool,
    /// The share of A's figure by which B's is taken to be worse.
    #[serde(skip)]
    excess: f64,
}

/// One side's figure.
#[derive(Clone, Copy, Debug)]
struct Figure {
    value: f64,
    /// The true value may be worse.
    flatters: bool,
    doubt: Option<&'static str>,
}

#[derive(Clone, Copy)]
struct Scale {
    unit: Unit,
    more_is_better: bool,
    tolerance: f64,
}

/// What is known of `b - a`.
#[derive(Clone, Copy)]
struct Evidence {
    interval: Option<(f64, f64)>,
    /// How far off it may roughly be, for when the interval gives no verdict. `None` if it may be anything.
    noise: Option<f64>,
    /// What B lacks of the task or point.
    lack: Option<&'static str>,
}

impl Scale {
    /// The share of `a` by which `b` would still be worse, were it better by `noise` and then twice as good.
    fn clear_excess(self, a: f64, b: f64, noise: f64) -> f64 {
        let by = if self.more_is_better {
            a - (b + noise) * CLEAR_MARGIN
        } else {
            (b - noise - a + a.abs()) / CLEAR_MARGIN - a.abs()
        };
        by / a.abs()
    }
}

impl Change {
    fn new(
        place: &str,
        metric: &str,
        scale: Scale,
        [a, b]: [Option<Figure>; 2],
        Evidence { interval, noise, lack }: Evidence,
    ) -> Self {
        let doubt = match (a, b) {
            (None, _) => Some("only in B"),
            (_, None) => Some("only in A"),
            (Some(a), Some(b)) => {
                a.doubt.or(b.doubt).or(interval.is_none().then_some("too few samples"))
            }
        };
        let judged = a.zip(b).zip(interval).filter(|_| doubt.is_none());
        let verdict = judged.map_or(Judgement::Unclear, |((a, b), (low, high))| {
            let (least, most) = if scale.more_is_better { (-high, -low) } else { (low, high) };
            let slack = scale.tolerance * a.value.abs();
            match () {
                () if least > slack && !a.flatters => Judgement::Worse,
                () if most < -slack && !b.flatters => Judgement::Better,
                () if least >= -slack && most <= slack && !a.flatters && !b.flatters => {
                    Judgement::Same
                }
                () => Judgement::Unclear,
            }
        });
        let excess = a.zip(b).map_or(0.0, |(a, b)| match (verdict, noise) {
            (Judgement::Worse, _) => (b.value - a.value).abs() / a.value.abs(),
            (Judgement::Unclear, Some(noise)) if !a.flatters => {
                scale.clear_excess(a.value, b.value, noise)
            }
            _ => 0.0,
        });
        let bounded = [a, b].iter().flatten().any(|figure| figure.flatters);
        let ([a, b], (low, high)) =
            ([a, b].map(|figure| figure.map(|figure| figure.value)), interval.unzip());
        let doubt = lack.or(doubt).or(bounded.then_some("a lower bound"));
        Self {
            place: place.into(),
            metric: metric.into(),
            unit: scale.unit,
            a,
            b,
            low,
            high,
            verdict,
            doubt,
            lacking: lack.is_some(),
            excess,
        }
    }

    /// Whether it fails a check that allows a figure to worsen by `threshold`.
    pub fn exceeds(&self, threshold: f64) -> bool {
        self.lacking || self.excess > threshold
    }

    /// It has no verdict, but is so much worse that it can fail a threshold.
    pub fn is_far_worse(&self) -> bool {
        self.verdict == Judgement::Unclear && self.excess > 0.0
    }
}

#[cfg(test)]
mod tests {
    use Judgement::*;

    use super::*;

    fn change(more_is_better: bool, flatters: [bool; 2], (low, high): (f64, f64)) -> Change {
        let figure = |value, flatters| Some(Figure { value, flatters, doubt: None });
        let figures = [figure(100.0, flatters[0]), figure(100.0 + (low + high) / 2.0, flatters[1])];
        Change::new(
            "",
            "",
            Scale { unit: Unit::Ns, more_is_better, tolerance: TOLERANCE },
            figures,
            Evidence { interval: Some((low, high)), noise: None, lack: None },
        )
    }

    #[test]
    fn a_verdict_needs_the_whole_interval_and_a_lower_bound_never_looks_good() {
        let intervals = [(3.0, 7.0), (-7.0, -3.0), (-1.0, 1.5), (1.0, 9.0)];
        let verdicts =
            |more, flatters| intervals.map(|interval| change(more, flatters, interval).verdict);
        assert_eq!(verdicts(false, [false, false]), [Worse, Better, Same, Unclear]);
        assert_eq!(verdicts(true, [false, false]), [Better, Worse, Same, Unclear]);
        assert_eq!(verdicts(false, [false, true]), [Worse, Unclear, Unclear, Unclear]);
        assert_eq!(verdicts(false, [true, false]), [Unclear, Better, Unclear, Unclear]);
        let worse = change(false, [false, false], (3.0, 7.0));
        assert!(
            worse.exceeds(0.04)
                && !worse.exceeds(0.06)
                && Change { lacking: true, ..worse }.exceeds(1.0)
        );
    }
}
