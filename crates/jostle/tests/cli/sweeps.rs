//! Resuming a sweep, running it in shards, and merging those.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use model::header::Status;
use model::run::Run;
use nix::sys::signal::Signal;
use records::RunFolder;
use serde_json::Value;

use crate::standin;
use crate::support::{Lab, wait_for};

const SWEEP: &str = "device = 'cpu'
    repeat = 2
    task = [{ name = 'a', kind = 'spin', work = '1ms', period = '20ms', victim = true }, { name = 'b', kind = 'spin' }]
    sweep = { 'a.jobs' = [3, 4, 5], 'b.count' = [0, 1] }
    expect = [{ metric = 'a.jobs', baseline = { 'a.jobs' = 3 }, min = 1.3 }]";

const ON_GPU: &str =
    "task = [{ name = 'a', kind = 'spin', iterations = 1, period = '20ms', victim = true }]
    sweep = { 'a.jobs' = [2, 3] }";

fn record(lab: &Lab, folder: &str) -> Run {
    RunFolder::at(&lab.path(folder)).load::<Run>().unwrap()
}

fn summary(lab: &Lab, folder: &str) -> Value {
    serde_json::from_slice(&fs::read(lab.path(folder).join("summary.json")).unwrap()).unwrap()
}

/// Each point's values, and its victim's jobs beside the rest and alone.
fn points(lab: &Lab, folder: &str) -> Vec<[Value; 3]> {
    let summary = summary(lab, folder);
    let of_point = |point: &Value| {
        [&point["params"], &point["tasks"]["a"]["jobs"], &point["tasks"]["a"]["alone"]["jobs"]]
            .map(Value::clone)
    };
    summary["points"].as_array().unwrap().iter().map(of_point).collect()
}

#[test]
fn a_resumed_run_keeps_its_finished_trials_and_ends_as_a_whole_one_would() {
    let lab = Lab::new();
    lab.write("a.toml", SWEEP);
    lab.call("jostle run a.toml --out whole").expect(0);
    let mut kept = Vec::new();
    for (signal, trials) in [(Signal::SIGINT, 3), (Signal::SIGKILL, 9)] {
        let running = lab.spawn("jostle run a.toml --out run --resume");
        let has_run = || {
            RunFolder::at(&lab.path("run")).load::<Run>().is_ok_and(|run| run.trials.len() > trials)
        };
        wait_for("some trials", has_run);
        running.signal(Signal::SIGSTOP);
        lab.call("jostle run a.toml --out run --resume")
            .expect_error(1, &["a run is still writing to run"]);
        running.signal(signal);
        running.signal(Signal::SIGCONT);
        running.wait();
        kept = record(&lab, "run")
            .trials
            .iter()
            .filter(|trial| trial.complete)
            .map(|trial| trial.start)
            .collect();
    }
    for _ in 0..2 {
        lab.call("jostle run a.toml --out run --resume").expect(0);
    }
    let run = record(&lab, "run");
    assert_eq!((run.header.status, run.trials.len()), (Status::Complete, 24));
    assert!(
        kept.len() >= 9 && run.trials.iter().zip(kept).all(|(trial, start)| trial.start == start)
    );
    let iterations = |trial: &model::run::Trial| trial.tasks[0].facts.iterations;
    assert!(run.trials.iter().all(|trial| iterations(trial) == iterations(&run.trials[0])));
    assert_eq!(points(&lab, "run"), points(&lab, "whole"));
}

#[test]
fn another_experiment_or_device_is_not_resumed_and_nothing_is_changed() {
    let lab = standin("");
    lab.write("a.toml", ON_GPU);
    lab.write("b.toml", &ON_GPU.replace("20ms", "21ms"));
    lab.call("jostle run a.toml --out run").expect(0);
    let stored =
        || ["run.json", "summary.json"].map(|name| fs::read(lab.path("run").join(name)).unwrap());
    let before = stored();
    for (options, cause) in [
        ("b.toml", "file is another"),
        ("a.toml --set seed=1", "--set options"),
        ("a.toml --shard 0/2", "no --shard"),
    ] {
        lab.call(&format!("jostle run {options} --out run --resume"))
            .expect_error(2, &["cannot resume run", cause]);
    }
    let mut elsewhere = lab.command("jostle run a.toml --out run --resume");
    let refused = elsewhere.env("CUDA_VISIBLE_DEVICES", "1,0").output().unwrap();
    assert!(
        refused.status.code() == Some(2)
            && String::from_utf8_lossy(&refused.stderr).contains("would now run on GPU-"),
        "{refused:?}"
    );
    lab.call("jostle run a.toml --out run").expect_error(2, &["never overwrites"]);
    lab.call("jostle run a.toml --out lib --resume").expect_error(2, &["never overwrites"]);
    assert!(before == stored());
}

#[test]
fn a_changed_kernel_or_trace_makes_another_experiment() {
    let lab = standin("");
    let kernel = "kind = 'kernel', file = 'plain.ptx', entry = 'move_4', blocks = 1, threads = 32, \
        args = [{ buffer = '4KiB' }, { buffer = '4KiB' }, { u64 = 1024 }]";
    let tasks = [
        (format!("{kernel}, jobs = 1"), "plain.ptx", "// changed"),
        (
            format!("kind = 'sequence', jobs = 1, steps = [{{ {kernel} }}]"),
            "plain.ptx",
            "// changed",
        ),
        ("kind = 'spin', iterations = 1, arrivals = 'times.txt'".into(), "times.txt", "2ms"),
    ];
    for (n, (task, file, more)) in tasks.into_iter().enumerate() {
        lab.write("plain.ptx", kernels::PLAIN.ptx);
        lab.write("times.txt", "1ms");
        lab.write(
            "a.toml",
            &format!("task = [{{ name = 'a', {task} }}]\nsweep = {{ seed = [1, 2] }}"),
        );
        let resume = format!("jostle run a.toml --shard 0/2 --out a{n} --resume");
        for _ in 0..2 {
            lab.call(&resume).expect(0);
        }
        lab.write(file, &format!("{}\n{more}\n", fs::read_to_string(lab.path(file)).unwrap()));
        let cause = format!("its {file} has other contents");
        lab.call(&resume).expect_error(2, &[&cause]);
        lab.call(&format!("jostle run a.toml --shard 1/2 --out b{n}")).expect(0);
        lab.call(&format!("jostle merge a{n} b{n} --out all")).expect_error(2, &[&cause]);
    }
}

#[test]
fn merged_shards_have_the_points_of_a_whole_run_and_its_verdicts() {
    let lab = Lab::new();
    lab.write("a.toml", SWEEP);
    lab.call("jostle run a.toml --out whole").expect(0);
    // The last of these has no point.
    for (name, shard) in [("s0", "0/2"), ("s1", "1/4"), ("s3", "3/4"), ("s7", "7/8")] {
        lab.call(&format!("jostle run a.toml --out {name} --shard {shard}")).expect(0);
    }
    assert!(lab.call("jostle merge s3 s0 s7 s1 --out all").expect(0).stdout.contains("Passed: "));
    assert_eq!(points(&lab, "all"), points(&lab, "whole"));
    assert!(record(&lab, "all").starts().is_sorted());
    for (folder, options) in [("s1", " --shard 1/4"), ("all", "")] {
        let page = fs::read_to_string(lab.path(folder).join("report.html")).unwrap();
        assert!(page.contains(&format!("<pre>jostle run experiment.toml{options}</pre>")));
    }

    lab.call("jostle run a.toml --out other --shard 1/2 --set seed=1").expect(0);
    let mut unfinished = record(&lab, "s3");
    unfinished.trials.pop();
    RunFolder::create(&lab.path("cut")).unwrap().save(&unfinished).unwrap();
    let mut larger = record(&lab, "s3");
    larger.header.provenance.machine.cores.push(999);
    RunFolder::create(&lab.path("larger")).unwrap().save(&larger).unwrap();
    for (shards, words) in [
        ("s0 s1 larger", ["cores, and in larger on", "side by side"]),
        ("s0 s1", ["a.jobs = 4, b.count = 1 is missing", "shard 1/2"]),
        ("s0 s1 s3 s1", ["a.jobs = 3, b.count = 1 is doubled", "s1 and s1"]),
        ("s0 s1 cut", ["a.jobs = 4, b.count = 1 is unfinished in cut", "--resume"]),
        ("s0 other", ["other is no shard of the same experiment as s0", "seed=1"]),
        ("s0 nothing", ["nothing", "not a run folder"]),
    ] {
        lab.call(&format!("jostle merge {shards} --out none")).expect_error(2, &words);
        assert!(!lab.path("none").exists());
    }
    lab.call("jostle merge s0 s1 s3 --out s0").expect_error(2, &["never overwrites"]);
    lab.call("jostle run a.toml --out all --resume").expect_error(2, &["merged from shards"]);
    assert!(lab.call("jostle run a.toml --shard 2/2").expect(2).stderr.contains("counts from 0"));
}

#[test]
fn each_merged_point_keeps_its_own_gpu_and_two_models_are_refused() {
    let lab = standin("");
    lab.write("a.toml", ON_GPU);
    for gpu in ["0", "1"] {
        let mut shard = lab.command(&format!("jostle run a.toml --shard {gpu}/2 --out s{gpu}"));
        assert!(shard.env("CUDA_VISIBLE_DEVICES", gpu).output().unwrap().status.success());
    }
    let (first, mut second) = (record(&lab, "s0"), record(&lab, "s1"));
    let rename = |second: &mut Run, name: &str| {
        second.devices[0].name = name.into();
        RunFolder::at(&lab.path("s1")).save(second).unwrap();
    };
    rename(&mut second, "Another");
    lab.call("jostle merge s0 s1 --out all").expect_error(2, &["in s1 on Another"]);
    rename(&mut second, &first.devices[0].name);
    assert!(
        lab.call("jostle merge s0 s1 --out all")
            .expect(0)
            .stdout
            .contains("the shards ran on 2 GPUs")
    );
    for (point, shard) in ["s0", "s1"].into_iter().enumerate() {
        let [mut merged, own] =
            ["all", shard].map(|folder| summary(&lab, folder)["points"][point].clone());
        assert_eq!(
            merged.as_object_mut().unwrap().shift_remove("host").unwrap(),
            first.header.provenance.machine.host
        );
        assert!(merged["telemetry"].is_object() && merged == own, "{merged}\n{own}");
    }
}

#[test]
fn the_end_of_a_trial_that_was_done_early_does_not_stop_the_next() {
    let experiment = "device = 'cpu'
        duration = '500ms'
        repeat = 2
        task = [{ name = 'a', kind = 'command', protocol = true, jobs = 1,
                  argv = ['sh', '-c', 'sleep 0.7; echo ready >&3; read job; echo done >&3; cat'] }]";
    assert_eq!(Lab::new().run(experiment, "").figure("0/tasks/a/response_ns/count"), 2.0);
}

#[test]
fn a_changed_program_or_script_makes_another_experiment_and_its_output_does_not() {
    let lab = Lab::new();
    lab.write(
        "a.toml",
        "device = 'cpu'\nsweep = { seed = [1, 2] }
        task = [{ name = 'a', kind = 'command', jobs = 1, argv = ['./program', 'script', 'old.log', 'new.log', '--config=config'] }]",
    );
    let files = [
        ("program", "#!/bin/sh\n. ./$1\n"),
        ("script", "echo $$ >> $2; echo $$ >> $3\n"),
        ("config", ""),
    ];
    files.iter().for_each(|(name, text)| lab.write(name, text));
    fs::set_permissions(lab.path("program"), fs::Permissions::from_mode(0o755)).unwrap();
    lab.write("old.log", "");
    let resume = "jostle run a.toml --shard 0/2 --out s0 --resume";
    lab.call(resume).expect(0);
    for (name, text) in files {
        lab.write(name, &format!("{text}# changed\n"));
        let cause = format!("{name} has other contents");
        lab.call(resume).expect_error(2, &[&cause]);
        lab.call(&format!("jostle run a.toml --shard 1/2 --out s1-{name}")).expect(0);
        lab.call(&format!("jostle merge s0 s1-{name} --out all")).expect_error(2, &[&cause]);
        lab.write(name, text);
    }
    lab.call("jostle run a.toml --shard 1/2 --out s1").expect(0);
    lab.call(resume).expect(0);
    lab.call("jostle merge s0 s1 --out all").expect(0);
    assert_eq!(fs::read_to_string(lab.path("new.log")).unwrap().lines().count(), 5);
    fs::remove_file(lab.path("config")).unwrap();
    lab.call(resume).expect_error(2, &["config can no longer be read"]);
}

#[test]
fn a_changed_header_makes_another_experiment() {
    let lab = standin("");
    // The stand-in compiles nothing, so the kernel is there for a task that has no copies.
    lab.write(
        "a.toml",
        "task = [{ name = 'a', kind = 'spin', iterations = 1, jobs = 1 },
                 { name = 'k', kind = 'kernel', file = 'k.cu', entry = 'k', count = 0 }]",
    );
    fs::create_dir(lab.path("inc")).unwrap();
    lab.write("k.cu", "#include <cstdint>\n  # include \"inc/outer.h\" // sizes\n");
    lab.write("inc/outer.h", "#include \"../inc/outer.h\"\n#include \"inner.h\"\n");
    lab.write("inc/inner.h", "#define SIZE 1\n");
    let resume = "jostle run a.toml --out run --resume";
    lab.call(resume).expect(0);
    lab.call(resume).expect(0);
    lab.write("inc/inner.h", "#define SIZE 2\n");
    lab.call(resume).expect_error(2, &["its inner.h has other contents"]);
}

#[test]
fn a_run_that_has_lost_a_table_keeps_its_report_and_is_not_resumed_or_merged() {
    let lab = standin("");
    lab.write("a.toml", ON_GPU);
    lab.call("jostle run a.toml --out run").expect(0);
    let before = summary(&lab, "run");
    fs::remove_file(lab.path("run/records/1/0.telemetry.arrows")).unwrap();
    let cause = "records/1/0.telemetry.arrows is missing";
    assert!(lab.call("jostle report run").expect(0).stderr.contains(cause));
    lab.call("jostle run a.toml --out run --resume").expect_error(2, &[cause]);
    lab.call("jostle merge run --out all").expect_error(2, &[cause]);
    assert!(summary(&lab, "run") == before && !lab.path("all").exists());
}
