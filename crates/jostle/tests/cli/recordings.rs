//! Result folders of format 1, recorded on an H100 and an H200. Every later Jostle must open them.
//!
//! The fingerprint and the search were made by the first release, and their runs keep the summaries
//! that it gave. The other values here were worked out from the files with pyarrow and exact arithmetic.

use std::fs;
use std::path::Path;
use std::process::Command;

use model::rows::JobRow;
use records::RunFolder;
use serde_json::Value;

use crate::no_gpu;
use crate::support::{Ended, Lab};

fn copy(lab: &Lab, recording: &str) {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(recording);
    assert!(
        Command::new("cp").arg("-r").arg(fixture).arg(lab.path("run")).status().unwrap().success()
    );
}

fn lab_with(recording: &str) -> Lab {
    let lab = no_gpu();
    copy(&lab, recording);
    lab
}

/// Copies a recording to `run`, and reports on it.
pub(crate) fn stored(lab: &Lab, recording: &str) -> Ended {
    copy(lab, recording);
    report(lab)
}

fn report(lab: &Lab) -> Ended {
    Ended { folder: RunFolder::at(&lab.path("run")), ..lab.call("jostle report run").expect(0) }
}

/// The count, minimum and maximum exactly, and the median within 0.01%.
#[track_caller]
fn assert_distribution(run: &Ended, path: &str, [count, min, median, max]: [f64; 4]) {
    assert_eq!(
        ["count", "min", "max"].map(|key| run.figure(&format!("{path}/{key}"))),
        [count, min, max]
    );
    assert!((run.figure(&format!("{path}/p50")) / median - 1.0).abs() < 1e-4);
}

#[test]
fn recorded_monitors_give_their_slices_and_switches() {
    let lab = lab_with("timeslice");
    let run = report(&lab);
    assert_eq!(run.figure("0/tasks/monitor-0/gap_ns/count"), 0.0);
    assert!(run.summary()["points"][0].get("switch_ns").is_none());
    assert_distribution(
        &run,
        "1/tasks/monitor-0/slice_ns",
        [55.0, 2_088_960.0, 2_090_304.0, 2_090_912.0],
    );
    assert_distribution(&run, "1/switch_ns", [110.0, 151_584.0, 152_352.0, 157_600.0]);
    assert_distribution(
        &run,
        "2/tasks/monitor-0/slice_ns",
        [27.0, 2_089_760.0, 2_090_944.0, 2_091_360.0],
    );
    assert_distribution(&run, "2/switch_ns", [108.0, 151_616.0, 152_288.0, 155_840.0]);
    assert!(
        run.stdout.contains("held the GPU for 2.09 ms at a time")
            && run.stdout.contains("took 152 us")
    );
}

#[test]
fn a_recorded_control_loop_gives_its_misses_and_slowdown() {
    let lab = lab_with("deadline");
    let run = report(&lab);
    assert_distribution(
        &run,
        "0/tasks/control/response_ns",
        [50.0, 259_429.0, 1_447_554.0, 2_464_225.0],
    );
    assert_distribution(
        &run,
        "0/tasks/control/alone/response_ns",
        [50.0, 213_727.0, 234_816.0, 249_219.0],
    );
    assert_eq!(run.figure("0/tasks/control/start_delay_ns/max"), 2_257_739.0);
    assert_eq!(run.figure("0/tasks/upload/bytes_per_s").round(), 51_200_653_586.0);
    assert!(
        run.stdout.contains("missed 35 of its 50 deadlines")
            && run.stdout.contains("alone it missed none")
    );
    assert!(run.stdout.contains("control took 6.16 times as long beside hog and upload"));
    assert!(
        run.stdout.contains("2.46 ms*") && run.stdout.contains("* too few samples"),
        "50 jobs give no p99"
    );
    assert!(run.summary()["points"][0].get("switch_ns").is_none(), "the hog is no monitor");
}

#[test]
fn a_truncated_file_is_reported_and_does_not_pass_for_a_quiet_task() {
    let lab = lab_with("deadline");
    let file = RunFolder::at(&lab.path("run")).table_path::<JobRow>(0, 0);
    fs::File::options().write(true).open(file).unwrap().set_len(700).unwrap();
    let run = report(&lab);
    assert_eq!(run.figure("0/tasks/control/dropped_records"), 50.0);
    assert_eq!(run.summary()["warnings"][0]["code"], "dropped_records");
}

#[test]
fn a_stored_result_of_the_harness_opens_and_its_figures_are_those_of_its_samples() {
    let run = stored(&no_gpu(), "bench");
    let (rows, mut samples) = (run.bench().rows, Vec::new());
    run.folder.read_samples(|sample| samples.push(sample)).unwrap();
    assert_eq!(rows.len(), 4);
    for (row, place) in rows.iter().zip(0..) {
        let mut times: Vec<_> = samples
            .iter()
            .filter(|sample| sample.row == place && !sample.warm_up)
            .map(|sample| sample.time_ns)
            .collect();
        times.sort();
        let own = row.alone.as_ref().unwrap().time_ns;
        assert_eq!(
            [own.min, own.p50, own.max],
            [0, (times.len() - 1) / 2, times.len() - 1].map(|rank| times[rank])
        );
    }
}

/// A stored run's summary as it was recorded, and as `jostle report` now rebuilds it.
fn summaries(recording: &str) -> [Value; 2] {
    let lab = lab_with(recording);
    let recorded = fs::read_to_string(lab.path("run/summary.json")).unwrap();
    fs::remove_file(lab.path("run/summary.json")).unwrap();
    [serde_json::from_str(&recorded).unwrap(), report(&lab).summary()]
}

/// Every value in `recorded` is the same in `rebuilt`, which may have more keys.
fn assert_kept(path: &str, recorded: &Value, rebuilt: &Value) {
    match (recorded, rebuilt) {
        (Value::Object(fields), _) => {
            for (key, value) in fields {
                assert_kept(&format!("{path}/{key}"), value, &rebuilt[key]);
            }
        }
        (Value::Array(recorded), Value::Array(rebuilt)) if recorded.len() == rebuilt.len() => {
            for (index, (recorded, rebuilt)) in recorded.iter().zip(rebuilt).enumerate() {
                assert_kept(&format!("{path}/{index}"), recorded, rebuilt);
            }
        }
        _ => assert_eq!(recorded, rebuilt, "{path}"),
    }
}

/// Each of `lines` is in `text`, however its words are spaced.
#[track_caller]
fn assert_shows(text: &str, lines: &[&str]) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for line in lines {
        assert!(words.contains(line), "no `{line}` in\n{text}");
    }
}

#[test]
fn a_released_fingerprint_and_its_runs_open_with_the_same_values() {
    let lab = lab_with("fingerprint");
    assert_shows(
        &report(&lab).stdout,
        &[
            "first in, first out holds 2.34 us >= 0 ns -8.02 ms",
            "earlier kernels of other streams holds 3.94 us >= 0 ns -8.01 ms",
            "later kernels of other streams holds 3.20 us >= 0 ns -8.00 ms",
            "Of 3 rules on NVIDIA H200: 3 held, 0 did not, and 0 could not be tested.",
        ],
    );
    assert!(lab.path("run/report.html").exists());
    lab.call("jostle compare run run --threshold 5%").expect(0);
    drop(lab);
    for run in ["fingerprint/fifo", "fingerprint/null-stream"] {
        let [recorded, rebuilt] = summaries(run);
        assert_kept(run, &recorded, &rebuilt);
    }
}

#[test]
fn a_released_search_and_its_runs_open_with_the_same_values_but_for_a_job_in_flight() {
    let lab = lab_with("search");
    assert_shows(
        &report(&lab).stdout,
        &[
            "the file's own memory 1.85 ms 5.58x",
            "take 5.63 times as long: a response p50 of 1.82 ms against 323 us alone on its 32 SMs",
            "In the search it gave 5.58x.",
        ],
    );
    assert!(lab.path("run/report.html").exists());
    drop(lab);
    for (run, point) in [("search/search", 2), ("search/winner", 0)] {
        let [mut recorded, rebuilt] = summaries(run);
        // The end caught one of the contender's jobs, which the first release counted in these.
        let then = recorded["points"][point]["tasks"]["batch"].as_object_mut().unwrap();
        let now = &rebuilt["points"][point]["tasks"]["batch"];
        let response = then.remove("response_ns").unwrap();
        assert_eq!(now["response_ns"]["count"], response["count"].as_u64().unwrap() - 1);
        for statistic in ["p99", "max"] {
            assert_eq!(now["response_ns"][statistic], response[statistic]);
        }
        for rate in ["jobs_per_s", "bytes_per_s"] {
            let ratio = now[rate].as_f64().unwrap() / then.remove(rate).unwrap().as_f64().unwrap();
            assert!((1.0..1.003).contains(&ratio), "{rate} is {ratio} times what it was");
        }
        assert_kept(run, &recorded, &rebuilt);
    }
}

#[test]
fn a_report_removes_an_abandoned_draft_even_if_it_writes_nothing_and_leaves_one_in_use() {
    let lab = lab_with("deadline");
    report(&lab);
    fs::remove_dir_all(lab.path("run/records")).unwrap();
    let drafts = ["run/.draft-1", "run/.draft-2"].map(|name| lab.path(name));
    let [_, in_use] = drafts.each_ref().map(|path| fs::File::create(path).unwrap());
    in_use.lock().unwrap();
    assert!(report(&lab).stderr.contains("The report that was there is kept"));
    assert_eq!(drafts.map(|path| path.exists()), [false, true]);
}

#[test]
fn nothing_that_was_made_from_records_is_replaced_once_they_are_gone() {
    let cases = [
        ("deadline", "records"),
        ("deadline", "records/1"),
        ("deadline", "records/0/0.jobs.arrows"),
        ("bench", "records"),
    ];
    for (recording, lost) in cases {
        let lab = lab_with(recording);
        let commands = ["jostle report run --figures paper", "jostle export run --csv tables"];
        commands.iter().for_each(|command| drop(lab.call(command).expect(0)));
        let files =
            ["run/report.html", "run/summary.json", "paper/captions.txt", "tables/summary.csv"];
        let made = || files.map(|file| fs::read(lab.path(file)).ok());
        let before = made();
        fs::rename(lab.path("run").join(lost), lab.path("lost")).unwrap();
        assert!(report(&lab).stderr.contains("The report that was there is kept"));
        for command in commands {
            lab.call(command).expect_error(2, &["missing", "name a new place"]);
        }
        assert!(lab.call("jostle export run --csv new").expect(0).stderr.contains("missing"));
        assert!(made() == before, "{recording} without {lost}");
    }
}

#[test]
fn an_export_never_overwrites_a_part_of_a_result() {
    let lab = lab_with("deadline");
    report(&lab);
    for part in ["run.json", "summary.json", "records/0/0.jobs.arrows"] {
        lab.call(&format!("jostle export run --perfetto run/{part}"))
            .expect_error(2, &["part of a stored result"]);
    }
    for _ in 0..2 {
        lab.call("jostle export run --perfetto run/trace.json").expect(0);
    }
}

#[test]
fn plots_are_drawn_elsewhere_though_the_report_cannot_be_written() {
    let lab = lab_with("deadline");
    // Unlike a lack of permission, this stops root too.
    fs::create_dir(lab.path("run/summary.json")).unwrap();
    lab.call("jostle report run").expect_error(1, &["cannot write run/summary.json"]);
    lab.call("jostle report run --figures paper").expect_error(0, &["Warning", "cannot write"]);
    assert!(lab.path("paper/point-0-timeline.pdf").exists());
}
