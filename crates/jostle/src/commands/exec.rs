//! `jostle exec`: a partition for a program outside any experiment.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use preload::SmRange;
use processes::mps::CAP_VARIABLE;

#[derive(clap::Args)]
pub(super) struct Exec {
    /// The SMs, such as 0..32; each end is 0 or one of the partition sizes in `jostle info`
    #[arg(long, value_name = "FIRST..END")]
    sms: SmRange,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    argv: Vec<OsString>,
}

impl Exec {
    /// Returns only if the program cannot be started.
    pub(super) fn run(self) -> Result<()> {
        let error = Command::new(&self.argv[0])
            .args(&self.argv[1..])
            .env(preload::PRELOAD_VARIABLE, preload::preload_list()?)
            .env(preload::SMS_VARIABLE, self.sms.to_string())
            // Under a cap, the process would split other SMs than its neighbours do.
            .env_remove(CAP_VARIABLE)
            .exec();
        Err(error).with_context(|| format!("cannot start {}", self.argv[0].display()))
    }
}
