//! The time and memory that a trace of 200 MB costs, in each format. It needs no GPU.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::support::{Lab, is_alive};

const BYTES: usize = 200_000_000;

/// The text of the row with this number.
type Row = fn(u64) -> String;

/// Writes rows 1 ms apart between `head` and `tail`, and returns their number.
fn generate(lab: &Lab, [head, tail]: [&str; 2], row: Row) -> u64 {
    let mut file = BufWriter::new(File::create(lab.path("trace")).unwrap());
    let (mut rows, mut bytes) = (0, 0);
    file.write_all(head.as_bytes()).unwrap();
    while bytes < BYTES {
        let text = row(rows);
        file.write_all(text.as_bytes()).unwrap();
        (rows, bytes) = (rows + 1, bytes + text.len());
    }
    file.write_all(tail.as_bytes()).and_then(|()| file.flush()).unwrap();
    rows
}

fn dated_row(ms: u64) -> String {
    let [hour, minute, second] = [ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60];
    format!("2024-05-10 {hour:02}:{minute:02}:{second:02}.{:03}0000,4808,10\n", ms % 1000)
}

fn json_row(ms: u64) -> String {
    format!("{{\"t\": {ms}, \"tokens\": 6758, \"blocks\": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}}\n")
}

fn peak_mib(pid: Pid) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    field.map_or(0.0, |kib| kib.trim().parse::<f64>().unwrap() / 1024.0)
}

fn measure(lab: &Lab, line: &str) {
    let (began, running) = (Instant::now(), lab.spawn(&format!("jostle {line}")));
    let (mut own, mut worker) = (0f64, 0f64);
    while is_alive(running.pid()) {
        own = own.max(peak_mib(running.pid()));
        worker = running.workers().into_iter().map(peak_mib).fold(worker, f64::max);
        std::thread::sleep(Duration::from_millis(20));
    }
    running.wait().expect(0);
    let worker = if worker > 0.0 { format!(", its worker {worker:.0} MiB") } else { String::new() };
    println!("  {line}: {:.1} s, {own:.0} MiB{worker}", began.elapsed().as_secs_f64());
}

pub(crate) fn large_files(lab: &mut Lab) {
    let formats: [(_, _, Row, _); 3] = [
        ("csv", ["t,in,out\n", ""], dated_row, "column = 't'"),
        ("lines", ["", ""], json_row, "column = 't', unit = 'ms'"),
        ("array", ["[", "0]"], |_| "0.001000000, ".into(), "unit = 's', gaps = true"),
    ];
    for (name, ends, row, keys) in formats {
        println!("{name}: {} rows", generate(lab, ends, row));
        let task = "name = 'a', kind = 'spin', iterations = 10";
        let text = format!(
            "device = 'cpu'\nduration = '1s'\ntask = [{{ {task}, arrivals = {{ file = 'trace', {keys} }} }}]"
        );
        lab.write("e.toml", &text);
        measure(lab, "check e.toml");
        measure(lab, &format!("run e.toml --out {name}"));
        if name == "csv" {
            // The most releases that a trial can take, in 10 s.
            lab.write("most.toml", &text.replace(keys, &format!("{keys}, speed = 100")));
            measure(lab, "run most.toml --set duration=10s --out most");
        }
    }
    std::fs::remove_file(lab.path("trace")).unwrap();
}
