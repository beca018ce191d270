//! Signalling a run at a seeded moment, and checking what that leaves.

use std::fs;
use std::path::Path;
use std::time::Duration;

use model::header::Status;
use model::rows::{IntervalRow, JobRow};
use model::run::Run;
use model::{HostTime, Nanos};
use nix::sys::signal::{Signal, kill};
use rand::{RngExt, SeedableRng};
use records::RunFolder;
use testbench::time::now;

use super::{Lab, processes_with};

pub(crate) const ALL_SIGNALS: &[Signal] = &[Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL];
const PERIOD: Nanos = Nanos::millis(10);
const DURATIONS: [Nanos; 2] = [Nanos::millis(100), Nanos::millis(1600)];

/// Writes the experiment: a periodic task, and `others`.
pub(crate) fn prepare(lab: &Lab, top: &str, others: &str) {
    let [period, short, long] = [PERIOD, DURATIONS[0], DURATIONS[1]].map(|time| time.0);
    let text = format!(
        "{top}\nsweep = {{ duration = ['{short}ns', '{long}ns'] }}
        task = [{{ name = 'tick', kind = 'spin', iterations = 10, period = '{period}ns' }}, {others}]"
    );
    lab.write("killed.toml", &text);
}

/// Kills the worker of a lone `task` after 2.5 s, checks that its intervals reach to within a second of that, and returns them.
pub(crate) fn intervals_after_a_kill(lab: &mut Lab, task: &str) -> Vec<IntervalRow> {
    let running = lab.start(&format!("duration = '60s'\ntask = [{{ name = 'm', {task} }}]"), "");
    let folder = RunFolder::at(&running.folder);
    super::wait_for("the start", || folder.load::<Run>().is_ok_and(|run| !run.trials.is_empty()));
    std::thread::sleep(Duration::from_millis(2500));
    let (worker, struck) = (running.workers()[0], now());
    kill(worker, Signal::SIGKILL).unwrap();
    let run = running.wait().expect_error(1, &["died (signal: 9"]);

    let (trial, intervals) = (&run.record().trials[0], run.rows::<IntervalRow>(0, 0));
    let end = intervals.last().unwrap_or_else(|| panic!("{task}: no interval is left")).end;
    let end = trial.clock(&trial.tasks[0]).unwrap().to_host(end);
    assert!(struck - end < Nanos::secs(1), "{task}: lost {}", struck - end);
    // A killed run has no closing anchor, so a GPU's stamps are only as exact as its summary says.
    let stated = trial.tasks[0].facts.gpu.map_or(0.0, |_| run.figure("0/clock_error_ns"));
    assert!(end - Nanos(stated as i64) < now(), "{task}: it ends {} from now", end - now());
    let running: i64 = intervals.iter().map(|row| (row.end - row.start).0).sum();
    assert_eq!(run.figure("0/tasks/m/running_ns"), running as f64, "{task}");
    assert_eq!(run.figure("0/tasks/m/gap_ns/count"), (intervals.len() - 1) as f64, "{task}");
    intervals
}

#[derive(Debug)]
pub(crate) struct Blow {
    number: usize,
    signal: Signal,
    /// Which worker, counted round, if not the orchestrator.
    worker: Option<usize>,
    after: Duration,
}

/// Each signal and each target in turn. The moments crowd towards the start, where most happens.
pub(crate) fn blows(count: usize, signals: &[Signal], within: Duration) -> Vec<Blow> {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let blow = |number: usize| Blow {
        number,
        signal: signals[number / 2 % signals.len()],
        worker: (number % 2 == 1).then(|| random.random_range(0..60)),
        after: within.mul_f64(random.random::<f64>().powi(2)),
    };
    (0..count).map(blow).collect()
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

impl Blow {
    /// Returns the run's status, or `None` if it had not begun.
    pub(crate) fn strike(&self, lab: &Lab) -> Option<Status> {
        let name = format!("killed{}", self.number);
        let (folder, temporary) =
            (RunFolder::at(&lab.path(&name)), lab.path(&format!("{name}.tmp")));
        fs::create_dir(&temporary).unwrap();
        let mut command = lab.command(&format!("jostle run killed.toml --out {name}"));
        let running = lab.adopt(command.env("TMPDIR", &temporary));
        std::thread::sleep(self.after);
        let mut workers = Vec::new();
        // At the very start there is none yet, and at the very end there is none left.
        while self.worker.is_some() && workers.is_empty() && super::is_alive(running.pid()) {
            workers = running.workers();
        }
        let worker = self.worker.and_then(|worker| workers.iter().cycle().nth(worker));
        let struck = now();
        let _ = kill(worker.copied().unwrap_or(running.pid()), self.signal);
        let ended = running.wait();

        // Whatever the run starts inherits the variable.
        let left = || processes_with("environ", &format!("TMPDIR={}\0", temporary.display()));
        testbench::time::wait_for(Duration::from_secs(2), || left().is_empty());
        assert_eq!(left(), [], "{self:?}");
        assert_eq!(names(&temporary), [""; 0], "{self:?}");
        if !folder.holds::<Run>() {
            assert!(
                ended.code.is_none() && (names(folder.path()).is_empty() || folder.is_unstarted()),
                "{self:?}"
            );
            return None;
        }

        lab.call(&format!("jostle report {name}")).expect(0);
        let kept = ["records", "run.json", "summary.json", "report.html", "mps"];
        let files = names(folder.path());
        assert!(files.iter().all(|file| kept.contains(&file.as_str())), "{self:?}: {files:?}");
        let run = folder.load::<Run>().unwrap();
        let right = match (run.header.status, self.worker) {
            (Status::Complete, _) => run.trials.iter().filter(|trial| trial.complete).count() == 2,
            (Status::Failed, Some(_)) => ended.code == Some(1) && ended.stderr.contains("process"),
            (Status::Interrupted, None) => ended.code == Some(128 + self.signal as i32),
            (Status::Running, None) => self.signal == Signal::SIGKILL,
            _ => false,
        };
        assert!(right, "{self:?}: {:?}, {:?}, {}", run.header.status, ended.code, ended.stderr);
        let starts: Vec<_> = run.trials.iter().map(|trial| trial.start).collect();
        self.check_records(&folder, &starts, struck - Nanos::secs(1));
        Some(run.header.status)
    }

    /// Every job released before `until` has its row, and its trial is in `run.json`.
    fn check_records(&self, folder: &RunFolder, starts: &[HostTime], until: HostTime) {
        for (trial, duration) in DURATIONS.into_iter().enumerate() {
            let rows: Vec<JobRow> = folder.rows(trial, 0).unwrap().collect();
            assert!(rows.iter().map(|row| row.job).eq(0..rows.len() as u64), "{self:?}");
            match starts.get(trial) {
                Some(&start) => {
                    let due = (until - start).min(duration).unsigned().div_ceil(PERIOD.unsigned());
                    assert!(rows.len() as u64 >= due, "{self:?}: {} rows of {due}", rows.len());
                }
                None => assert!(rows.iter().all(|row| row.release > until), "{self:?}"),
            }
        }
    }
}
