//! A private MPS daemon, which always shuts down.
//!
//! The daemon runs under a guard process that watches a pipe from the orchestrator. However the
//! orchestrator ends, the pipe closes, and the guard drains the clients and quits the daemon.

use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use processes::mps::{CAP_VARIABLE, Control, OWNED_VARIABLE, PIPE_VARIABLE, PROGRAM};
use processes::signals::Signals;
use processes::{Pid, cleanup_guard, session};
use testbench::Error::NoSuchSharing;
use testbench::time::wait_for;
use wait_timeout::ChildExt;

const START_PATIENCE: Duration = Duration::from_secs(10);
/// For orphaned workers to stop their kernels and leave.
const DRAIN_PATIENCE: Duration = Duration::from_millis(1500);
const QUIT_PATIENCE: Duration = Duration::from_secs(10);

/// Whether this machine has MPS at all; if not, why.
pub fn available() -> testbench::Result<()> {
    which::which(PROGRAM)
        .map(drop)
        .map_err(|_| NoSuchSharing(format!("`mps` needs {PROGRAM}, which is not on the PATH")))
}

/// Dropping it waits until the daemon has quit, unless it is kept until this process exits.
pub(crate) struct Daemon {
    guard: Child,
    /// Its `CUDA_VISIBLE_DEVICES`.
    pub(crate) visible: String,
    pipe: String,
}

impl Daemon {
    pub(crate) fn start(program: &Path, logs: &Path, visible: &str) -> Result<Self> {
        let mut command = Command::new(program);
        command.args(["mps-guard", "--"]).arg(logs);
        command.env("CUDA_VISIBLE_DEVICES", visible).env_remove(CAP_VARIABLE);
        let (guard, answer) =
            cleanup_guard::start(&mut command).context("cannot start the MPS daemon's guard")?;
        let mut daemon = Self { guard, visible: visible.into(), pipe: String::new() };
        daemon.pipe = answer.context("the MPS daemon's guard died")?.map_err(NoSuchSharing)?;
        Ok(daemon)
    }

    /// A daemon cannot quit while this process is its client, so its guard's input stays open until this process exits.
    pub(crate) fn keep_until_exit(&mut self) {
        static OPEN_UNTIL_EXIT: Mutex<Vec<ChildStdin>> = Mutex::new(Vec::new());
        OPEN_UNTIL_EXIT.lock().expect("no holder panics").extend(self.guard.stdin.take());
    }

    pub(crate) fn client_variables(&self) -> impl Iterator<Item = (String, String)> {
        let variables = [
            (PIPE_VARIABLE, &self.pipe),
            (OWNED_VARIABLE, &self.pipe),
            ("CUDA_VISIBLE_DEVICES", &self.visible),
        ];
        variables.into_iter().map(|(name, value)| (name.into(), value.clone()))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.guard.stdin.is_none() {
            return;
        }
        // Waiting closes its input first.
        let _ = self.guard.wait();
        session::kill_all(Pid::from_raw(self.guard.id() as i32), None);
    }
}

fn start(pipe: &Path, logs: &Path) -> Result<Child> {
    std::fs::create_dir_all(logs).with_context(|| format!("cannot create {}", logs.display()))?;
    let output =
        std::fs::File::options().create(true).append(true).open(logs.join("daemon.log"))?;
    let mut command = Command::new(PROGRAM);
    command
        .arg("-f")
        .env(PIPE_VARIABLE, pipe)
        .env("CUDA_MPS_LOG_DIRECTORY", std::path::absolute(logs)?);
    let mut daemon =
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()?;
    let mut ended = false;
    let answered = wait_for(START_PATIENCE, || {
        ended = !matches!(daemon.try_wait(), Ok(None));
        ended
            || (pipe.join("control").exists() && Control::at(pipe).ask("get_server_list").is_some())
    });
    ensure!(answered && !ended, "see {}", logs.display());
    Ok(daemon)
}

/// The guard. It prints the pipe folder or why there is none, and keeps the daemon until its own
/// input closes.
pub fn guard(logs: &Path) -> Result<()> {
    let signals = Signals::catch()?;
    // Not under TMPDIR, which can be too long a path for a socket.
    let pipe = tempfile::Builder::new().prefix("jostle-mps-").tempdir_in("/tmp")?;
    let started = start(pipe.path(), logs);
    let answer = started
        .as_ref()
        .map(|_| pipe.path())
        .map_err(|error| format!("the MPS daemon did not start: {error:#}"));
    cleanup_guard::answer(&answer);

    if let Ok(mut daemon) = started {
        let run_ended = thread::spawn(cleanup_guard::await_end);
        wait_for(Duration::MAX, || run_ended.is_finished() || signals.caught().is_some());

        let control = Control::at(pipe.path());
        if !wait_for(DRAIN_PATIENCE, || control.clients().is_empty()) {
            control.terminate(|_| true);
        }
        control.ask("quit");
        let _ = daemon.wait_timeout(QUIT_PATIENCE);
    }
    session::kill_own();
    Ok(())
}
