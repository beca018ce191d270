//! Each worker leads a session. Whatever it starts stays in that session, even a program that makes
//! process groups of its own, so all of it can be found and ended.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid, setsid};

use crate::mps::Control;
use crate::time::wait_for;

/// Has `command` lead a new session, which the terminal's Ctrl-C does not reach. If its parent dies
/// while it is suspended, it is woken to notice.
pub fn lead(command: &mut Command) -> &mut Command {
    // SAFETY: both calls are safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(setsid().and_then(|_| set_pdeathsig(Signal::SIGCONT))?)) }
}

fn status_field(pid: Pid, name: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().into()))
}

/// A process's first thread can be a zombie while its others still hold the GPU.
fn is_alive(pid: Pid) -> bool {
    status_field(pid, "State:").is_some_and(|state| {
        !state.starts_with('Z') || status_field(pid, "Threads:").as_deref() != Some("1")
    })
}

/// The living processes in `leader`'s session, except this one.
pub fn members(leader: Pid) -> Vec<Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
    pids.filter(|&pid| pid != Pid::this() && getsid(Some(pid)) == Ok(leader) && is_alive(pid))
        .collect()
}

fn await_empty(leader: Pid, patience: Duration) {
    wait_for(patience, || members(leader).is_empty());
}

/// Sends SIGTERM to the members, and waits up to `grace` for them to go.
pub fn ask_to_end(leader: Pid, mps: Option<&Control>, grace: Duration) {
    let members = members(leader);
    if let Some(mps) = mps.filter(|_| !members.is_empty()) {
        // One that does not catch the signal would die with its kernels running.
        let catches = |pid| {
            let caught =
                status_field(pid, "SigCgt:").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
            caught.is_some_and(|mask| mask >> (Signal::SIGTERM as u32 - 1) & 1 == 1)
        };
        mps.terminate(|client| members.contains(&client) && !catches(client));
    }
    members.iter().for_each(|&pid| _ = kill(pid, Signal::SIGTERM));
    await_empty(leader, grace);
}

/// Kills the members, after ending their GPU work if they are clients of `mps`.
pub fn kill_all(leader: Pid, mps: Option<&Control>) {
    // More than once, since one may fork as it is found.
    for _ in 0..3 {
        let members = members(leader);
        if members.is_empty() {
            return;
        }
        mps.inspect(|mps| mps.terminate(|client| members.contains(&client)));
        members.iter().for_each(|&pid| _ = kill(pid, Signal::SIGKILL));
        await_empty(leader, Duration::from_millis(300));
    }
}

/// Kills what this process has started, if it leads a session.
pub fn kill_own() {
    kill_all(Pid::this(), Control::inherited().as_ref());
}
