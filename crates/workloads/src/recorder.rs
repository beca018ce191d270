//! How rows leave a task: through a ring that the task never waits for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use model::rows::{IntervalRow, Rows};
use rtrb::{Consumer, Producer, RingBuffer};

/// The rows in a ring: a third of a second at 100,000 rows a second.
pub(crate) const CAPACITY: usize = 1 << 15;

/// The reading end of a ring.
pub(crate) trait RowReader: Send {
    fn drain(&mut self, rows: &mut Rows);

    /// Rows lost because the ring was full.
    fn dropped(&self) -> u64;

    /// The latest interval as far as it is known to have got. It may have ended since.
    fn open_interval(&self) -> Option<IntervalRow> {
        None
    }
}

/// The writing end of a ring in host memory.
pub(crate) struct Recorder<T> {
    ring: Producer<T>,
    dropped: Arc<AtomicU64>,
}

struct HostReader<T> {
    ring: Consumer<T>,
    dropped: Arc<AtomicU64>,
    destination: fn(&mut Rows) -> &mut Vec<T>,
}

impl<T: Copy + Send + 'static> Recorder<T> {
    /// `destination` says where the rows belong. Every slot is written once with `filler`, so that the
    /// timed path takes no page fault.
    pub(crate) fn new(
        capacity: usize,
        filler: T,
        destination: fn(&mut Rows) -> &mut Vec<T>,
    ) -> (Self, Box<dyn RowReader>) {
        let (mut producer, mut consumer) = RingBuffer::new(capacity);
        while producer.push(filler).is_ok() {}
        consumer.read_chunk(capacity).expect("the ring is full").commit_all();
        let dropped = Arc::<AtomicU64>::default();
        (
            Self { ring: producer, dropped: dropped.clone() },
            Box::new(HostReader { ring: consumer, dropped, destination }),
        )
    }

    #[inline]
    pub(crate) fn record(&mut self, row: T) {
        if self.ring.push(row).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Waits for room rather than drop the row. Not for the timed path.
    pub(crate) fn record_blocking(&mut self, row: T) {
        while self.ring.push(row).is_err() && !self.ring.is_abandoned() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
}

impl<T: Send> RowReader for HostReader<T> {
    fn drain(&mut self, rows: &mut Rows) {
        let waiting = self.ring.slots();
        (self.destination)(rows)
            .extend(self.ring.read_chunk(waiting).expect("that many are waiting"));
    }

    fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use model::HostTime;
    use model::rows::JobRow;

    use super::*;

    #[test]
    fn an_overflow_is_counted_and_the_rest_is_kept() {
        let row = |job| JobRow::released(job, HostTime(0));
        let (mut recorder, mut reader) = Recorder::new(CAPACITY, row(0), |rows| &mut rows.jobs);
        (0..CAPACITY as u64 + 5).for_each(|job| recorder.record(row(job)));
        let mut rows = Rows::default();
        reader.drain(&mut rows);
        assert!(rows.jobs.iter().map(|row| row.job).eq(0..CAPACITY as u64));
        assert_eq!(reader.dropped(), 5);
    }
}
