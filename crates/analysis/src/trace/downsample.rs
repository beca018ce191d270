//! Any number of spans in bounded memory, without losing the longest span or the longest gap.

use model::Nanos;

/// A start and an end, as times since the trial's start.
pub type Span = (Nanos, Nanos);

pub fn length((from, to): Span) -> Nanos {
    to - from
}

/// One span, or several in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Group {
    pub span: Span,
    pub count: u64,
    /// The sum of the spans' lengths.
    pub busy: Nanos,
    pub longest: Span,
    /// The longest gap between two of the spans.
    pub gap: Span,
}

impl Group {
    fn join(&mut self, next: &Self) {
        let longer = |a: Span, b: Span| if length(b) > length(a) { b } else { a };
        // Where spans overlap, an earlier one may cover a gap between later ones.
        let uncovered = (next.gap.0.max(self.span.1), next.gap.1);
        *self = Self {
            span: (self.span.0, self.span.1.max(next.span.1)),
            count: self.count + next.count,
            busy: self.busy + next.busy,
            longest: longer(self.longest, next.longest),
            gap: longer(longer(self.gap, uncovered), (self.span.1, next.span.0)),
        };
    }

    /// Joins `groups` into one.
    pub fn of_all(groups: &[Self]) -> Option<Self> {
        let (&(mut all), rest) = groups.split_first()?;
        rest.iter().for_each(|next| all.join(next));
        Some(all)
    }
}

pub(super) struct Downsampler {
    pub(super) groups: Vec<Group>,
    /// How many spans each group holds.
    stride: u64,
    limit: usize,
}

impl Downsampler {
    /// It keeps `limit` spans exactly, or a quarter as many groups, which take more room.
    pub(super) fn new(limit: usize) -> Self {
        Self { groups: Vec::new(), stride: 1, limit: limit.max(16) }
    }

    /// Spans come in order of their starts.
    #[inline]
    pub(super) fn add(&mut self, span: Span) {
        let one =
            Group { span, count: 1, busy: length(span), longest: span, gap: (span.1, span.1) };
        match self.groups.last_mut().filter(|last| last.count < self.stride) {
            Some(last) => return last.join(&one),
            None => self.groups.push(one),
        }
        while self.groups.len() > self.limit / if self.stride == 1 { 1 } else { 4 } {
            self.groups = self.groups.chunks(2).filter_map(Group::of_all).collect();
            self.stride *= 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_trace_is_exact_and_a_long_one_keeps_its_worst_span_and_gap() {
        for (count, most) in [(100, 100), (1_000_000, 25)] {
            let (mut thinned, mut time, mut worst) = (Downsampler::new(100), 0, Vec::new());
            for index in 0..count {
                let (wait, run) =
                    (if index == 77 { 900 } else { 5 }, if index == 78 { 700 } else { 10 });
                worst.extend((wait == 900).then_some((Nanos(time), Nanos(time + wait))));
                let span = (Nanos(time + wait), Nanos(time + wait + run));
                worst.extend((run == 700).then_some(span));
                thinned.add(span);
                time = span.1.0;
            }
            let all = Group::of_all(&thinned.groups).unwrap();
            assert_eq!(
                (vec![all.gap, all.longest], all.count, all.busy.0),
                (worst, count, 10 * count as i64 + 690)
            );
            assert!((most / 2 + 1..=most).contains(&thinned.groups.len()));
        }
    }
}
