//! Running someone else's program as a task: once for each job, or once in all if it follows the
//! line protocol. It must be the only program of a worker that leads its own session.

use std::fs::File;
use std::io::{BufRead, BufReader, PipeReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use command_fds::{CommandFdExt, FdMapping};
use kernels::abi::Report;
use model::{GpuTime, HostTime, Nanos};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use testbench::mps::Control;
use testbench::time::now;
use testbench::{Pid, StopFlag, session};
use wait_timeout::ChildExt;

use crate::workload::{Done, Workload};

/// Between two looks at the stop flag.
const TICK_MS: u16 = 10;
const TICK: Duration = Duration::from_millis(TICK_MS as u64);
/// For a program to end by itself, once asked.
const GRACE: Duration = Duration::from_millis(900);
pub(crate) const STOPPING_TIME: Nanos = Nanos::secs(3);
const REPLIES_FD: i32 = 3;

/// A program that is ready to start, with its output going to files.
pub(crate) struct Program {
    command: Command,
    name: String,
    errors: PathBuf,
    stop: StopFlag,
    /// The daemon that it must be seen to join.
    mps: Option<Control>,
    child: Option<Child>,
}

impl Program {
    pub(crate) fn new(
        mut command: Command,
        output: &Path,
        stop: StopFlag,
        mps: Option<Control>,
    ) -> Result<Self> {
        let [out, errors] = ["stdout", "stderr"].map(|ending| output.with_extension(ending));
        let create = |path: &Path| {
            File::create_new(path).with_context(|| format!("cannot create {}", path.display()))
        };
        command
            .stdin(Stdio::null())
            .stdout(create(&out)?)
            .stderr(create(&errors)?)
            .process_group(0);
        let name = command.get_program().to_string_lossy().into_owned();
        Ok(Self { command, name, errors, stop, mps, child: None })
    }

    fn start(&mut self) -> Result<&mut Child> {
        Ok(self
            .child
            .insert(self.command.spawn().with_context(|| format!("cannot start {}", self.name))?))
    }

    fn wait(&mut self, patience: Duration) -> Result<Option<ExitStatus>> {
        Ok(self.child.as_mut().context("it is not running")?.wait_timeout(patience)?)
    }

    fn failure(&self, what: &str) -> anyhow::Error {
        let errors = std::fs::read(&self.errors).unwrap_or_default();
        let last_words = String::from_utf8_lossy(&errors)
            .trim_end()
            .lines()
            .last()
            .map(|line| format!(": {line}"));
        anyhow!(
            "{} {what}{} (see {})",
            self.name,
            last_words.unwrap_or_default(),
            self.errors.display()
        )
    }

    fn not_under_mps(&self) -> anyhow::Error {
        anyhow!(
            "{} never joined the MPS daemon; if it uses no GPU, give it `device = \"cpu\"`",
            self.name
        )
    }

    /// Ends it and all that it started. That can cut short a question to the MPS daemon, which is asked again.
    fn end(&mut self) {
        session::ask_to_end(Pid::this(), self.mps.as_ref(), GRACE);
        session::kill_own();
        let _ = self.child.take().map(|mut child| child.try_wait());
    }

    fn cut_short() -> Option<Done> {
        Some(Done { seen: now(), report: Some(Report { stopped: 1, ..Report::default() }) })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.end();
    }
}

/// Each run of the program is a job.
pub(crate) struct EachRun {
    program: Program,
    /// Whether a run has been seen among the MPS clients, once one has been started.
    joined: Option<Arc<AtomicBool>>,
}

impl EachRun {
    pub(crate) fn new(program: Program) -> Self {
        Self { program, joined: None }
    }
}

fn look_for_client(mps: Control, stop: StopFlag) -> Arc<AtomicBool> {
    let joined = Arc::<AtomicBool>::default();
    let seen = joined.clone();
    std::thread::spawn(move || {
        while !stop.is_raised() && !seen.load(Ordering::Acquire) {
            std::thread::sleep(2 * TICK);
            seen.store(mps.serves(&session::members(Pid::this())), Ordering::Release);
        }
    });
    joined
}

impl Workload for EachRun {
    fn submit(&mut self, _gate: Option<GpuTime>) -> Result<()> {
        self.program.start()?;
        if let (Some(mps), None) = (&self.program.mps, &self.joined) {
            self.joined = Some(look_for_client(mps.clone(), self.program.stop.clone()));
        }
        Ok(())
    }

    fn poll(&mut self, _end: HostTime) -> Result<Option<Done>> {
        if self.program.stop.is_raised() {
            let done = Program::cut_short();
            self.program.end();
            return Ok(done);
        }
        let Some(status) = self.program.wait(TICK)? else { return Ok(None) };
        let seen = now();
        ensure!(status.success(), self.program.failure(&format!("failed ({status})")));
        Ok(Some(Done { seen, report: None }))
    }

    /// What it left in the background would contend with the next job unrecorded.
    fn tidy(&mut self) -> Option<HostTime> {
        self.program.end();
        Some(now())
    }

    /// A run of someone's program may have effects, so there is no extra one.
    fn warm_up(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        ensure!(
            self.joined.as_ref().is_none_or(|joined| joined.load(Ordering::Acquire)),
            self.program.not_under_mps()
        );
        Ok(())
    }
}

/// The program runs throughout: it says `ready`, and answers each line of its input with `done`.
pub(crate) struct Conversation {
    program: Program,
    replies: BufReader<PipeReader>,
    line: Vec<u8>,
    job: u64,
    issued: HostTime,
}

impl Conversation {
    pub(crate) fn start(mut program: Program) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        program
            .command
            .stdin(Stdio::piped())
            .fd_mappings(vec![FdMapping { parent_fd: writer.into(), child_fd: REPLIES_FD }])?;
        program.start()?;
        // The command holds the pipe's other end, which must close when the program does.
        program.command = Command::new(&program.name);
        Ok(Self {
            program,
            replies: BufReader::new(reader),
            line: Vec::with_capacity(64),
            job: 0,
            issued: HostTime(0),
        })
    }

    /// Waits a moment for more of a reply, and says whether `line` now holds a whole one.
    fn hear(&mut self, awaited: &str, patience_ms: u16) -> Result<bool> {
        if self.line.ends_with(b"\n") {
            self.line.clear();
        }
        let readable = || {
            poll(&mut [PollFd::new(self.replies.get_ref().as_fd(), PollFlags::POLLIN)], patience_ms)
        };
        if self.replies.buffer().is_empty() && matches!(readable(), Ok(0) | Err(Errno::EINTR)) {
            return Ok(false);
        }
        let heard = self.replies.fill_buf()?;
        if heard.is_empty() {
            let how = self
                .program
                .wait(GRACE)?
                .map_or("closed descriptor 3".into(), |status| format!("ended ({status})"));
            bail!(self.program.failure(&format!("{how} before it said `{awaited}`")));
        }
        let length =
            heard.iter().position(|&byte| byte == b'\n').map_or(heard.len(), |end| end + 1);
        self.line.extend(&heard[..length]);
        self.replies.consume(length);
        Ok(self.line.ends_with(b"\n") || self.line.len() > 1024)
    }

    fn said(&self) -> &str {
        str::from_utf8(&self.line).unwrap_or("\u{fffd}").trim()
    }

    fn unexpected(&self, awaited: &str) -> anyhow::Error {
        anyhow!("{} said {:?}, where the protocol has {awaited}", self.program.name, self.said())
    }
}

impl Workload for Conversation {
    fn submit(&mut self, _gate: Option<GpuTime>) -> Result<()> {
        ensure!(!self.hear("done", 0)?, self.unexpected("nothing until the next release"));
        let mut line = std::io::Cursor::new([0; 24]);
        writeln!(line, "{}", self.job)?;
        (self.job, self.issued) = (self.job + 1, now());
        let stdin = self
            .program
            .child
            .as_mut()
            .and_then(|child| child.stdin.as_mut())
            .context("it is not running")?;
        // If it has ended, the wait for its answer says how.
        let _ = stdin.write_all(&line.get_ref()[..line.position() as usize]);
        Ok(())
    }

    fn poll(&mut self, _end: HostTime) -> Result<Option<Done>> {
        if self.program.stop.is_raised() {
            return Ok(Program::cut_short());
        }
        if !self.hear("done", TICK_MS)? {
            return Ok(None);
        }
        let heard = now();
        let own_stamp = |stamp: &str| {
            stamp.parse().ok().map(HostTime).filter(|stamp| (self.issued..=heard).contains(stamp))
        };
        let seen = match self.said().split_once(' ') {
            None => (self.said() == "done").then_some(heard),
            Some((word, stamp)) => own_stamp(stamp).filter(|_| word == "done"),
        };
        let seen = seen.ok_or_else(|| {
            self.unexpected("`done`, alone or with the CLOCK_MONOTONIC_RAW ns of this job's end")
        })?;
        Ok(Some(Done { seen, report: None }))
    }

    fn warm_up(&mut self) -> Result<bool> {
        while !self.hear("ready", TICK_MS)? {}
        if let Some(reason) = self.said().strip_prefix("skip ") {
            return Err(testbench::Error::NoSuchSharing(reason.into()).into());
        }
        ensure!(self.said() == "ready", self.unexpected("`ready`"));
        let joined =
            self.program.mps.as_ref().is_none_or(|mps| mps.serves(&session::members(Pid::this())));
        ensure!(joined, self.program.not_under_mps());
        Ok(false)
    }

    fn reset(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Drop for Conversation {
    /// The end of its input tells it to exit.
    fn drop(&mut self) {
        drop(self.program.child.as_mut().and_then(|child| child.stdin.take()));
        let _ = self.program.wait(2 * GRACE);
    }
}
