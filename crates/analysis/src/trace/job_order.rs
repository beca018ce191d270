//! Putting the rows of overlapping jobs, which are stored as they complete, in the order of their numbers.

use std::collections::BTreeMap;

use model::rows::JobRow;

/// The most rows that are held back for an earlier job. A job that is overtaken by more is a
/// straggler: a first pass finds those, so that one which never ends holds nothing back.
const WINDOW: u64 = 1 << 16;

pub(super) struct InJobOrder<I> {
    rows: std::iter::Take<I>,
    held: BTreeMap<u64, JobRow>,
    /// The job after the last one handed out.
    next: u64,
    /// The highest job number read so far.
    highest: u64,
}

fn is_overtaken(job: u64, highest: u64) -> bool {
    highest.saturating_sub(job) > WINDOW
}

impl<I: Iterator<Item = JobRow>> InJobOrder<I> {
    /// Both passes are over the same rows.
    pub(super) fn new(first_pass: I, second_pass: I) -> Self {
        let (mut held, mut highest, mut count) = (BTreeMap::new(), 0, 0);
        for row in first_pass {
            (highest, count) = (row.job.max(highest), count + 1);
            if is_overtaken(row.job, highest) {
                held.insert(row.job, row);
            }
        }
        // The file of a run that is still going may have grown since the first pass.
        Self { rows: second_pass.take(count), held, next: 0, highest: 0 }
    }
}

impl<I: Iterator<Item = JobRow>> Iterator for InJobOrder<I> {
    type Item = JobRow;

    fn next(&mut self) -> Option<JobRow> {
        let row = loop {
            if let Some(first) = self.held.first_entry()
                && (*first.key() <= self.next || is_overtaken(*first.key(), self.highest))
            {
                break first.remove();
            }
            let Some(row) = self.rows.next() else { break self.held.pop_first()?.1 };
            self.highest = self.highest.max(row.job);
            match () {
                () if is_overtaken(row.job, self.highest) => {}
                () if row.job == self.next => break row,
                () => _ = self.held.insert(row.job, row),
            }
        };
        self.next = row.job.saturating_add(1);
        Some(row)
    }
}

#[cfg(test)]
mod tests {
    use model::HostTime;

    use super::*;

    #[test]
    fn rows_come_in_order_and_neither_a_straggler_nor_a_missing_row_holds_the_rest_back() {
        const COUNT: u64 = 4 * WINDOW;
        for (missing, most_held) in [(None, 8), (Some(100), WINDOW + 8)] {
            let is_kept = move |&job: &u64| Some(job) != missing;
            let stored = || {
                let shuffled = (0..COUNT).map(|job| job ^ 7).filter(|&job| job != 3);
                shuffled.chain([3]).filter(is_kept).map(|job| JobRow::released(job, HostTime(0)))
            };
            let mut ordered = InJobOrder::new(stored(), stored());
            for job in (0..COUNT).filter(is_kept) {
                assert_eq!(ordered.next().unwrap().job, job);
                assert!(ordered.held.len() as u64 <= most_held);
            }
            assert_eq!(ordered.next(), None);
        }
    }
}
