//! The flag that ends a task, on the host and in its kernels.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Context, Pinned, Result};

/// Clones share one flag. Once raised, it stays raised.
#[derive(Clone)]
pub struct StopFlag(Arc<Word>);

enum Word {
    Host(AtomicU32),
    Pinned(Pinned<u32>),
}

impl StopFlag {
    /// A flag for threads alone.
    pub fn on_host() -> Self {
        Self(Arc::new(Word::Host(AtomicU32::new(0))))
    }

    /// A flag that kernels can read too.
    pub fn pinned(context: &Context) -> Result<Self> {
        Ok(Self(Arc::new(Word::Pinned(Pinned::new(context, 1)?))))
    }

    fn word(&self) -> &AtomicU32 {
        match &*self.0 {
            Word::Host(word) => word,
            Word::Pinned(pinned) => pinned.word(0),
        }
    }

    /// For a kernel to poll, if the flag is pinned.
    pub fn address(&self) -> u64 {
        self.word().as_ptr() as u64
    }

    pub fn raise(&self) {
        self.word().store(1, Ordering::Release);
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.word().load(Ordering::Acquire) != 0
    }
}
