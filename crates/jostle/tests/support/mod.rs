//! Driving the real binaries from tests and benchmarks.

#![allow(dead_code, reason = "each test program uses its own part")]

pub(crate) mod kills;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use model::bench::Bench;
use model::rows::{IntervalRow, JobRow};
use model::run::Run;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use records::{Row, RunFolder};
use serde_json::Value;
use tempfile::TempDir;

/// For `move_4`: a copy of 64 MiB.
pub(crate) const COPY_ARGS: &str =
    "--arg buffer=64MiB,fill=random --arg buffer=64MiB --arg u64=16777216";

/// A scratch folder, and the machine to itself: experiments that ran side by side would contend.
pub(crate) struct Lab {
    folder: Arc<TempDir>,
    env: Vec<(String, String)>,
    runs: usize,
    _turn: MutexGuard<'static, ()>,
}

impl Lab {
    pub(crate) fn new() -> Self {
        static MACHINE: Mutex<()> = Mutex::new(());
        let turn = MACHINE.lock().unwrap_or_else(PoisonError::into_inner);
        Self {
            folder: tempfile::Builder::new().prefix("jostle é ").tempdir().unwrap().into(),
            env: Vec::new(),
            runs: 0,
            _turn: turn,
        }
    }

    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// `line` is a binary and its arguments, split at spaces. The bundle sets `JOSTLE_BIN`.
    pub(crate) fn command(&self, line: &str) -> Command {
        let built = Path::new(env!("CARGO_BIN_EXE_jostle")).parent().unwrap();
        let binaries = std::env::var_os("JOSTLE_BIN").map_or(built.into(), PathBuf::from);
        let mut words = line.split_whitespace();
        let mut command = Command::new(binaries.join(words.next().unwrap()));
        command.args(words).current_dir(self.folder.path()).envs(self.env.clone());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn spawn(&self, line: &str) -> Running {
        self.adopt(&mut self.command(line))
    }

    pub(crate) fn adopt(&self, command: &mut Command) -> Running {
        Running {
            child: Some(command.spawn().unwrap()),
            folder: PathBuf::new(),
            scratch: self.folder.clone(),
        }
    }

    pub(crate) fn call(&self, line: &str) -> Ended {
        self.spawn(line).wait()
    }

    /// Starts `jostle run` on an experiment's text.
    pub(crate) fn start(&mut self, experiment: &str, options: &str) -> Running {
        self.runs += 1;
        self.write("test.toml", experiment);
        let mut running =
            self.spawn(&format!("jostle run test.toml --out run{} {options}", self.runs));
        running.folder = self.path(&format!("run{}", self.runs));
        running
    }

    /// Starts `jostle bench` or `jostle tune`, or the library's `example`, with `plain.ptx` to hand.
    pub(crate) fn start_harness(&mut self, line: &str) -> Running {
        self.runs += 1;
        self.write("plain.ptx", kernels::PLAIN.ptx);
        let line = line
            .strip_prefix("example")
            .map_or(format!("jostle {line}"), |rest| format!("examples/harness{rest}"));
        let mut running = self.spawn(&format!("{line} --out run{}", self.runs));
        running.folder = self.path(&format!("run{}", self.runs));
        running
    }

    pub(crate) fn harness(&mut self, line: &str) -> Ended {
        self.start_harness(line).wait()
    }

    /// Runs an experiment that must succeed.
    pub(crate) fn run(&mut self, experiment: &str, options: &str) -> Ended {
        self.start(experiment, options).wait().expect(0)
    }
}

pub(crate) fn wait_for(what: &str, condition: impl FnMut() -> bool) {
    assert!(
        testbench::time::wait_for(Duration::from_secs(30), condition),
        "gave up waiting for {what}"
    );
}

pub(crate) fn is_alive(pid: Pid) -> bool {
    // A process's first thread can be a zombie while others still run.
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok())
        .any(|stat| !stat.contains(") Z "))
}

/// The processes whose `file` in /proc holds `text`.
pub(crate) fn processes_with(file: &str, text: &str) -> Vec<Pid> {
    let holds = |pid: &i32| {
        fs::read(format!("/proc/{pid}/{file}"))
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(holds).map(Pid::from_raw).collect()
}

/// Killed if a test ends first.
pub(crate) struct Running {
    child: Option<Child>,
    pub(crate) folder: PathBuf,
    scratch: Arc<TempDir>,
}

impl Running {
    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.child.as_ref().unwrap().id() as i32)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Its children, oldest first.
    pub(crate) fn children(&self) -> Vec<Pid> {
        processes_with("status", &format!("PPid:\t{}\n", self.pid()))
    }

    /// Those that play one part, such as `clock-guard`.
    pub(crate) fn helpers(&self, part: &str) -> Vec<Pid> {
        let players = processes_with("cmdline", &format!("\0{part}\0"));
        self.children().into_iter().filter(|child| players.contains(child)).collect()
    }

    pub(crate) fn workers(&self) -> Vec<Pid> {
        self.helpers("worker")
    }

    /// Waits until the first trial is in `run.json`, and its first task has written a file.
    pub(crate) fn await_records(&self) {
        let folder = RunFolder::at(&self.folder);
        let files = [folder.table_path::<JobRow>(0, 0), folder.table_path::<IntervalRow>(0, 0)];
        wait_for("records", || {
            files.iter().any(|file| file.metadata().is_ok_and(|file| file.len() > 0))
                && folder.load::<Run>().is_ok_and(|run| !run.trials.is_empty())
        });
    }

    /// Takes its standard output, to read while it runs.
    pub(crate) fn lines(&mut self) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.child.as_mut().unwrap().stdout.take().unwrap())
            .lines()
            .map(Result::unwrap)
    }

    /// Waits until it has begun to catch signals.
    pub(crate) fn await_handlers(&self) {
        wait_for("signal handlers", || {
            let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
            let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:\t")).unwrap();
            u64::from_str_radix(caught, 16).unwrap() >> (Signal::SIGTERM as u32 - 1) & 1 == 1
        });
    }

    /// Returns once it has ended, and so has every worker, since they share its standard error.
    pub(crate) fn wait(mut self) -> Ended {
        let began = Instant::now();
        let Output { status, stdout, stderr } =
            self.child.take().unwrap().wait_with_output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ended {
            code: status.code(),
            stdout,
            stderr,
            took: began.elapsed(),
            folder: RunFolder::at(&self.folder),
            _scratch: self.scratch.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

pub(crate) struct Ended {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    /// From the call to `wait`.
    pub(crate) took: Duration,
    pub(crate) folder: RunFolder,
    /// So that the folder outlasts its lab.
    pub(crate) _scratch: Arc<TempDir>,
}

impl Ended {
    #[track_caller]
    pub(crate) fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    /// It ended with `code` and one line of error, which holds each of `parts`.
    #[track_caller]
    pub(crate) fn expect_error(self, code: i32, parts: &[&str]) -> Self {
        assert_eq!(self.stderr.lines().count(), 1, "{}", self.stderr);
        parts
            .iter()
            .for_each(|part| assert!(self.stderr.contains(part), "no {part:?} in {}", self.stderr));
        self.expect(code)
    }

    pub(crate) fn record(&self) -> Run {
        self.folder.load::<Run>().unwrap()
    }

    pub(crate) fn bench(&self) -> model::bench::Bench {
        self.folder.load::<Bench>().unwrap()
    }

    pub(crate) fn summary(&self) -> Value {
        serde_json::from_str(&fs::read_to_string(self.folder.path().join("summary.json")).unwrap())
            .unwrap()
    }

    /// A number in `summary.json`, by its path under `points`, such as `0/tasks/a/jobs`.
    #[track_caller]
    pub(crate) fn figure(&self, path: &str) -> f64 {
        let figure = self.summary().pointer(&format!("/points/{path}")).and_then(Value::as_f64);
        figure.unwrap_or_else(|| panic!("no {path} in the summary of\n{}", self.stdout))
    }

    pub(crate) fn rows<R: Row>(&self, trial: usize, task: usize) -> Vec<R> {
        let mut rows = Vec::new();
        self.folder.read(trial, task, |row| rows.push(row)).unwrap();
        rows
    }

    /// The first number on the spinner's last line: `D ns (X.XX ms) elapsed`.
    pub(crate) fn elapsed_ns(&self) -> f64 {
        self.stderr.lines().nth(1).and_then(|line| line.split(' ').next()?.parse().ok()).unwrap()
    }
}

/// The code blocks of one language in a page of the manual.
pub(crate) fn examples<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// A line of `preemption_logger`.
pub(crate) fn interval(line: &str) -> (i64, i64) {
    let (start, end) = line.split_once(", ").unwrap();
    (start.parse().unwrap(), end.parse().unwrap())
}

/// A line of `copy_monitor`.
pub(crate) fn arrivals(line: &str) -> Vec<i64> {
    line.split(", ").map(|time| time.parse().unwrap()).collect()
}

/// The pipe folders of Jostle's MPS daemons.
pub(crate) fn mps_folders() -> std::collections::BTreeSet<String> {
    let names = fs::read_dir("/tmp")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.filter(|name| name.starts_with("jostle-mps-")).collect()
}

/// No two of the intervals overlap.
pub(crate) fn are_disjoint<T: Ord + Copy>(intervals: impl IntoIterator<Item = (T, T)>) -> bool {
    let mut intervals: Vec<_> = intervals.into_iter().collect();
    intervals.sort();
    intervals.windows(2).all(|pair| pair[0].1 <= pair[1].0)
}

/// Runs a monitor with a known flaw on GPU 0 for a second, in this process, and returns its gaps in ns.
pub(crate) fn gaps_with(flaw: workloads::kinds::monitor::Flaw) -> Vec<i64> {
    use workloads::kinds::monitor::Monitor;
    use workloads::{Kind, TaskSpec};

    let kind = Kind::Monitor(Monitor { flaw: Some(flaw), ..Monitor::default() });
    let spec = TaskSpec::new("probe", "0".parse().unwrap(), kind);
    let mut tasks = instruments::Standalone::new(Some(model::Nanos::secs(1)));
    tasks.add(&spec, instruments::device::open(spec.device).unwrap()).unwrap();
    let mut intervals = Vec::<IntervalRow>::new();
    tasks
        .run(model::Nanos::ZERO, &Default::default(), |_, rows| {
            intervals.extend(rows.intervals.iter().copied());
            Ok(std::ops::ControlFlow::Continue(()))
        })
        .unwrap();
    assert!(!intervals.is_empty());
    intervals.windows(2).map(|pair| (pair[1].start - pair[0].end).0).collect()
}
