//! The figure scripts, and `jostle plot`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::standin;
use crate::support::{Lab, wait_for};

fn script(lab: &Lab, name: &str) -> Command {
    let jostle = lab.command("jostle");
    let mut command =
        Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts").join(name));
    command
        .arg(lab.path("out"))
        .envs(jostle.get_envs().map(|(name, value)| (name, value.unwrap())));
    command.env("JOSTLE_BIN", Path::new(jostle.get_program()).parent().unwrap());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_script_measures_once_and_then_redraws_with_no_gpu() {
    let lab = standin("");
    let draw = |visible| {
        script(&lab, "rtss17-fifo.sh").env("CUDA_VISIBLE_DEVICES", visible).output().unwrap()
    };
    assert!(!draw("").status.success() && names(&lab.path("out/runs")).is_empty());
    let data = ["0", ""].map(|visible| {
        let _ = fs::remove_file(lab.path("out/rtss17-fifo.csv"));
        let ended = draw(visible);
        assert!(ended.status.success(), "{ended:?}");
        fs::read_to_string(lab.path("out/rtss17-fifo.csv")).unwrap()
    });
    assert!(data[0] == data[1] && data[0].contains("second"), "{data:?}");
    assert_eq!(
        names(&lab.path("out")),
        ["rtss17-fifo.csv", "rtss17-fifo.pdf", "rtss17-fifo.svg", "rtss17-fifo.txt", "runs"]
    );
}

#[test]
fn an_interrupted_script_leaves_no_process_and_no_part_of_a_run() {
    let lab = standin("");
    for name in ["elvinger25-utilization.sh", "rtas24-fig6-compute-turns.sh"] {
        let running = script(&lab, name).spawn().unwrap();
        let has_begun = |name: &String| names(&lab.path("out").join(name).join("run")).len() > 2;
        wait_for("the run", || names(&lab.path("out")).iter().any(has_begun));
        kill(Pid::from_raw(running.id() as i32), Signal::SIGTERM).unwrap();
        // Its output ends only once all that it started have.
        assert_eq!(running.wait_with_output().unwrap().status.code(), Some(143));
        assert_eq!(
            (names(&lab.path("out")), names(&lab.path("out/runs"))),
            (vec!["runs".into()], vec![])
        );
    }
}

#[test]
fn loggers_are_plotted_over_the_time_that_they_share() {
    let lab = Lab::new();
    lab.write("a.log", "0, 1400\n1600, 2000\n");
    lab.write("b.log", "1000, 1001\n1450, 1550\n2500, 9000\n");
    lab.call("jostle plot a.log b.log --window 400ns --figures out").expect(0);
    let data = fs::read_to_string(lab.path("out/intervals.csv")).unwrap();
    let rows: Vec<_> = data.lines().skip(1).collect();
    assert_eq!(rows, [",a,0.0,100.0", ",a,300.0,400.0", ",b,150.0,250.0"]);
    lab.write("c.log", "3000, 4000\n");
    lab.call("jostle plot a.log c.log --figures out").expect_error(2, &["share no time"]);
    lab.write("c.log", "3000, 4000\nto/1: 5ms\n");
    lab.call("jostle plot c.log --figures out").expect_error(2, &["c.log", "line 2"]);
}
