//! Talking to one MPS control daemon, picked by its pipe folder.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::unistd::Pid;
use testbench::Device;
use wait_timeout::ChildExt;

pub const PROGRAM: &str = "nvidia-cuda-mps-control";
pub const PIPE_VARIABLE: &str = "CUDA_MPS_PIPE_DIRECTORY";
/// The variable that caps a client, or all of a daemon's. Only `sms` may do that, so it is never inherited.
pub const CAP_VARIABLE: &str = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";
/// The variable that lowers a client's priority. Only `priority` and `env` may, so it is never inherited.
pub const PRIORITY_VARIABLE: &str = "CUDA_MPS_CLIENT_PRIORITY";
/// A pipe folder in which no daemon can be. It keeps a process away from the machine's own.
pub const NO_DAEMON: &str = "/dev/null";
/// Holds the pipe folder of the daemon that Jostle started. Jostle sends requests to no other.
pub const OWNED_VARIABLE: &str = "JOSTLE_MPS_PIPE";

/// How long the daemon may take to answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// Whether this process is an MPS client on `device`. A driver too old to say leaves it to the daemon.
pub fn is_client(device: Device) -> bool {
    let is_listed = || Control::inherited().is_some_and(|daemon| daemon.serves(&[Pid::this()]));
    device.mps_enabled().unwrap_or_else(is_listed)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Control {
    pipe: PathBuf,
}

impl Control {
    pub fn at(pipe: &Path) -> Self {
        Self { pipe: pipe.into() }
    }

    /// The daemon that Jostle started for this process, if any.
    pub fn inherited() -> Option<Self> {
        std::env::var_os(OWNED_VARIABLE).map(|pipe| Self::at(pipe.as_ref()))
    }

    /// The daemon's answer, or `None` if it gave none in time.
    pub fn ask(&self, request: &str) -> Option<String> {
        let mut command = Command::new(PROGRAM);
        command
            .env(PIPE_VARIABLE, &self.pipe)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn().ok()?;
        let _ = child.stdin.take().map(|mut stdin| writeln!(stdin, "{request}"));
        let Ok(Some(status)) = child.wait_timeout(ANSWER_TIMEOUT) else {
            let _ = child.kill().and_then(|()| child.wait());
            return None;
        };
        let mut answer = String::new();
        child
            .stdout
            .take()?
            .read_to_string(&mut answer)
            .ok()
            .filter(|_| status.success())
            .map(|_| answer)
    }

    fn pids(&self, request: &str) -> Vec<Pid> {
        let answer = self.ask(request).unwrap_or_default();
        answer.lines().filter_map(|line| line.trim().parse().ok()).map(Pid::from_raw).collect()
    }

    /// Each client, with its server.
    pub fn clients(&self) -> Vec<(Pid, Pid)> {
        let of = |server| {
            self.pids(&format!("get_client_list {server}"))
                .into_iter()
                .map(move |client| (client, server))
        };
        self.pids("get_server_list").into_iter().flat_map(of).collect()
    }

    /// Whether any of `processes` is a client.
    pub fn serves(&self, processes: &[Pid]) -> bool {
        self.clients().iter().any(|(client, _)| processes.contains(client))
    }

    /// Ends the GPU work of the clients that match `filter`. A client that is killed with work still
    /// running can wedge the server and the other clients.
    pub fn terminate(&self, filter: impl Fn(Pid) -> bool) {
        for (client, server) in self.clients().into_iter().filter(|&(client, _)| filter(client)) {
            self.ask(&format!("terminate_client {server} {client}"));
        }
    }
}
