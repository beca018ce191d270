//! Running someone else's program as a task: once for each job, or once in all if it follows the
//! line protocol or has `ready` or `progress`. It must be the only program of a worker that leads
//! its own session.

mod continuous;
mod excerpt;
mod lines;
mod matcher;
mod pattern;
mod process_per_job;
mod progress;
mod protocol;
mod readiness;
mod started;
mod terminal;
mod watched;

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use model::Nanos;
use processes::mps::Control;
use processes::{GroupGuard, Pid, session};
use wait_timeout::ChildExt;

pub(crate) use continuous::ContinuousProgram;
pub(crate) use pattern::Pattern;
pub(crate) use process_per_job::ProcessPerJob;
pub(crate) use protocol::ProtocolProgram;
pub(crate) use readiness::Ready;
pub(crate) use started::Started;
pub use started::{ProgramInputs, StartedProgram};
pub(crate) use watched::WatchedProgram;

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
    /// The daemon that it must be seen to join.
    mps: Option<Control>,
    child: Option<Child>,
    /// Kills the child's process group if this process dies.
    guard: Option<GroupGuard>,
}

impl Program {
    pub(crate) fn new(command: Command, output: &Path, mps: Option<Control>) -> Result<Self> {
        Ok(Self::writing_to(command, create_output_files(output)?, output, mps))
    }

    /// Its standard output and error are `streams`, which end up in the files of `output`.
    fn writing_to(
        mut command: Command,
        streams: [File; 2],
        output: &Path,
        mps: Option<Control>,
    ) -> Self {
        let ([stdout, stderr], [_, errors]) = (streams, output_paths(output));
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).process_group(0);
        let name = command.get_program().to_string_lossy().into_owned();
        Self { command, name, errors, mps, child: None, guard: None }
    }

    fn start(&mut self) -> Result<&mut Child> {
        let child = self.command.spawn().with_context(|| format!("cannot start {}", self.name))?;
        // The call fails if the program has left its group already, and then there is none to guard.
        self.guard = GroupGuard::new(pid_of(&child)).ok();
        Ok(self.child.insert(child))
    }

    /// Starts it, and closes this process's copies of its descriptors, so that they close when it does.
    fn start_once(&mut self) -> Result<&mut Child> {
        self.start()?;
        self.command = Command::new(&self.name);
        self.child.as_mut().context("it is not running")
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

    fn check_joined_mps(&self) -> Result<()> {
        // The daemon can leave a question unanswered while it takes on other clients.
        const ASKING_TIME: Duration = Duration::from_secs(3);
        let serves = |mps: &Control| mps.serves(&session::members(Pid::this()));
        let joined = self
            .mps
            .as_ref()
            .is_none_or(|mps| testbench::time::wait_for(ASKING_TIME, || serves(mps)));
        ensure!(joined, self.not_under_mps());
        Ok(())
    }

    fn end(&mut self) {
        self.end_within(GRACE);
    }

    /// Ends it and all that it started. That can cut short a question to the MPS daemon, which is asked again.
    fn end_within(&mut self, grace: Duration) {
        session::end_own(self.mps.as_ref(), grace);
        self.guard = None;
        let _ = self.child.take().map(|mut child| child.try_wait());
    }

    /// How long to wait for its status. Dumping core or freeing a GPU delays that of a program that has died already.
    fn exit_delay(&self) -> Duration {
        let is_exiting = self.child.as_ref().map(pid_of).is_some_and(session::is_exiting);
        if is_exiting { GRACE } else { Duration::ZERO }
    }

    /// Ends it, and fails if it had failed by itself. An exit that Jostle's signals cause is no failure.
    fn end_and_check(&mut self) -> Result<()> {
        let exit = self.check_exit(self.exit_delay());
        self.end();
        exit.map(drop)
    }
}

fn output_paths(output: &Path) -> [PathBuf; 2] {
    ["stdout", "stderr"].map(|ending| output.with_extension(ending))
}

fn create_output_files(output: &Path) -> Result<[File; 2]> {
    let [out, errors] = output_paths(output).map(|path| {
        File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))
    });
    Ok([out?, errors?])
}

fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id() as i32)
}

impl Drop for Program {
    fn drop(&mut self) {
        self.end();
    }
}
