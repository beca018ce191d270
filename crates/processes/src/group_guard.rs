//! Having the kernel kill a program's processes when this process dies, even by SIGKILL.
//!
//! A helper process could be killed along with this one, and a parent-death signal reaches only
//! one child. But closing one end of a pipe signals the owner of the other end, the owner can be a
//! whole process group, and the signal can be SIGKILL.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;
use std::{io, thread};

use nix::errno::Errno;
use nix::sys::signal::killpg;
use nix::unistd::Pid;

use crate::session;

/// From Linux's `fcntl.h`. The `libc` crate lacks it for glibc.
const F_SETSIG: libc::c_int = 10;
const SCAN_EVERY: Duration = Duration::from_millis(200);
/// Each guard takes two descriptors, of which a process commonly has 1,024.
const MOST_GROUPS: usize = 256;

/// Kills a process group when it is dropped, or when this process dies.
pub struct GroupGuard {
    _pipe: [OwnedFd; 2],
}

impl GroupGuard {
    pub fn new(group: Pid) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        // Either end may be the first to close.
        let pipe: [OwnedFd; 2] = [reader.into(), writer.into()];
        let settings = [
            (libc::F_SETOWN, -group.as_raw()),
            (F_SETSIG, libc::SIGKILL),
            (libc::F_SETFL, libc::O_ASYNC),
        ];
        for (command, value) in settings {
            for end in &pipe {
                // SAFETY: the descriptor is open, and each of these commands takes an integer.
                Errno::result(unsafe { libc::fcntl(end.as_raw_fd(), command, value) })?;
            }
        }
        Ok(Self { _pipe: pipe })
    }
}

/// Guards each process group that appears in this process's session, as `timeout` and shells with
/// job control make them. Dropping it kills those groups.
pub struct SessionGuard {
    stop: Option<Sender<()>>,
    scanner: Option<thread::JoinHandle<()>>,
}

impl SessionGuard {
    pub fn start() -> Self {
        let (stop, stopped) = channel();
        let scanner = thread::spawn(move || {
            let mut guards = HashMap::new();
            while stopped.recv_timeout(SCAN_EVERY) == Err(RecvTimeoutError::Timeout) {
                // A scan can miss a living group, so only the kernel's word drops a guard.
                guards.retain(|&group, _| killpg(group, None) != Err(Errno::ESRCH));
                for group in session::started_groups() {
                    if guards.len() < MOST_GROUPS && !guards.contains_key(&group) {
                        guards.extend(GroupGuard::new(group).map(|guard| (group, guard)));
                    }
                }
            }
        });
        Self { stop: Some(stop), scanner: Some(scanner) }
    }
}

impl Drop for SessionGuard {
    /// Waits for the scanner, which could otherwise find and kill the next trial's program.
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.scanner.take().map(thread::JoinHandle::join);
    }
}
