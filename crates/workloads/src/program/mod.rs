//! Running someone else's program as a task: once for each job, or once in all if it follows the
//! line protocol. It must be the only program of a worker that leads its own session.

mod excerpt;
mod process_per_job;
mod protocol;

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use model::Nanos;
use processes::mps::Control;
use processes::{GroupGuard, Pid, session};
use testbench::StopFlag;
use wait_timeout::ChildExt;

pub(crate) use process_per_job::ProcessPerJob;
pub(crate) use protocol::ProtocolProgram;

/// How often the stop flag is checked while a program is awaited.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long a program has to exit after SIGTERM.
const GRACE: Duration = Duration::from_millis(900);
pub(crate) const STOPPING_TIME: Nanos = Nanos::secs(3);

/// A program that is ready to start, with its output going to files.
pub(crate) struct Program {
    command: Command,
    name: String,
    /// The file that its standard error goes to.
    errors: PathBuf,
    stop: StopFlag,
    /// The daemon that it must be seen to join.
    mps: Option<Control>,
    child: Option<Child>,
    /// Kills the child's process group if this process dies.
    guard: Option<GroupGuard>,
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
        Ok(Self { command, name, errors, stop, mps, child: None, guard: None })
    }

    fn start(&mut self) -> Result<&mut Child> {
        let child = self.command.spawn().with_context(|| format!("cannot start {}", self.name))?;
        // The call fails if the program has left its group already, and then there is none to guard.
        self.guard = GroupGuard::new(pid_of(&child)).ok();
        Ok(self.child.insert(child))
    }

    fn wait(&mut self, timeout: Duration) -> Result<Option<ExitStatus>> {
        Ok(self.child.as_mut().context("it is not running")?.wait_timeout(timeout)?)
    }

    /// Waits up to `timeout` for it to exit, and fails if it did so by a signal or with a status other than 0.
    fn check_exit(&mut self, timeout: Duration) -> Result<Option<ExitStatus>> {
        match self.wait(timeout)? {
            Some(status) if !status.success() => Err(self.failure(&format!("failed ({status})"))),
            status => Ok(status),
        }
    }

    fn failure(&self, what: &str) -> anyhow::Error {
        let last_error =
            excerpt::last_line(&self.errors).ok().flatten().map(|line| format!(": {line}"));
        anyhow!(
            "{} {what}{} (see {})",
            self.name,
            last_error.unwrap_or_default(),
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
        session::end_own(self.mps.as_ref(), GRACE);
        self.guard = None;
        let _ = self.child.take().map(|mut child| child.try_wait());
    }

    /// Ends it, and fails if it had failed by itself. An exit that Jostle's signals cause is no failure.
    fn end_and_check(&mut self) -> Result<()> {
        // Dumping core or freeing a GPU delays the status of a program that has died already.
        let is_exiting = self.child.as_ref().map(pid_of).is_some_and(session::is_exiting);
        let exit = self.check_exit(if is_exiting { GRACE } else { Duration::ZERO });
        self.end();
        exit.map(drop)
    }
}

fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id() as i32)
}

impl Drop for Program {
    fn drop(&mut self) {
        self.end();
    }
}
