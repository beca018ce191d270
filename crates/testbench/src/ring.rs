//! A ring in pinned memory that kernels write and the host reads as they run.

use kernels::abi::{Entry, Ring};

use crate::{Context, Pinned, Result};

/// Kernels never wait for the reader. If they lap it, the entries lost are counted.
pub struct DeviceRing {
    entries: Pinned<Entry>,
    cursor: Cursor,
}

impl DeviceRing {
    pub fn new(context: &Context, capacity: usize) -> Result<Self> {
        let capacity = capacity.next_power_of_two();
        Ok(Self { entries: Pinned::new(context, capacity + 1)?, cursor: Cursor::new(capacity) })
    }

    /// The ring as a kernel takes it.
    pub fn for_kernel(&self) -> Ring {
        Ring { entries: self.entries.address(), mask: self.cursor.capacity - 1 }
    }

    /// Forgets everything, ready for sequence number 0. No kernel may be writing.
    pub fn clear(&mut self) -> Result<()> {
        self.cursor = Cursor::new(self.cursor.capacity as usize);
        self.entries.clear()
    }

    /// Hands over, in order, the entries written since the last call.
    pub fn drain(&mut self, take: impl FnMut(Entry)) {
        self.cursor.advance(|slot| self.entries.read(slot), take);
    }

    /// The latest checkpoint of an entry that was still open, from the slot after the ring.
    pub fn open_entry(&self) -> Option<Entry> {
        Some(self.entries.read(self.cursor.capacity as usize)).filter(Entry::is_whole)
    }

    pub fn dropped(&self) -> u64 {
        self.cursor.dropped
    }
}

struct Cursor {
    capacity: u64,
    next: u64,
    dropped: u64,
}

impl Cursor {
    fn new(capacity: usize) -> Self {
        Self { capacity: capacity as u64, next: 0, dropped: 0 }
    }

    fn advance(&mut self, read: impl Fn(usize) -> Entry, mut take: impl FnMut(Entry)) {
        // Bounded, so that a writer faster than the reader cannot keep it here.
        for _ in 0..2 * self.capacity {
            let entry = read((self.next & (self.capacity - 1)) as usize);
            if !entry.is_whole() || entry.sequence < self.next {
                return;
            }
            if entry.sequence == self.next {
                take(entry);
                self.next += 1;
            } else {
                let oldest_left = entry.sequence - self.capacity + 1;
                self.dropped += oldest_left - self.next;
                self.next = oldest_left;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    fn write(slots: &mut [Entry; 4], sequences: impl IntoIterator<Item = u64>) {
        for sequence in sequences {
            slots[sequence as usize % 4] = Entry::new(sequence, 100 + sequence, 200 + sequence, 0);
        }
    }

    fn read(cursor: &mut Cursor, slots: &[Entry; 4]) -> Vec<u64> {
        let mut taken = Vec::new();
        cursor.advance(|slot| slots[slot], |entry| taken.push(entry.sequence));
        taken
    }

    #[test]
    fn a_half_written_entry_is_left_until_it_is_whole() {
        let (mut slots, mut cursor) = ([Entry::zeroed(); 4], Cursor::new(4));
        assert_eq!(read(&mut cursor, &slots), [0u64; 0]);
        write(&mut slots, 0..3);
        slots[1].end = 0;
        assert_eq!(read(&mut cursor, &slots), [0]);
        write(&mut slots, [1]);
        assert_eq!(read(&mut cursor, &slots), [1, 2]);
    }

    #[test]
    fn a_lapped_reader_counts_what_it_lost() {
        let (mut slots, mut cursor) = ([Entry::zeroed(); 4], Cursor::new(4));
        write(&mut slots, 0..11);
        assert_eq!(read(&mut cursor, &slots), [7, 8, 9, 10]);
        assert_eq!(cursor.dropped, 7);
    }

    #[test]
    fn sequence_numbers_pass_32_bits() {
        let edge = 1 << 32;
        let (mut slots, mut cursor) =
            ([Entry::zeroed(); 4], Cursor { capacity: 4, next: edge - 1, dropped: 0 });
        write(&mut slots, edge - 1..=edge + 1);
        assert_eq!(read(&mut cursor, &slots), [edge - 1, edge, edge + 1]);
    }
}
