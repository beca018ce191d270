//! A program that runs throughout: it says `ready`, and answers each line of its input with `done`.

use std::io::{BufRead, BufReader, PipeReader, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::process::{ChildStdin, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use command_fds::{CommandFdExt, FdMapping};
use model::{GpuTime, HostTime, Nanos};
use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use testbench::StopFlag;
use testbench::time::{now, wait_until};

use super::excerpt::excerpt;
use super::{GRACE, POLL_INTERVAL, Program};
use crate::workload::{Completion, JobId, JobOutcome, Workload};

const REPLIES_FD: i32 = 3;
/// A reply that has not ended by this length is taken as it is.
const MOST_REPLY_BYTES: usize = 1024;
/// How long the program has to exit by itself at the end of its input.
const EXIT_GRACE: Duration = GRACE.saturating_mul(2);

pub(crate) struct ProtocolProgram {
    pub(super) program: Program,
    stop: StopFlag,
    /// The program's standard input, which is closed once the trial is over.
    input: Option<ChildStdin>,
    replies: BufReader<PipeReader>,
    line: Vec<u8>,
    job: JobId,
    issued: HostTime,
    /// The length of the line that released a job, until that job is answered.
    unanswered: Option<usize>,
}

/// What a short wait for a reply gave.
#[derive(Clone, Copy, PartialEq)]
enum Received {
    Line,
    Part,
    Nothing,
    /// Nobody has descriptor 3 open any more.
    Closed,
}

impl ProtocolProgram {
    pub(crate) fn start(mut program: Program) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        program
            .command
            .stdin(Stdio::piped())
            .fd_mappings(vec![FdMapping { parent_fd: writer.into(), child_fd: REPLIES_FD }])?;
        let input = program.start_once()?.stdin.take();
        Ok(Self {
            program,
            stop: StopFlag::on_host(),
            input,
            replies: BufReader::new(reader),
            line: Vec::with_capacity(MOST_REPLY_BYTES),
            job: JobId::default(),
            issued: HostTime(0),
            unanswered: None,
        })
    }

    pub(super) fn stopped_by(mut self, stop: StopFlag) -> Self {
        self.stop = stop;
        self
    }

    /// Whether a reply is waiting to be read.
    pub(super) fn has_replied(&self) -> bool {
        self.poll_replies(PollTimeout::ZERO) == Ok(1)
    }

    fn poll_replies(&self, timeout: PollTimeout) -> nix::Result<i32> {
        poll(&mut [PollFd::new(self.replies.get_ref().as_fd(), PollFlags::POLLIN)], timeout)
    }

    fn has_line(&self) -> bool {
        self.line.ends_with(b"\n") || self.line.len() == MOST_REPLY_BYTES
    }

    /// Waits up to `timeout` for more of a reply, which goes into `line`.
    fn receive(&mut self, timeout: Duration) -> Result<Received> {
        if self.has_line() {
            self.line.clear();
        }
        let timeout = PollTimeout::try_from(timeout)?;
        if self.replies.buffer().is_empty()
            && matches!(self.poll_replies(timeout), Ok(0) | Err(Errno::EINTR))
        {
            return Ok(Received::Nothing);
        }
        let received = self.replies.fill_buf()?;
        if received.is_empty() {
            return Ok(Received::Closed);
        }
        let length =
            received.iter().position(|&byte| byte == b'\n').map_or(received.len(), |end| end + 1);
        let length = length.min(MOST_REPLY_BYTES - self.line.len());
        self.line.extend(&received[..length]);
        self.replies.consume(length);
        Ok(if self.has_line() { Received::Line } else { Received::Part })
    }

    /// Waits a moment for the `awaited` reply, and says whether `line` now holds a whole one.
    ///
    /// The program's children may keep descriptor 3 open, so silence is checked against its exit.
    fn await_reply(&mut self, awaited: &str) -> Result<bool> {
        let mut received = self.receive(POLL_INTERVAL)?;
        if received == Received::Nothing {
            if self.program.wait(Duration::ZERO)?.is_none() {
                return Ok(false);
            }
            // It may have replied just before it ended.
            received = self.receive(Duration::ZERO)?;
        }
        if matches!(received, Received::Line | Received::Part) {
            return Ok(received == Received::Line);
        }
        let how = self
            .program
            .wait(GRACE)?
            .map_or("closed descriptor 3".into(), |status| format!("ended ({status})"));
        bail!(self.program.failure(&format!("{how} before it said `{awaited}`")))
    }

    /// Fails if the program has said anything while it has no job.
    fn check_silence(&mut self) -> Result<()> {
        let received = self.receive(Duration::ZERO)?;
        ensure!(received != Received::Line, self.unexpected("nothing until the next release"));
        Ok(())
    }

    /// When the job ended, by a `done` that arrived at `received`.
    fn end_of_job(&self, received: HostTime) -> Result<HostTime> {
        let own_stamp = |stamp: &str| {
            stamp
                .parse()
                .ok()
                .map(HostTime)
                .filter(|stamp| (self.issued..=received).contains(stamp))
        };
        let seen = match self.reply().split_once(' ') {
            None => (self.reply() == "done").then_some(received),
            Some((word, stamp)) => own_stamp(stamp).filter(|_| word == "done"),
        };
        seen.ok_or_else(|| {
            self.unexpected("`done`, alone or with the CLOCK_MONOTONIC_RAW ns of this job's end")
        })
    }

    /// The bytes of its input that the program has still to read.
    fn unread_bytes(&self) -> Result<usize> {
        let input = self.input.as_ref().context("its input has ended")?;
        let mut count: libc::c_int = 0;
        // SAFETY: the descriptor is open, and the request writes one integer.
        Errno::result(unsafe { libc::ioctl(input.as_raw_fd(), libc::FIONREAD, &raw mut count) })?;
        Ok(count as usize)
    }

    /// Reads what the program has said since the end of the trial. A job that was cut short may
    /// still be answered, and any other line is one too many.
    fn check_last_replies(&mut self) -> Result<()> {
        loop {
            match self.receive(Duration::ZERO)? {
                Received::Nothing | Received::Closed => return Ok(()),
                Received::Part => {}
                Received::Line => {
                    ensure!(
                        self.unanswered.take().is_some(),
                        self.unexpected("one `done` for each job, and every job had had its own")
                    );
                    self.end_of_job(now())?;
                }
            }
        }
    }

    fn reply(&self) -> &str {
        self.line.utf8_chunks().next().map_or("", |chunk| match chunk.invalid() {
            // A long line may have been cut inside a character.
            invalid if invalid.is_empty() || self.line.len() == MOST_REPLY_BYTES => {
                chunk.valid().trim()
            }
            _ => "\u{fffd}",
        })
    }

    fn unexpected(&self, awaited: &str) -> anyhow::Error {
        let said = excerpt(self.reply());
        anyhow!("{} said {said:?}, where the protocol has {awaited}", self.program.name)
    }
}

impl Workload for ProtocolProgram {
    fn idle_until(&mut self, until: HostTime, spin: Nanos, stop: &StopFlag) -> Result<HostTime> {
        // The last stretch is left undisturbed, so that the release is on time.
        const CHECK_EVERY: Nanos = Nanos::millis(50);
        while now() + spin + CHECK_EVERY * 2 < until && !stop.is_raised() {
            wait_until(now() + CHECK_EVERY, Nanos::ZERO, stop);
            self.program.check_exit(Duration::ZERO)?;
            self.check_silence()?;
        }
        Ok(wait_until(until, spin, stop))
    }

    fn submit(&mut self, job: JobId, _gate: Option<GpuTime>) -> Result<()> {
        self.check_silence()?;
        let mut line = std::io::Cursor::new([0; 24]);
        writeln!(line, "{}", job.number)?;
        let line = &line.get_ref()[..line.position() as usize];
        (self.job, self.issued, self.unanswered) = (job, now(), Some(line.len()));
        // If it has ended, the wait for its answer says how.
        let _ = self.input.as_mut().context("its input has ended")?.write_all(line);
        Ok(())
    }

    fn poll(&mut self, _end: HostTime, _next_due: Option<HostTime>) -> Result<Option<Completion>> {
        if self.stop.is_raised() {
            return Ok(Some(Completion::new(self.job, JobOutcome::Stopped, now())));
        }
        if !self.await_reply("done")? {
            return Ok(None);
        }
        let seen = self.end_of_job(now())?;
        ensure!(
            Some(self.unread_bytes()?) < self.unanswered.take(),
            self.unexpected(&format!(
                "one `done` for each job, and it had not read the line of job {}",
                self.job.number
            ))
        );
        Ok(Some(Completion::new(self.job, JobOutcome::Finished, seen)))
    }

    fn warm_up(&mut self) -> Result<bool> {
        while !self.await_reply("ready")? {}
        if let Some(reason) = self.reply().strip_prefix("skip ") {
            return Err(testbench::Error::NoSuchSharing(excerpt(reason)).into());
        }
        ensure!(self.reply() == "ready", self.unexpected("`ready`"));
        self.program.check_joined_mps()?;
        Ok(false)
    }

    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    fn end_program(&mut self) -> Result<()> {
        self.input = None;
        let (began, mut has_exited) = (Instant::now(), false);
        while !has_exited && began.elapsed() < EXIT_GRACE {
            has_exited = self.program.check_exit(POLL_INTERVAL)?.is_some();
            self.check_last_replies()?;
        }
        self.program.end_and_check()
    }
}

impl Drop for ProtocolProgram {
    /// The end of its input tells it to exit.
    fn drop(&mut self) {
        self.input = None;
        let _ = self.program.wait(EXIT_GRACE);
    }
}
