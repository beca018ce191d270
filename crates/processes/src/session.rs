//! Each worker leads a session. Whatever it starts stays in that session, even a program that makes
//! process groups of its own, so all of it can be found and ended.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getsid, setsid};
use testbench::time::wait_for;

use crate::mps::Control;

/// Has `command` lead a new session, which the terminal's Ctrl-C does not reach. If its parent dies
/// while it is suspended, it is woken to notice.
pub fn in_new_session(command: &mut Command) -> &mut Command {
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

/// Whether the process is exiting already, whatever signal it is sent now.
pub fn is_exiting(pid: Pid) -> bool {
    // `PF_EXITING`, `PF_DUMPCORE` and `PF_SIGNALED`, from Linux's `sched.h`.
    const ENDING: u32 = 0x4 | 0x200 | 0x400;
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let flags = stat.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(6));
    flags.and_then(|flags| flags.parse::<u32>().ok()).is_some_and(|flags| flags & ENDING != 0)
}

/// The living processes in `leader`'s session, except this one. So are those in any session whose leader's
/// parent is among them, as a launcher's workers can be.
pub fn members(leader: Pid) -> Vec<Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
    let all: Vec<_> = pids.filter_map(|pid| Some((pid, getsid(Some(pid)).ok()?))).collect();
    let session_of_parent = |pid| {
        let parent = Pid::from_raw(status_field(pid, "PPid:")?.parse().ok()?);
        all.iter().find(|&&(other, _)| other == parent).map(|&(_, session)| session)
    };
    let leaders = all.iter().filter(|&&(pid, session)| pid == session && pid != leader);
    let mut others: Vec<_> =
        leaders.filter_map(|&(pid, _)| Some((pid, session_of_parent(pid)?))).collect();
    let mut sessions = vec![leader];
    while let Some(next) = others.iter().position(|(_, parents)| sessions.contains(parents)) {
        sessions.push(others.swap_remove(next).0);
    }
    let own = all.iter().filter(|(_, session)| sessions.contains(session)).map(|&(pid, _)| pid);
    own.filter(|&pid| pid != Pid::this() && is_alive(pid)).collect()
}

/// The members of this process's session that are outside its process group, each with its own group.
fn started_processes() -> impl Iterator<Item = (Pid, Pid)> {
    let grouped = |pid| Some((pid, getpgid(Some(pid)).ok().filter(|&group| group != Pid::this())?));
    members(Pid::this()).into_iter().filter_map(grouped)
}

/// The process groups of the programs that this process has started, and of all that they started.
pub(crate) fn started_groups() -> impl Iterator<Item = Pid> {
    started_processes().map(|(_, group)| group)
}

/// Suspends or resumes all that this process has started.
pub fn set_suspended(suspended: bool) {
    let signal = if suspended { Signal::SIGSTOP } else { Signal::SIGCONT };
    // By group, which reaches a process that is being forked too.
    started_groups().for_each(|group| _ = killpg(group, signal));
}

/// What a program left running when it exited. It can be ended while the next program runs.
pub struct Leftovers {
    /// Their process groups, and the ones that they would make.
    groups: Vec<Pid>,
}

impl Leftovers {
    /// Finds the leftovers, if there are any. Call it while no program is running.
    pub fn find() -> Option<Self> {
        let groups: Vec<_> = started_processes().flat_map(|(pid, group)| [pid, group]).collect();
        (!groups.is_empty()).then_some(Self { groups })
    }

    /// Sends them SIGTERM, and SIGKILL after `grace`.
    pub fn end(&self, mps: Option<&Control>, grace: Duration) {
        let find = || {
            let own = started_processes().filter(|(_, group)| self.groups.contains(group));
            own.map(|(pid, _)| pid).collect()
        };
        terminate_found(find, mps, grace);
        kill_found(find, mps);
    }
}

/// Sends SIGTERM to the processes that `find` finds, and waits up to `grace` for them to go.
fn terminate_found(find: impl Fn() -> Vec<Pid>, mps: Option<&Control>, grace: Duration) {
    let members = find();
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
    wait_for(grace, || find().is_empty());
}

/// Kills the processes that `find` finds, after ending their GPU work if they are clients of `mps`.
fn kill_found(find: impl Fn() -> Vec<Pid>, mps: Option<&Control>) {
    // More than once, since one may fork as it is found.
    for _ in 0..3 {
        let members = find();
        if members.is_empty() {
            return;
        }
        mps.inspect(|mps| mps.terminate(|client| members.contains(&client)));
        members.iter().for_each(|&pid| _ = kill(pid, Signal::SIGKILL));
        wait_for(Duration::from_millis(300), || find().is_empty());
    }
}

/// Kills the members of `leader`'s session.
pub fn kill_all(leader: Pid, mps: Option<&Control>) {
    kill_found(|| members(leader), mps);
}

/// Sends SIGTERM to what this process has started, if it leads a session, and SIGKILL after `grace`.
pub fn end_own(mps: Option<&Control>, grace: Duration) {
    terminate_found(|| members(Pid::this()), mps, grace);
    kill_own();
}

/// Kills what this process has started, if it leads a session.
pub fn kill_own() {
    kill_all(Pid::this(), Control::inherited().as_ref());
}
