//! A program that is started once and left running, while its output is watched.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use model::Nanos;
use processes::mps::Control;
use testbench::time::now;

use super::matcher::{Matches, OutputMatcher, ProgressLine};
use super::pattern::Pattern;
use super::readiness::{Ready, UrlProbe};
use super::terminal::{OutputCopier, Terminal};
use super::{POLL_INTERVAL, Program, create_output_files};
use crate::trial_inputs::SetupTimeout;

/// Between two requests to a server that is not ready yet.
const PROBE_INTERVAL: Duration = Duration::from_millis(25);
/// The longest that is kept back from `setup_timeout`, to end the program and report why.
const MOST_REPORTING_TIME: Nanos = Nanos::secs(2);

/// What readiness is waited for.
enum Awaited {
    Line(Pattern),
    Answer(Box<UrlProbe>),
}

/// It belongs to no thread and no trial. Dropping it ends the program.
pub(crate) struct WatchedProgram {
    /// Before the copier, so that what it prints as it ends is still read.
    pub(super) program: Program,
    copier: OutputCopier,
    awaited: Option<Awaited>,
    progress: Option<Pattern>,
    matches: Arc<Matches>,
    lines: Receiver<ProgressLine>,
}

const _: () = {
    const fn is_send<T: Send>() {}
    is_send::<WatchedProgram>();
};

impl WatchedProgram {
    /// Starts it on terminals, and does not wait. With no `ready`, it is ready at its first `progress`.
    pub(crate) fn spawn(
        command: Command,
        output: &Path,
        mps: Option<Control>,
        ready: Option<&Ready>,
        progress: Option<&Pattern>,
    ) -> Result<Self> {
        let (awaited, ready_line) = match ready {
            Some(Ready::Url(url)) => {
                let probe = UrlProbe::new(url)?;
                probe.check_port_is_free()?;
                (Some(Awaited::Answer(probe.into())), None)
            }
            Some(Ready::Output(pattern)) => (Some(Awaited::Line(pattern.clone())), Some(pattern)),
            None => (progress.cloned().map(Awaited::Line), progress),
        };
        let (mut matcher, matches, lines) =
            OutputMatcher::new(ready_line.cloned(), progress.cloned());
        let [out, errors] = create_output_files(output)?;
        let ((out, stdout), (errors, stderr)) = (Terminal::open(out)?, Terminal::open(errors)?);
        let copier =
            OutputCopier::start([out, errors], move |stream, bytes| matcher.feed(stream, bytes))?;
        let mut program = Program::writing_to(command, [stdout, stderr], output, mps);
        program.start_once()?;
        Ok(Self { program, copier, awaited, progress: progress.cloned(), matches, lines })
    }

    /// Returns once it is ready. It gives up just before `timeout` would have the worker killed,
    /// which could not say what was being waited for.
    pub(crate) fn await_ready(&mut self, timeout: SetupTimeout) -> Result<()> {
        let reporting_time = MOST_REPORTING_TIME.min(timeout.length / 4);
        let time_left = || (timeout.ends - reporting_time - now()).max(Nanos::ZERO).to_duration();
        loop {
            let (is_ready, pause) = match &mut self.awaited {
                None => return Ok(()),
                Some(Awaited::Line(_)) => (self.matches.ready.load(SeqCst), POLL_INTERVAL),
                // A request with no time to be answered would replace a more telling outcome.
                Some(Awaited::Answer(probe)) => {
                    (time_left() > PROBE_INTERVAL && probe.succeeds(time_left()), PROBE_INTERVAL)
                }
            };
            if is_ready {
                self.awaited = None;
                return Ok(());
            }
            self.check_running(pause, "before it was ready")?;
            if let Some(awaited) = self.awaited.as_ref().filter(|_| time_left().is_zero()) {
                let cause = match awaited {
                    Awaited::Line(pattern) => format!("no line matched {pattern}"),
                    Awaited::Answer(probe) => probe.why_not_ready(),
                };
                let last_line = self.matches.describe_last_line();
                self.program.end_within((reporting_time / 4).to_duration());
                bail!(
                    "{} was not ready within {} (`setup_timeout`): {cause}; {last_line}",
                    self.program.name,
                    timeout.length
                );
            }
        }
    }

    /// Whether a line has matched `ready` or `progress`.
    pub(super) fn has_matched(&self) -> bool {
        self.matches.ready.load(SeqCst) || self.matches.progress.load(SeqCst)
    }

    /// Waits up to `timeout`, and fails if it has exited with any status or printed a bad count.
    pub(super) fn check_running(&mut self, timeout: Duration, when: &str) -> Result<()> {
        if let Some(status) = self.program.wait(timeout)? {
            // The message quotes the file, so all of the output must be there.
            self.program.end();
            self.copier.finish()?;
            bail!(self.program.failure(&format!("ended ({status}) {when}")));
        }
        self.matches.bad_count.get().map_or(Ok(()), |cause| bail!("{cause}"))
    }

    /// The oldest line of progress not yet taken, after a wait of up to `timeout` for one.
    pub(super) fn next_progress(&self, timeout: Duration) -> Option<ProgressLine> {
        let line = self.lines.recv_timeout(timeout);
        // A program can close its output and run on.
        if matches!(line, Err(RecvTimeoutError::Disconnected)) {
            std::thread::sleep(timeout);
        }
        line.ok()
    }

    /// Fails if it has `progress` and no line has matched since it started.
    pub(super) fn check_progress_matched(&self) -> Result<()> {
        let Some(pattern) = &self.progress else { return Ok(()) };
        ensure!(
            self.matches.progress.load(SeqCst),
            "no line of {} matched `progress` {pattern} by the end of the trial; {}",
            self.program.name,
            self.matches.describe_last_line()
        );
        Ok(())
    }

    /// Ends it, and saves the last of its output.
    pub(super) fn end(&mut self) -> Result<()> {
        self.program.end();
        self.copier.finish()
    }
}
