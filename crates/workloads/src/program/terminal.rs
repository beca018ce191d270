//! Pseudo-terminals for a program's output, and the thread that copies them to files.
//!
//! Language runtimes flush each line to a terminal, and only full buffers to a pipe or a file.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::pty::{PtyMaster, Winsize, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sched::{sched_getaffinity, sched_setaffinity};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use processes::Pid;

/// Wide, since programs cut or wrap their lines to fit.
const SIZE: Winsize = Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
/// How long output is still copied once the program has ended. A daemon that it left could write for ever.
const DRAIN_LIMIT: Duration = Duration::from_millis(500);

/// The reading end of a terminal, and the file that its output goes to.
pub(super) struct Terminal {
    master: PtyMaster,
    file: File,
}

impl Terminal {
    /// Also returns the program's end. That is raw, so the file gets exactly the bytes written.
    pub(super) fn open(file: File) -> Result<(Self, File)> {
        let open = || {
            let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
            grantpt(&master)?;
            unlockpt(&master)?;
            let slave = File::options()
                .read(true)
                .write(true)
                .custom_flags(libc::O_NOCTTY)
                .open(ptsname_r(&master)?)?;
            let mut modes = tcgetattr(&slave)?;
            cfmakeraw(&mut modes);
            tcsetattr(&slave, SetArg::TCSANOW, &modes)?;
            // SAFETY: the descriptor is open, and the request reads one `Winsize`.
            Errno::result(unsafe { libc::ioctl(slave.as_raw_fd(), libc::TIOCSWINSZ, &SIZE) })?;
            io::Result::Ok((Self { master, file }, slave))
        };
        open().context("cannot open a pseudo-terminal for the program's output")
    }
}

/// Copies terminals to their files for as long as it lives, so that a program never waits to write.
pub(super) struct OutputCopier {
    /// Closing this tells the thread to copy what is left and end.
    running: Option<PipeWriter>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl OutputCopier {
    /// `observe` gets each piece of output as it arrives, with the index of its terminal.
    pub(super) fn start(
        terminals: [Terminal; 2],
        observe: impl FnMut(usize, &[u8]) + Send + 'static,
    ) -> Result<Self> {
        let (closed, running) = io::pipe()?;
        let thread = thread::Builder::new().name("output".into()).spawn(move || {
            // On the task's own core, it would take turns with the program that it is timing.
            let _ = sched_getaffinity(Pid::this())
                .and_then(|cores| sched_setaffinity(Pid::from_raw(0), &cores));
            copy(terminals, &closed, observe)
        })?;
        Ok(Self { running: Some(running), thread: Some(thread) })
    }

    /// Call it once the program has ended. Fails if any output did not reach its file.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.running = None;
        let Some(thread) = self.thread.take() else { return Ok(()) };
        let copied = thread.join().map_err(|_| anyhow!("the thread that reads output panicked"))?;
        copied.context("cannot save the program's output")
    }
}

impl Drop for OutputCopier {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

fn copy(
    terminals: [Terminal; 2],
    closed: &PipeReader,
    mut observe: impl FnMut(usize, &[u8]),
) -> io::Result<()> {
    let mut open = Vec::from_iter(terminals.into_iter().enumerate());
    let (mut buffer, mut saved, mut draining_since) = ([0; 1 << 14], Ok(()), None::<Instant>);
    while !open.is_empty() && draining_since.is_none_or(|since| since.elapsed() < DRAIN_LIMIT) {
        let masters = open.iter().map(|(_, terminal)| terminal.master.as_fd());
        let mut awaited = Vec::from_iter(
            masters.chain([closed.as_fd()]).map(|fd| PollFd::new(fd, PollFlags::POLLIN)),
        );
        match poll(&mut awaited, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            polled => polled?,
        };
        let mut readable = Vec::from_iter(awaited.iter().map(|fd| fd.any() != Some(false)));
        if readable.pop() == Some(true) {
            if draining_since.is_some() && !readable.contains(&true) {
                break;
            }
            draining_since.get_or_insert_with(Instant::now);
        }
        let mut readable = readable.into_iter();
        open.retain_mut(|(index, Terminal { master, file })| {
            if readable.next() != Some(true) {
                return true;
            }
            match master.read(&mut buffer) {
                Ok(length) => {
                    observe(*index, &buffer[..length]);
                    // Reading goes on after a failed write, or the program would block.
                    if saved.is_ok() {
                        saved = file.write_all(&buffer[..length]);
                    }
                    length > 0
                }
                // A terminal that nobody has open any more gives `EIO`.
                Err(error) => error.kind() == io::ErrorKind::Interrupted,
            }
        });
    }
    saved
}
