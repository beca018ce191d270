//! How each command's cost grows with its input, and whether a long run's memory does.

use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::support::{Lab, is_alive};

/// Seconds at each size.
#[derive(Default)]
struct Times(IndexMap<String, Vec<f64>>);

impl Times {
    fn take(&mut self, lab: &Lab, input: &str, line: &str) {
        let command =
            line.split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit() || c == '.'));
        let name = format!("{input}: {}", command.format(" "));
        self.0.entry(name).or_default().push(lab.call(line).expect(0).took.as_secs_f64());
    }

    fn show(&self) {
        for (name, times) in &self.0 {
            println!("{name}: {:.3} s", times.iter().format(", "));
        }
    }
}

const TICK: &str =
    "name = 'a', kind = 'spin', iterations = 100, period = '100us', jobs = 20, process = 'p'";

/// It needs no GPU.
pub(crate) fn commands(lab: &mut Lab) {
    let mut times = Times::default();
    for size in [10, 100, 1000] {
        let all = Vec::from_iter(1..=size);
        for (input, keys, own) in [
            ("points", format!("sweep.seed = {all:?}"), String::new()),
            ("repeats", format!("repeat = {size}"), String::new()),
            ("tasks", String::new(), format!(", count = {size}")),
        ] {
            let run = format!("{input}{size}");
            lab.write("e.toml", &format!("device = 'cpu'\n{keys}\ntask = [{{ {TICK}{own} }}]"));
            for line in [
                "check e.toml".into(),
                format!("run e.toml --out {run} --shard 0/1"),
                format!("run e.toml --out {run} --shard 0/1 --resume"),
                format!("report {run}"),
                format!("report {run} --figures {run}.figures"),
                format!("export {run} --csv {run}.tables"),
                format!("export {run} --perfetto {run}.trace"),
                format!("export {run} --examiner {run}.logs"),
                format!("compare {run} {run}"),
                format!("merge {run} --out {run}.merged"),
            ] {
                times.take(lab, input, &format!("jostle {line}"));
            }
        }
        let bench = format!(
            "jostle bench spin --device cpu -a iterations=[1:{size}] --samples 20 --out bench{size}"
        );
        times.take(lab, "configurations", &bench);
        times.take(lab, "configurations", &format!("jostle compare bench{size} bench{size}"));
        let line = |turn: i64| format!("{}, {}\n", turn * 4_000_000, turn * 4_000_000 + 1_900_000);
        lab.write("turns.log", &(0..size * 1000).map(line).collect::<String>());
        times.take(
            lab,
            "thousands of lines",
            &format!("jostle plot turns.log --figures plot{size}"),
        );
    }
    println!("With 10, 100 and 1,000 of");
    times.show();
}

pub(crate) fn small_binaries(lab: &mut Lab) {
    let mut times = Times::default();
    for size in [3_000, 30_000, 300_000] {
        times.take(lab, "copies", &format!("copy_contender 1 {size} to"));
        times.take(lab, "pages", &format!("copy_monitor -s {size} -g -c"));
        times.take(lab, "launches", &format!("measure_launch_oh {size}"));
    }
    println!("With 3,000, 30,000 and 300,000");
    times.show();
}

/// Five minutes of jobs that each make two records. It needs no GPU, and 2 GB of disk.
pub(crate) fn endurance(lab: &mut Lab) {
    let text = "device = 'cpu'\nduration = '300s'\ntask = [{ name = 'a', kind = 'spin', iterations = 10, period = '20us' }]";
    let running = lab.start(text, "");
    running.await_records();
    let processes = [running.pid(), running.workers()[0]];
    let mut seen = [Vec::new(), Vec::new()];
    while is_alive(processes[0]) {
        std::thread::sleep(Duration::from_secs(1));
        for (pid, seen) in processes.iter().zip(&mut seen) {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            let kib = status.lines().find_map(|line| {
                line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok()
            });
            seen.extend(kib.map(|kib: f64| kib / 1024.0));
        }
    }
    let run = running.wait().expect(0);
    for (who, seen) in ["orchestrator", "worker"].into_iter().zip(seen) {
        let [early, late, last] = [10, 290, seen.len() - 1].map(|second| seen[second]);
        println!(
            "the {who}'s most memory: {early:.1} MiB by 10 s, {late:.1} by 290 s, {last:.1} by its end"
        );
    }
    let outcome = run.record().trials[0].tasks[0].outcome.unwrap();
    println!(
        "{} records, {} dropped",
        outcome.job_rows + outcome.interval_rows,
        run.figure("0/tasks/a/dropped_records")
    );
}
