//! The flag that ends a task, on the host and in its kernels.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use model::HostTime;

use crate::time::now;
use crate::{Context, Pinned, Result};

/// Clones share one flag. Once raised, it stays raised.
#[derive(Clone)]
pub struct StopFlag(Arc<Shared>);

struct Shared {
    word: Word,
    raised_at: OnceLock<HostTime>,
}

enum Word {
    Host(AtomicU32),
    Pinned(Pinned<u32>),
}

impl StopFlag {
    fn new(word: Word) -> Self {
        Self(Arc::new(Shared { word, raised_at: OnceLock::new() }))
    }

    /// A flag for threads alone.
    pub fn on_host() -> Self {
        Self::new(Word::Host(AtomicU32::new(0)))
    }

    /// A flag that kernels can read too.
    pub fn pinned(context: &Context) -> Result<Self> {
        Ok(Self::new(Word::Pinned(Pinned::new(context, 1)?)))
    }

    fn word(&self) -> &AtomicU32 {
        match &self.0.word {
            Word::Host(word) => word,
            Word::Pinned(pinned) => pinned.word(0),
        }
    }

    /// The address for a kernel to poll, if the flag is pinned.
    pub fn address(&self) -> u64 {
        self.word().as_ptr() as u64
    }

    pub fn raise(&self) {
        // The time comes first, so that whatever the flag cuts short ends after it.
        self.0.raised_at.get_or_init(now);
        self.word().store(1, Ordering::Release);
    }

    /// Whether it had been raised at `time`, however long ago that was.
    #[inline]
    pub fn was_raised_by(&self, time: HostTime) -> bool {
        self.0.raised_at.get().is_some_and(|&raised| raised <= time)
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.word().load(Ordering::Acquire) != 0
    }
}
