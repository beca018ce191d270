//! Waiting for workers. However long that takes, signals are heard, progress is shown and `run.json` is saved.

use anyhow::anyhow;
use model::Nanos;
use testbench::time::now;

use super::log::RunLog;
use super::pool::Pool;
use crate::Ending;
use crate::protocol::{Order, Reply};

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub point: usize,
    pub solo: bool,
    /// The present trial's number.
    pub trial: usize,
    /// The share of its measurement that is done, once that has begun.
    pub measured: Option<f64>,
}

pub(super) struct Supervisor<'a> {
    pub(super) pool: Pool,
    pub(super) log: RunLog,
    pub(super) progress: Progress,
    pub(super) show_progress: Box<dyn FnMut(Progress) + 'a>,
    /// The `setup_timeout` of the present point.
    pub(super) setup_timeout: Nanos,
}

pub(super) fn out_of_turn(reply: &Reply) -> Ending {
    anyhow!("a worker answered out of turn: {reply:?}").into()
}

impl Supervisor<'_> {
    /// The next reply, or `None` after a short wait.
    pub(super) fn hear(&mut self) -> Result<Option<(usize, Reply)>, Ending> {
        self.pool.check_signals()?;
        (self.show_progress)(self.progress);
        self.log.save_if_due()?;
        self.pool.hear()
    }

    /// One reply from each of `waiting`. `what` is what they were told to do.
    pub(super) fn gather(
        &mut self,
        mut waiting: Vec<usize>,
        what: &str,
    ) -> Result<Vec<(usize, Reply)>, Ending> {
        let (timeout, mut replies) = (self.setup_timeout, Vec::new());
        let deadline = now() + timeout;
        while !waiting.is_empty() {
            if let Some((worker, reply)) = self.hear()? {
                waiting.retain(|&other| other != worker);
                replies.push((worker, reply));
            } else if now() > deadline {
                let who = self.pool.name(waiting);
                return Err(
                    anyhow!("{who} did not {what} within {timeout} (`setup_timeout`)").into()
                );
            }
        }
        Ok(replies)
    }

    /// Gives one worker an order, and waits for its reply.
    pub(super) fn ask(&mut self, worker: usize, order: Order, what: &str) -> Result<Reply, Ending> {
        self.pool.send(worker, order);
        Ok(self.gather(vec![worker], what)?.remove(0).1)
    }
}
