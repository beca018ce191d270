//! A private MPS daemon, which always shuts down.
//!
//! The daemon runs under a guard process that watches a pipe from the orchestrator. However the
//! orchestrator ends, the pipe closes, and the guard drains the clients and quits the daemon.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use model::facts::DeviceId;
use processes::mps::{
    CAP_VARIABLE, Control, OWNED_VARIABLE, PIPE_VARIABLE, PRIORITY_VARIABLE, PROGRAM,
};
use processes::signals::Signals;
use processes::{Pid, cleanup_guard, session};
use testbench::Error::NoSuchSharing;
use testbench::time::wait_for;
use wait_timeout::ChildExt;

pub(crate) const VISIBLE_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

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

/// What a client needs to know of a daemon, which need not have started yet.
#[derive(Clone, PartialEq)]
pub(crate) struct DaemonAddress {
    pipe: &'static str,
    /// Its `CUDA_VISIBLE_DEVICES`.
    visible: String,
}

/// The pipe folder of each daemon that this process starts, one at a time. It is not under TMPDIR, which
/// can be too long a path for a socket.
static PIPE: LazyLock<String> =
    LazyLock::new(|| format!("/tmp/jostle-mps-{:016x}", RandomState::new().hash_one(())));

impl DaemonAddress {
    pub(crate) fn serving(gpus: impl Iterator<Item = DeviceId>) -> Self {
        Self { pipe: &PIPE, visible: gpus.sorted().dedup().join(",") }
    }

    pub(crate) fn client_variables(&self) -> impl Iterator<Item = (String, String)> {
        [(PIPE_VARIABLE, self.pipe), (OWNED_VARIABLE, self.pipe), (VISIBLE_VARIABLE, &self.visible)]
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
    }
}

/// Dropping it waits until the daemon has quit, unless it is kept until this process exits.
pub(crate) struct Daemon {
    guard: Child,
    pub(crate) address: DaemonAddress,
}

impl Daemon {
    pub(crate) fn start(program: &Path, logs: &Path, address: DaemonAddress) -> Result<Self> {
        let mut command = Command::new(program);
        command.args(["mps-guard", "--", address.pipe]).arg(logs);
        command.env(VISIBLE_VARIABLE, &address.visible);
        command.env_remove(CAP_VARIABLE).env_remove(PRIORITY_VARIABLE);
        let (guard, answer) = cleanup_guard::start::<()>(&mut command)
            .context("cannot start the MPS daemon's guard")?;
        let daemon = Self { guard, address };
        answer.context("the MPS daemon's guard died")?.map_err(NoSuchSharing)?;
        Ok(daemon)
    }

    /// A daemon cannot quit while this process is its client, so its guard's input stays open until this process exits.
    pub(crate) fn keep_until_exit(&mut self) {
        static OPEN_UNTIL_EXIT: Mutex<Vec<ChildStdin>> = Mutex::new(Vec::new());
        OPEN_UNTIL_EXIT.lock().expect("no holder panics").extend(self.guard.stdin.take());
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

/// The guard. It prints whether the daemon started, and keeps the daemon until its own
/// input closes.
pub fn guard(pipe: &Path, logs: &Path) -> Result<()> {
    let signals = Signals::catch()?;
    let (parent, name) = pipe.parent().zip(pipe.file_name()).context("it names no folder")?;
    let pipe = tempfile::Builder::new().prefix(name).rand_bytes(0).tempdir_in(parent)?;
    let started = start(pipe.path(), logs);
    let answer = started
        .as_ref()
        .map(drop)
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
