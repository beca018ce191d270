//! A private MPS daemon, which always shuts down.
//!
//! The daemon runs under a keeper process that watches a pipe from the orchestrator. However the
//! orchestrator ends, the pipe closes, and the keeper drains the clients and quits the daemon.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testbench::Error::NoSuchSharing;
use testbench::mps::{Control, PIPE_VARIABLE, PROGRAM};
use testbench::signals::Signals;
use testbench::{Pid, session};
use wait_timeout::ChildExt;

use crate::protocol;

const TICK: Duration = Duration::from_millis(10);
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

/// Dropping it waits until the daemon has quit.
pub(crate) struct Daemon {
    keeper: Child,
    /// Its `CUDA_VISIBLE_DEVICES`.
    pub(crate) visible: String,
    pub(crate) pipe: String,
}

impl Daemon {
    pub(crate) fn start(program: &Path, logs: &Path, visible: &str) -> Result<Self> {
        let mut command = Command::new(program);
        session::lead(&mut command)
            .arg("mps-keeper")
            .arg(logs)
            .env("CUDA_VISIBLE_DEVICES", visible);
        let mut keeper = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start the MPS daemon's keeper")?;
        let mut said = BufReader::new(keeper.stdout.take().expect("it is piped"))
            .lines()
            .map_while(Result::ok);
        let answer =
            said.find_map(|line| serde_json::from_str::<Result<String, String>>(&line).ok());
        let mut daemon = Self { keeper, visible: visible.into(), pipe: String::new() };
        daemon.pipe = answer.context("the MPS daemon's keeper died")?.map_err(NoSuchSharing)?;
        Ok(daemon)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.keeper.wait();
        session::kill_all(Pid::from_raw(self.keeper.id() as i32), None);
    }
}

fn wait_for(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > patience {
            return false;
        }
        thread::sleep(TICK);
    }
    true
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

/// The keeper. It prints the pipe folder or why there is none, and keeps the daemon until its own
/// input closes.
pub fn keep(logs: &Path) -> Result<()> {
    let signals = Signals::catch()?;
    // Not under TMPDIR, which can be too long a path for a socket.
    let pipe = tempfile::Builder::new().prefix("jostle-mps-").tempdir_in("/tmp")?;
    let started = start(pipe.path(), logs);
    let answer = started
        .as_ref()
        .map(|_| pipe.path())
        .map_err(|error| format!("the MPS daemon did not start: {error:#}"));
    let _ = protocol::send(&mut std::io::stdout(), &answer);

    if let Ok(mut daemon) = started {
        let (open, closed) = channel::<()>();
        thread::spawn(move || drop((std::io::stdin().read_to_end(&mut Vec::new()), open)));
        while closed.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout)
            && signals.caught().is_none()
        {}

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
