//! Matching a program's output against `ready` and `progress`, as it arrives.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, OnceLock};

use model::HostTime;
use testbench::time::now;

use super::excerpt::excerpt;
use super::lines::LineSplitter;
use super::pattern::Pattern;
use super::progress::ProgressCounter;

/// How many lines of progress may wait to be recorded. Past that, their jobs go to the next that fits.
const MOST_WAITING: usize = 1 << 14;

pub(super) struct ProgressLine {
    pub(super) arrived: HostTime,
    pub(super) jobs: u64,
}

/// What the output has shown so far.
#[derive(Default)]
pub(super) struct Matches {
    pub(super) ready: AtomicBool,
    pub(super) progress: AtomicBool,
    /// Why the first line whose count could not be read was refused.
    pub(super) bad_count: OnceLock<String>,
    last_line: Mutex<String>,
}

impl Matches {
    pub(super) fn describe_last_line(&self) -> String {
        match self.last_line.lock().expect("no holder panics").as_str() {
            "" => "it printed no line".into(),
            line => format!("its last line was {:?}", excerpt(line)),
        }
    }
}

pub(super) struct OutputMatcher {
    /// One for standard output, and one for standard error.
    splitters: [LineSplitter; 2],
    /// Until it has matched.
    ready: Option<Pattern>,
    counter: Option<ProgressCounter>,
    matches: Arc<Matches>,
    lines: SyncSender<ProgressLine>,
    unsent_jobs: u64,
}

impl OutputMatcher {
    pub(super) fn new(
        ready: Option<Pattern>,
        progress: Option<Pattern>,
    ) -> (Self, Arc<Matches>, Receiver<ProgressLine>) {
        let ((lines, receiver), matches) = (sync_channel(MOST_WAITING), Arc::<Matches>::default());
        let matcher = Self {
            splitters: Default::default(),
            ready,
            counter: progress.map(ProgressCounter::new),
            matches: matches.clone(),
            lines,
            unsent_jobs: 0,
        };
        (matcher, matches, receiver)
    }

    pub(super) fn feed(&mut self, stream: usize, bytes: &[u8]) {
        let arrived = now();
        self.splitters[stream].feed(bytes, |line| {
            line.clone_into(&mut self.matches.last_line.lock().expect("no holder panics"));
            match self.counter.as_mut().map_or(Ok(None), |counter| counter.jobs_in(line)) {
                Ok(None) => {}
                Ok(Some(jobs)) => {
                    self.matches.progress.store(true, SeqCst);
                    let jobs = jobs.saturating_add(self.unsent_jobs);
                    let sent = self.lines.try_send(ProgressLine { arrived, jobs });
                    self.unsent_jobs = if sent.is_ok() { 0 } else { jobs };
                }
                Err(error) => _ = self.matches.bad_count.get_or_init(|| format!("{error:#}")),
            }
            if self.ready.take_if(|ready| ready.0.is_match(line)).is_some() {
                self.matches.ready.store(true, SeqCst);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jobs_of_lines_that_find_the_queue_full_are_not_lost() {
        let (mut matcher, _, lines) = OutputMatcher::new(None, "x".to_owned().try_into().ok());
        matcher.feed(0, "x\n".repeat(MOST_WAITING + 9).as_bytes());
        assert_eq!(lines.try_iter().count(), MOST_WAITING);
        matcher.feed(1, b"x\n");
        assert_eq!(lines.try_recv().unwrap().jobs, 10);
    }
}
