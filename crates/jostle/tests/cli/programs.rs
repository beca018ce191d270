//! The kind `command`.

use std::time::Duration;

use model::Nanos;
use model::rows::JobRow;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::standin;
use crate::support::{Ended, Lab, is_alive, wait_for};

/// A task that runs a shell script, with these further keys.
fn script(text: &str, keys: &str) -> String {
    format!(
        "device = 'cpu'\n[[task]]\nname = 'p'\nkind = 'command'\nargv = ['sh', '-c', '''{text}''']\n{keys}"
    )
}

/// Notes three processes in `pids`. `timeout` moves to a process group of its own, and the rest ignore SIGTERM.
const STUBBORN: &str = "trap '' TERM; timeout 60 sh -c 'echo $$ >> pids; exec sleep 60' & sleep 60 & echo $! >> pids; echo $$ >> pids; wait";

fn noted_pids(lab: &Lab) -> Vec<Pid> {
    let pids = std::fs::read_to_string(lab.path("pids")).unwrap();
    pids.lines().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
}

fn output(run: &Ended, file: &str) -> String {
    std::fs::read_to_string(run.folder.path().join("records").join(file)).unwrap()
}

#[test]
fn each_run_of_a_program_is_a_job_and_its_arguments_stay_text() {
    let text = "device = 'cpu'
        task = [{ name = 'p', kind = 'command', argv = ['echo', 'a b', '$HOME;', '*'], jobs = 3, period = '30ms', victim = true }]";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    assert_eq!(
        [output(&run, "0/0.stdout"), output(&run, "1/0.stdout")],
        [(); 2].map(|()| "a b $HOME; *\n".repeat(3))
    );
    assert_eq!(run.figure("0/tasks/p/alone/jobs"), 3.0);
    assert!(run.summary()["points"][0]["tasks"]["p"].get("start_delay_ns").is_none());
}

#[test]
fn a_program_runs_beside_its_file_on_the_gpu_that_the_task_names() {
    let lab = standin("");
    std::fs::create_dir(lab.path("sub")).unwrap();
    lab.write("sub/here", "found ");
    lab.write(
        "sub/e.toml",
        &script("cat here; echo $CUDA_VISIBLE_DEVICES", "jobs = 1\ndevice = 1"),
    );
    lab.call("jostle run sub/e.toml --out run").expect(0);
    let printed = std::fs::read_to_string(lab.path("run/records/0/0.stdout")).unwrap();
    assert_eq!(printed, "found GPU-bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb\n");
}

#[test]
fn a_missing_or_failing_program_is_named_and_earlier_points_are_kept() {
    let text = "device = 'cpu'\ntask = [{ name = 'p', kind = 'command', jobs = 1 }]\nsweep = { p.argv = [['true'], ['no-such-program']] }";
    let mut lab = Lab::new();
    let run =
        lab.start(text, "").wait().expect_error(1, &["task `p`", "no program `no-such-program`"]);
    assert_eq!(run.figure("0/tasks/p/jobs"), 1.0);
    lab.start(&script("echo out of cheese >&2; exit 7", "jobs = 1"), "")
        .wait()
        .expect_error(1, &["task `p`", "exit status: 7", "out of cheese", "0.stderr"]);
}

#[test]
fn a_program_that_follows_the_protocol_is_started_once_and_released_by_the_schedule() {
    let service = "sleep 0.3; echo ready >&3; while read job; do echo job $job; sleep 0.02; echo done >&3; done; sleep 1.2; echo bye";
    let mut lab = Lab::new();
    let run = lab.run(&script(service, "protocol = true\nperiod = '50ms'\njobs = 3"), "");
    assert_eq!(output(&run, "0/0.stdout"), "job 0\njob 1\njob 2\nbye\n");
    let jobs = run.rows::<JobRow>(0, 0);
    assert!(
        jobs.iter().all(|job| job.finished && job.done - job.issue.unwrap() >= Nanos::millis(20))
    );
    assert_eq!(jobs[2].release - jobs[0].release, Nanos::millis(100));
}

#[test]
fn a_program_may_report_when_its_own_job_ended() {
    // The spinner prints host times, so it serves as this script's clock.
    let service = "echo ready >&3; read job; set -- $(constant_cycles_kernel 0 --device cpu 2>&1); sleep 0.1; echo $7; echo done $7 >&3; cat";
    let mut lab = Lab::new();
    let run = lab.run(&script(service, "protocol = true\njobs = 1"), "");
    assert_eq!(run.rows::<JobRow>(0, 0)[0].done.0.to_string(), output(&run, "0/0.stdout").trim());
}

#[test]
fn each_breach_of_the_protocol_is_named() {
    let mut lab = Lab::new();
    let breaches = [
        ("echo no model >&2", "before it said `ready`: no model"),
        ("echo hello >&3; cat", "said \"hello\", where the protocol has `ready`"),
        ("echo ready >&3; read job; exit 3", "ended (exit status: 3) before it said `done`"),
        ("echo ready >&3; read job; echo done 5 >&3; cat", "said \"done 5\""),
        (
            "echo ready >&3; while read job; do printf \"done\\ndone\\n\" >&3; done",
            "has nothing until the next release",
        ),
        ("cat", "`p` did not become ready within 1.00 s"),
    ];
    for (text, cause) in breaches {
        lab.start(&script(text, "protocol = true\njobs = 2"), "--set setup_timeout=1s")
            .wait()
            .expect_error(1, &[cause]);
    }
}

#[test]
fn what_a_job_leaves_behind_is_ended_before_the_next_and_not_on_its_time() {
    let leaves = "kill -0 $(cat pid) && grep -v ') Z ' /proc/$(cat pid)/stat; timeout 60 sh -c 'trap \"\" TERM; echo $$ > pid; exec sleep 60' & sleep 0.1";
    let mut lab = Lab::new();
    let run = lab.run(&script(leaves, "jobs = 2"), "");
    assert_eq!(output(&run, "0/0.stdout"), "");
    let jobs = run.rows::<JobRow>(0, 0);
    assert!(jobs[1].release > jobs[0].done, "the job is released once the leftover has gone");
    assert!(jobs[1].release - jobs[0].done < Nanos::millis(900), "a grace would cost throughput");
}

#[test]
fn a_leftover_that_is_slow_to_end_delays_no_release_and_does_not_pile_up() {
    let leaves = "for pid in $(cat pids); do grep -v ') Z ' /proc/$pid/stat; done | wc -l
        trap '' TERM; sleep 60 & echo $! >> pids";
    let mut lab = Lab::new();
    let run = lab.run(&script(leaves, "period = '400ms'\njobs = 5"), "");
    assert_eq!(run.figure("0/tasks/p/deadline_misses"), 0.0);
    assert_eq!(run.figure("0/tasks/p/held_up_jobs"), 0.0);
    assert_eq!(output(&run, "0/0.stdout"), "0\n".repeat(5));
}

#[test]
fn a_leftover_of_the_last_job_gets_its_grace_and_adds_nothing_to_the_time_of_the_task() {
    let leaves = "(trap 'sleep 0.4; echo saved; exit' TERM; touch armed; sleep 60 & wait) &
        until [ -e armed ]; do sleep 0.01; done; sleep 0.1";
    let run = Lab::new().run(&script(leaves, "jobs = 1"), "");
    assert_eq!(output(&run, "0/0.stdout"), "saved\n");
    let ended = run.record().trials[0].tasks[0].outcome.unwrap().ended;
    assert_eq!(ended, run.rows::<JobRow>(0, 0)[0].done);
}

#[test]
fn a_program_that_fails_at_any_moment_fails_the_run_though_its_child_holds_descriptor_3() {
    let one_job = "echo ready >&3; read job; echo done >&3";
    let moments = [
        ("setting up", "", "jobs = 1"),
        ("before its first release", "echo ready >&3;", "release = '50s'\njobs = 1"),
        ("in a job", "echo ready >&3; read job;", "jobs = 1"),
        ("between jobs", &format!("{one_job};"), "period = '50s'\njobs = 2"),
        ("after its last job", &format!("{one_job}; sleep 0.05;"), "jobs = 1"),
        ("at the end of its input", &format!("{one_job}; cat; sleep 0.1;"), "jobs = 1"),
    ];
    let mut lab = Lab::new();
    for (moment, before, keys) in moments {
        for (end, cause) in [("exit 7", "exit status: 7"), ("kill -KILL $$", "signal: 9")] {
            let text = format!("sleep 60 & {before} echo out of cheese >&2; {end}");
            let run = lab.start(&script(&text, &format!("protocol = true\n{keys}")), "").wait();
            assert!(run.took < Duration::from_secs(20), "{moment}: {:?}", run.took);
            let run = run.expect_error(1, &["task `p`", cause, "out of cheese"]);
            assert_eq!(run.summary()["status"], "failed", "{moment}");
            assert!(run.record().trials.iter().all(|trial| !trial.complete), "{moment}");
        }
    }
}

#[test]
fn an_end_that_jostle_causes_and_a_clean_exit_after_the_last_job_are_no_failures() {
    let mut lab = Lab::new();
    let endings = [
        ("echo ready >&3; read job; echo done >&3", "protocol = true\njobs = 1"),
        ("echo ready >&3; cat; echo done >&3", "protocol = true"),
        ("trap 'exit 1' TERM; echo ready >&3; sleep 60 & wait", "protocol = true"),
        ("trap '' TERM; echo ready >&3; sleep 60", "protocol = true"),
        ("trap 'exit 1' TERM; sleep 60 & wait", ""),
    ];
    for (text, keys) in endings {
        let run = lab.run(&script(text, keys), "--set duration=500ms");
        assert_eq!(run.summary()["status"], "complete", "{text}");
    }
}

#[test]
fn a_doubled_done_is_a_breach_even_when_jobs_run_back_to_back() {
    let mut lab = Lab::new();
    let doubles = [
        // The second comes while the next job's line waits in the pipe.
        ("read job; echo done >&3; sleep 0.3; echo done >&3; sleep 0.5; cat", "had not read"),
        // The second comes once that line has been read, so only the count at the end shows it.
        ("read job; echo done >&3; read job; echo done >&3; cat; echo done >&3", "had had its own"),
    ];
    for (text, cause) in doubles {
        lab.start(&script(&format!("echo ready >&3; {text}"), "protocol = true\njobs = 2"), "")
            .wait()
            .expect_error(1, &["task `p`", "one `done` for each job", cause]);
    }
}

#[test]
fn a_flood_of_text_from_a_program_is_quoted_in_a_short_excerpt() {
    let flood = "head -c 5000000 /dev/zero | tr -c x x";
    let floods = [
        (format!("{flood} >&2; printf 'last words' >&2; exit 1"), "jobs = 1", "xxlast words"),
        (format!("{flood} >&3"), "protocol = true\njobs = 1", "said \"xxx"),
        (format!("(printf 'skip '; {flood}) >&3"), "protocol = true\njobs = 1", "xxx ... xxx"),
    ];
    let mut lab = Lab::new();
    for (text, keys, quoted) in floods {
        let run = lab.start(&script(&text, keys), "").wait().expect_error(1, &[quoted]);
        let stored = run.record().header.error.unwrap();
        assert!(run.stderr.len().max(stored.len()) < 700, "{text}: {}", stored.len());
    }
}

#[test]
fn a_program_and_all_that_it_started_end_when_every_process_of_jostle_is_killed_at_once() {
    let mut lab = Lab::new();
    for (ready, keys) in [("", ""), ("echo ready >&3;", "protocol = true")] {
        lab.write("pids", "");
        let running =
            lab.start(&script(&format!("{ready} {STUBBORN}"), keys), "--set duration=60s");
        wait_for("the program", || noted_pids(&lab).len() == 3);
        // A new process group takes a moment to be found.
        std::thread::sleep(Duration::from_secs(1));
        // All are stopped first, so that none can act on the death of another.
        let own = [running.children(), vec![running.pid()]].concat();
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            own.iter().for_each(|&pid| kill(pid, signal).unwrap());
        }
        drop(running.wait());
        wait_for("the program to end", || !noted_pids(&lab).into_iter().any(is_alive));
    }
}

#[test]
fn all_that_a_program_started_ends_with_the_run_however_that_ends() {
    let stubborn = script(STUBBORN, "");
    let mut lab = Lab::new();
    let endings = [
        None,
        Some((false, Signal::SIGINT)),
        Some((false, Signal::SIGKILL)),
        Some((true, Signal::SIGKILL)),
    ];
    for ending in endings {
        lab.write("pids", "");
        let running = lab.start(
            &stubborn,
            if ending.is_some() { "--set duration=60s" } else { "--set duration=500ms" },
        );
        let pids = || noted_pids(&lab);
        wait_for("the program", || pids().len() == 3);
        ending.inspect(|&(to_worker, signal)| {
            kill(if to_worker { running.workers()[0] } else { running.pid() }, signal).unwrap()
        });
        let run = running.wait();
        assert!(!pids().into_iter().any(is_alive), "after {ending:?}");
        match ending {
            Some(_) => assert!(run.took < Duration::from_secs(2), "{ending:?} took {:?}", run.took),
            None => assert_eq!(run.expect(0).summary()["warnings"], serde_json::json!([])),
        }
    }
}
