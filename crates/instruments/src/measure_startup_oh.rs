//! Measures the cost of starting a GPU program: it starts a second copy of itself, which opens the
//! GPU, runs one kernel, and says when it saw the result.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context as _, Result};
use clap::Parser;
use model::HostTime;
use testbench::time::now;
use testbench::{Context, partition};
use workloads::launch_cost::LaunchProbe;

use crate::device;
use crate::exit::{self, Exit, note, print};
use crate::options::DeviceOption;

/// Starts the line on which the second copy answers, since PROGRAM may print too.
const ANSWER: &str = "first kernel seen at ";

/// Print the ns from starting a process until its first kernel's result
#[derive(Parser)]
#[command(name = "measure_startup_oh", version)]
pub(crate) struct Cli {
    /// Set a variable in the process that is timed; may be repeated
    #[arg(short, long, value_name = "VAR=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Run the kernel in a green context of at least this many SMs
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    sms: Option<u32>,
    /// Serve a `command` task through its line protocol, with one start for each job
    #[arg(long)]
    protocol: bool,
    #[command(flatten)]
    on: DeviceOption,
    #[arg(long, hide = true)]
    timed: bool,
    /// A launcher with its arguments, such as `taskset -c 0`, through which to start that process
    #[arg(trailing_var_arg = true)]
    program: Vec<OsString>,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected VAR=VALUE")?;
    Ok((name.into(), value.into()))
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    exit::finish(if cli.timed { first_kernel(&cli) } else { measure(cli) })
}

fn first_kernel(cli: &Cli) -> Result<Exit> {
    let whole = Context::new(device::find_gpu(cli.on.device)?)?;
    let green = cli.sms.map(|sms| partition::split(&whole, &[Some(sms)])).transpose()?;
    let mut probe = LaunchProbe::new(green.as_ref().map_or(&whole, |parts| &parts[0].context))?;
    let called = now();
    print(&format!("{ANSWER}{}\n", (called + probe.sample()?).0))?;
    Ok(Exit::Done)
}

fn measure(Cli { env, on, sms, protocol, mut program, .. }: Cli) -> Result<Exit> {
    program.extend([
        std::env::current_exe()?.into(),
        "--timed".into(),
        format!("--device={}", on.device).into(),
    ]);
    program.extend(sms.map(|sms| format!("--sms={sms}").into()));
    let mut command = Command::new(&program[0]);
    command.args(&program[1..]).envs(env).stderr(Stdio::inherit());

    if !protocol {
        let started = now();
        print(&format!("{}\n", (first_result(&mut command)? - started).0))?;
        return Ok(Exit::Done);
    }
    let mut replies = File::options()
        .write(true)
        .open("/proc/self/fd/3")
        .context("--protocol answers on descriptor 3, which is not open")?;
    // An idle context shows the run that this is a client of any MPS daemon, as its children then are.
    let idle = Context::new(device::find_gpu(on.device)?)?;
    if let Some(Err(testbench::Error::NoSuchSharing(reason))) =
        sms.map(|sms| partition::split(&idle, &[Some(sms)]))
    {
        writeln!(replies, "skip {reason}")?;
        return Ok(Exit::Done);
    }
    replies.write_all(b"ready\n")?;
    for job in std::io::stdin().lines() {
        job?;
        writeln!(replies, "done {}", first_result(&mut command)?.0)?;
    }
    Ok(Exit::Done)
}

/// Runs the second copy, and returns when it saw its kernel's result.
fn first_result(command: &mut Command) -> Result<HostTime> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot start {program}"))?;
    let mut seen = None;
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        match line.strip_prefix(ANSWER) {
            Some(time) => seen = time.parse().ok().map(HostTime),
            None => note(line),
        }
    }
    seen.with_context(|| format!("{program} ended ({}) without running the kernel", output.status))
}
