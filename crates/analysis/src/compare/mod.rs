//! What changed from one result to another, and how sure that is.

mod benches;
pub(crate) mod differences;
mod runs;

use serde::Serialize;
use serde_with::skip_serializing_none;

pub use benches::benches;
pub use differences::Difference;
pub use runs::runs;

/// A change within this share is no change, unless a threshold asks for less.
pub const TOLERANCE: f64 = 0.02;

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

impl Change {
    fn new(
        place: &str,
        metric: &str,
        scale: Scale,
        [a, b]: [Option<Figure>; 2],
        interval: Option<(f64, f64)>,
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
        let bounded = [a, b].iter().flatten().any(|figure| figure.flatters);
        let ([a, b], (low, high)) =
            ([a, b].map(|figure| figure.map(|figure| figure.value)), interval.unzip());
        let doubt = doubt.or(bounded.then_some("a lower bound"));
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
        }
    }

    /// Whether it fails a check that allows a figure to worsen by `threshold`. One that B lacks does.
    pub fn exceeds(&self, threshold: f64) -> bool {
        match (self.a, self.b) {
            (Some(a), Some(b)) => {
                self.verdict == Judgement::Worse && (b - a).abs() > threshold * a.abs()
            }
            (a, _) => a.is_some(),
        }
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
            Some((low, high)),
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
            worse.exceeds(0.04) && !worse.exceeds(0.06) && Change { b: None, ..worse }.exceeds(1.0)
        );
    }
}
