//! Showing that a program kept to its partition: every process that used the GPU went through the
//! preloaded library, and a probe in each of its contexts ran on no more SMs than the partition has.
//! SM ids cannot be compared, since under MPS each context numbers its SMs afresh.

use std::collections::HashSet;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, bail};
use preload::Report;
use processes::mps::Control;
use processes::{Pid, session};

/// A process takes longer than this to make a context.
const SCAN_EVERY: Duration = Duration::from_millis(100);

/// The proof for the program of this worker.
pub(crate) struct Confinement {
    sms: usize,
    /// Dropping it ends the scanner.
    scanning: Sender<()>,
    /// Returns the first process that it finds with the driver and without the library.
    scanner: JoinHandle<Option<String>>,
}

/// What was seen of the program's processes up to the end of its trial.
pub(crate) struct Observed {
    sms: usize,
    without_library: Option<String>,
    /// The program's processes that were among the MPS daemon's clients.
    clients: Vec<(Pid, String)>,
}

fn read(pid: Pid, file: &str) -> std::io::Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{file}"))?).into())
}

fn describe(pid: Pid) -> String {
    format!("process {pid} ({})", read(pid, "comm").unwrap_or_default().trim())
}

/// Looks once at each process. Reading a memory map delays that process's page faults, so `preloaded`
/// keeps those that were seen with the library, by their command lines, which an `exec` changes.
fn find_without_library(preloaded: &mut HashSet<(Pid, String)>) -> Option<String> {
    let (own, library) = (read(Pid::this(), "cmdline").ok(), preload::file_name());
    session::members(Pid::this()).into_iter().find_map(|pid| {
        // Until its `exec`, a child of this worker has the worker's own memory map.
        let process = (pid, read(pid, "cmdline").ok().filter(|line| Some(line) != own.as_ref())?);
        let maps = (!preloaded.contains(&process)).then(|| read(pid, "maps"))?.ok()?;
        if maps.contains(&library) {
            preloaded.insert(process);
            return None;
        }
        maps.contains("/libcuda.so").then(|| describe(pid))
    })
}

impl Confinement {
    /// Begins to watch the program's processes. Its partition has `sms`.
    pub(crate) fn watch(sms: usize) -> Self {
        let (scanning, ended) = channel();
        let scanner = thread::spawn(move || {
            let mut preloaded = HashSet::new();
            loop {
                let is_last = ended.recv_timeout(SCAN_EVERY) != Err(RecvTimeoutError::Timeout);
                let found = find_without_library(&mut preloaded);
                if is_last || found.is_some() {
                    return found;
                }
            }
        });
        Self { sms, scanning, scanner }
    }

    /// Takes a last look, so call it before the program is ended.
    pub(crate) fn finish(self) -> Observed {
        drop(self.scanning);
        let without_library = self.scanner.join().expect("the scanner does not panic");
        let members = session::members(Pid::this());
        let clients = Control::inherited().into_iter().flat_map(|daemon| daemon.clients());
        let own = clients.map(|(client, _)| client).filter(|client| members.contains(client));
        let clients = own.map(|client| (client, describe(client))).collect();
        Observed { sms: self.sms, without_library, clients }
    }
}

impl Observed {
    /// Once the program has ended. `range` is what its processes were given.
    pub(crate) fn prove(self, report: &Report, range: &str) -> Result<()> {
        let processes = report.processes()?;
        let is_unknown =
            |(pid, _): &&(Pid, String)| !processes.contains_key(&(pid.as_raw() as u32));
        let has_other_range = |(pid, process): (&u32, &preload::Process)| {
            process.ranges.iter().any(|own| own != range).then_some(*pid)
        };
        let most_probed = processes.values().flat_map(|process| &process.probed_sms).max();
        let cause = if let Some(process) = self.without_library {
            format!(
                "{process} loaded the driver without Jostle's library; whatever starts it must pass LD_PRELOAD on"
            )
        } else if let Some((_, process)) = self.clients.iter().find(is_unknown) {
            format!("{process} reached the driver in a way that Jostle's library does not see")
        } else if let Some(probed) = most_probed.filter(|&&probed| probed as usize > self.sms) {
            format!("its blocks ran on {probed} SMs, and its partition has {}", self.sms)
        } else if let Some(pid) = processes.iter().find_map(has_other_range) {
            format!("process {pid} did not have {}={range}", preload::SMS_VARIABLE)
        } else if most_probed.is_none() {
            "none of its processes made a context through Jostle's library; if it uses no GPU, give it `device = \"cpu\"`".into()
        } else {
            return Ok(());
        };
        bail!("it was not confined to its SMs: {cause}")
    }
}
