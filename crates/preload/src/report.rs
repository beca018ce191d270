//! What the library reports of a program's processes, and holding them at `cuInit`.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use nix::sys::memfd::{MFdFlags, memfd_create};

/// A file in memory, so nothing is left of it however this process ends.
pub struct Report(File);

/// A process that has called `cuInit` through the library.
#[derive(Debug, Default)]
pub struct Process {
    /// Its value of [`SMS_VARIABLE`](crate::SMS_VARIABLE) in each line, or `-`. An `exec` can change it.
    pub ranges: Vec<String>,
    /// For each of its contexts, how many SMs a probe ran on.
    pub probed_sms: Vec<u32>,
}

impl Report {
    pub fn new() -> Result<Self> {
        Ok(Self(memfd_create("jostle-report", MFdFlags::MFD_CLOEXEC)?.into()))
    }

    /// The value of [`REPORT_VARIABLE`](crate::REPORT_VARIABLE).
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }

    /// Has each process wait at `cuInit` until [`release`](Self::release).
    pub fn hold(&self) -> Result<()> {
        Ok(self.0.lock()?)
    }

    pub fn release(&self) -> Result<()> {
        Ok(self.0.unlock()?)
    }

    /// By process id.
    pub fn processes(&self) -> Result<BTreeMap<u32, Process>> {
        let mut processes = BTreeMap::<u32, Process>::new();
        let text = std::fs::read_to_string(self.path())?;
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            let number =
                |word: &str| word.parse::<u32>().context("the library's report is damaged");
            let mut words = line.split(' ');
            let process = processes.entry(number(words.next().unwrap_or_default())?).or_default();
            process.ranges.extend(words.next().map(Into::into));
            process.probed_sms.extend(words.next().map(number).transpose()?);
        }
        Ok(processes)
    }
}
