//! Arrays that the host and a running kernel share.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use bytemuck::Pod;

use crate::{Buffer, Context, Location, Result};

/// An array in pinned memory, which the host reads and writes while a kernel does.
pub struct Pinned<T> {
    buffer: Buffer,
    len: usize,
    item: PhantomData<T>,
}

impl<T: Pod> Pinned<T> {
    pub fn new(context: &Context, len: usize) -> Result<Self> {
        Ok(Self {
            buffer: Buffer::new(context, Location::Pinned, len.saturating_mul(size_of::<T>()))?,
            len,
            item: PhantomData,
        })
    }

    pub fn address(&self) -> u64 {
        self.buffer.address()
    }

    pub fn clear(&mut self) -> Result<()> {
        self.buffer.fill(0)
    }

    fn item(&self, index: usize) -> *mut T {
        assert!(index < self.len);
        (self.buffer.address() as *mut T).wrapping_add(index)
    }

    /// An item that is wider than a word may be caught half written.
    pub fn read(&self, index: usize) -> T {
        const { assert!(size_of::<T>().is_multiple_of(4), "an item is a whole number of words") };
        let (from, mut item) = (self.item(index), T::zeroed());
        let bytes = bytemuck::bytes_of_mut(&mut item);
        // Another thread may be storing to it, so each word is loaded atomically, at the store's width.
        if size_of::<T>().is_multiple_of(8) {
            for (place, bytes) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
                // SAFETY: in bounds, and aligned, since the array is and each item is of such words.
                let word = unsafe { AtomicU64::from_ptr(from.cast::<u64>().add(place)) };
                *bytes = word.load(Ordering::Acquire).to_ne_bytes();
            }
        } else {
            for (place, bytes) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
                // SAFETY: as above.
                let word = unsafe { AtomicU32::from_ptr(from.cast::<u32>().add(place)) };
                *bytes = word.load(Ordering::Acquire).to_ne_bytes();
            }
        }
        item
    }
}

impl Pinned<u32> {
    pub fn word(&self, index: usize) -> &AtomicU32 {
        // SAFETY: in bounds and aligned, and it lives as long as `self`.
        unsafe { AtomicU32::from_ptr(self.item(index)) }
    }
}

impl Pinned<u64> {
    pub fn store(&self, index: usize, value: u64) {
        // SAFETY: in bounds and aligned.
        unsafe { AtomicU64::from_ptr(self.item(index)) }.store(value, Ordering::Release);
    }
}
