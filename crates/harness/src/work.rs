//! What is measured.

use anyhow::{Result, ensure};
use testbench::Stream;

/// A kernel's own counts for one launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    pub accesses: Option<u64>,
    pub cycles: Option<u64>,
}

/// Work on a GPU. Most benchmarks give [`State`](crate::State) a closure instead.
pub trait Work {
    /// Does it once, calling [`Timer::time`] around the part that counts.
    fn launch(&mut self, timer: &mut Timer) -> Result<()>;

    /// The kernel's counts for the last launch, which has completed.
    fn account(&self) -> Result<Account> {
        Ok(Account::default())
    }
}

impl<F: FnMut(&mut Timer) -> Result<()>> Work for F {
    fn launch(&mut self, timer: &mut Timer) -> Result<()> {
        self(timer)
    }
}

/// Puts the timed part of a launch on its stream.
pub(crate) type Issue<'a> = &'a mut dyn FnMut() -> Result<()>;

pub struct Timer<'a> {
    stream: &'a Stream,
    around: &'a mut dyn FnMut(Issue) -> Result<()>,
    used: bool,
}

impl Timer<'_> {
    /// The stream, for work that is not timed.
    pub fn stream(&self) -> &Stream {
        self.stream
    }

    /// Times what `launch` puts on the stream.
    pub fn time<E: Into<anyhow::Error>>(
        &mut self,
        mut launch: impl FnMut(&Stream) -> Result<(), E>,
    ) -> Result<()> {
        ensure!(!std::mem::replace(&mut self.used, true), "the timer was used twice in one launch");
        (self.around)(&mut || launch(self.stream).map_err(Into::into))
    }
}

/// Launches `work` once, with `around` given the timed part to issue.
pub(crate) fn launch_once<T>(
    work: &mut dyn Work,
    stream: &Stream,
    mut around: impl FnMut(Issue) -> Result<T>,
) -> Result<T> {
    let mut result = None;
    let around = &mut |issue: Issue| around(issue).map(|value| result = Some(value));
    work.launch(&mut Timer { stream, around, used: false })?;
    result.ok_or_else(|| anyhow::anyhow!("the launch did not use its timer"))
}
