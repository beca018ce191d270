//! The host: what it is, and where and how its threads are scheduled.

use std::time::SystemTime;

use model::facts::Machine;
use model::header::Provenance;
use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use crate::{Error, Result};

const THIS_THREAD: Pid = Pid::from_raw(0);

fn refused(what: &str) -> impl FnOnce(Errno) -> Error {
    move |errno| Error::Unavailable(format!("cannot {what}: {}", errno.desc()))
}

pub fn machine() -> Result<Machine> {
    let names = nix::sys::utsname::uname().map_err(refused("name this machine"))?;
    let [host, kernel, arch] = [names.nodename(), names.release(), names.machine()]
        .map(|name| name.to_string_lossy().into_owned());
    Ok(Machine { host, kernel, arch, cores: cores()? })
}

/// The provenance of a result that begins now.
pub fn provenance() -> Result<Provenance> {
    Ok(Provenance {
        jostle: env!("CARGO_PKG_VERSION").into(),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        machine: machine()?,
    })
}

/// The cores that the calling thread may use.
pub fn cores() -> Result<Vec<usize>> {
    let allowed = sched_getaffinity(THIS_THREAD).map_err(refused("list the cores"))?;
    Ok((0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect())
}

/// The size of the first core's L2 cache.
pub fn l2_bytes() -> Option<u64> {
    let read = |index, file| {
        std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{file}"))
            .ok()
    };
    let index =
        (0..8).find(|&index| read(index, "level").is_some_and(|level| level.trim() == "2"))?;
    read(index, "size")?.trim().strip_suffix('K')?.parse().ok().map(|kib: u64| kib << 10)
}

/// Pins the calling thread to the `index`th of its cores, and returns the system's number for it.
pub fn pin(index: usize) -> Result<usize> {
    let cores = cores()?;
    let Some(&core) = cores.get(index) else {
        let count = cores.len();
        return Err(Error::Unavailable(format!(
            "there is no cpu {index}: this process may use {count}, counted from 0"
        )));
    };
    let mut only = CpuSet::new();
    only.set(core)
        .and_then(|()| sched_setaffinity(THIS_THREAD, &only))
        .map_err(refused("pin a thread"))?;
    match sched_getcpu() {
        Ok(running_on) if running_on == core => Ok(core),
        _ => Err(Error::Unavailable(format!("pinning to core {core} did not take effect"))),
    }
}

/// Puts the calling thread under `SCHED_FIFO`.
pub fn set_fifo(priority: u8) -> Result<()> {
    let mut param = libc::sched_param { sched_priority: priority.into() };
    // SAFETY: each pointer is to a live `sched_param`.
    unsafe {
        Errno::result(libc::sched_setscheduler(0, libc::SCHED_FIFO, &param)).map_err(|errno| {
            Error::Unavailable(format!(
                "SCHED_FIFO priority {priority} was refused ({}): it needs CAP_SYS_NICE or `ulimit -r {priority}`, \
                 and a cgroup with real-time runtime",
                errno.desc()
            ))
        })?;
        let read_back = libc::sched_getscheduler(0) == libc::SCHED_FIFO
            && libc::sched_getparam(0, &mut param) == 0;
        if !read_back || param.sched_priority != i32::from(priority) {
            return Err(Error::Unavailable(format!(
                "SCHED_FIFO priority {priority} did not take effect"
            )));
        }
    }
    Ok(())
}

/// Stops Linux from delaying the calling thread's wake-ups to batch them, by 50 us otherwise.
pub fn sharpen_timers() -> Result<()> {
    nix::sys::prctl::set_timerslack(1).map_err(refused("set the timer slack"))
}

/// The bytes of memory that could still be taken, within this process's container if it has a limit.
pub fn available_memory() -> Option<u64> {
    let number = |path: &str, label: &str| -> Option<u64> {
        let text = std::fs::read_to_string(path).ok()?;
        text.lines()
            .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
    };
    let limit = number("/sys/fs/cgroup/memory.max", "");
    let used = number("/sys/fs/cgroup/memory.stat", "anon ");
    let in_container = limit.zip(used).map(|(limit, used)| limit.saturating_sub(used));
    number("/proc/meminfo", "MemAvailable:")
        .map(|kib| kib * 1024)
        .into_iter()
        .chain(in_container)
        .min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_counts_within_the_allowed_cores() {
        let allowed = cores().unwrap();
        let last = *allowed.last().unwrap();
        std::thread::spawn(move || {
            assert_eq!(pin(allowed.len() - 1).unwrap(), last);
            assert_eq!(pin(0).unwrap(), last, "only that core is left");
            assert!(pin(1).unwrap_err().to_string().contains("there is no cpu 1"));
        })
        .join()
        .unwrap();
    }
}
