//! Programs under the preloaded library: `jostle exec`, `green`, `priority`, and starting ahead.

use std::process::Command;

use crate::sharing::with_mps;
use crate::support::{Ended, Lab, processes_with};

fn compile(lab: &Lab, options: &str) {
    let mut cc = Command::new("cc");
    assert!(cc.args(options.split(' ')).current_dir(lab.path("")).status().unwrap().success());
}

/// An H100 with MPS, and `cuda_program.c` built as `./program`.
fn machine() -> Lab {
    let lab = with_mps("").env("STANDIN_GPU", "h100").env("EVENTS", "events");
    // A copy, since a process's memory map shows a link's target.
    std::fs::copy(lab.path("lib/libcuda.so"), lab.path("lib/libcuda.so.1")).unwrap();
    std::fs::remove_file(lab.path("lib/libcuda.so")).unwrap();
    std::os::unix::fs::symlink("libcuda.so.1", lab.path("lib/libcuda.so")).unwrap();
    lab.write("program.c", include_str!("cuda_program.c"));
    compile(&lab, "-std=gnu11 program.c -o program -ldl -lpthread");
    lab
}

fn task(name: &str, argv: &str, keys: &str) -> String {
    format!("[[task]]\nname = '{name}'\nkind = 'command'\nargv = {argv}\nprotocol = true\n{keys}\n")
}

fn read(lab: &Lab, name: &str) -> String {
    std::fs::read_to_string(lab.path(name)).unwrap()
}

fn printed(run: &Ended, trial: usize, task: usize) -> String {
    let stem = records::RunFolder::at(run.folder.path()).output_stem(trial, task).unwrap();
    std::fs::read_to_string(stem.with_extension("stdout")).unwrap()
}

#[test]
fn exec_confines_every_way_of_reaching_the_driver_and_of_getting_a_context() {
    let lab = machine();
    compile(&lab, "-std=gnu11 -DLINKED program.c -o linked -Llib -lcuda -lpthread");
    for program in ["./program", "env BY_DLSYM=1 ./program", "./linked", "timeout 9 ./linked"] {
        for way in ["set", "push", "create", "thread"] {
            let run = lab.call(&format!("jostle exec --sms 8..32 -- {program} {way}")).expect(0);
            assert_eq!(run.stdout, "24 24\n", "{program} {way}");
        }
    }
    let unconfined = lab.call("jostle exec --sms 8..32 -- env -u JOSTLE_SMS ./program create");
    assert_eq!(unconfined.expect(0).stdout, "132 132\n");
}

#[test]
fn a_users_own_preloaded_library_still_finds_the_next_function() {
    let lab = machine().env("LD_PRELOAD", "./own.so");
    lab.write(
        "own.c",
        r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int cuCtxSetCurrent(void *context) {
          puts("own");
          return ((int (*)(void *))dlsym(RTLD_NEXT, "cuCtxSetCurrent"))(context);
        }"#,
    );
    compile(&lab, "-shared -fPIC own.c -o own.so -ldl");
    compile(&lab, "-std=gnu11 -DLINKED program.c -o linked -Llib -lcuda -lpthread");
    assert_eq!(
        lab.call("jostle exec --sms 0..16 -- ./linked set").expect(0).stdout,
        "own\n16 16\n"
    );
}

#[test]
fn exec_becomes_the_program_and_refuses_ranges_that_the_gpu_lacks() {
    let lab = machine();
    lab.write("own.sh", "echo $$; exit 7");
    let running = lab.spawn("jostle exec --sms 0..8 -- sh own.sh");
    let pid = running.pid();
    assert_eq!(running.wait().expect(7).stdout, format!("{pid}\n"));

    for sms in ["0..7", "4..16", "0..200"] {
        let run = lab.call(&format!("jostle exec --sms {sms} -- ./program set"));
        assert_eq!(run.expect_error(1, &[sms, "each end must be one of [0, 8, 16, "]).stdout, "");
    }
    assert!(
        lab.call("jostle exec --sms 8..8 -- true").expect(2).stderr.contains("FIRST below END")
    );
    lab.call("jostle exec --sms 0..8 -- absent").expect_error(1, &["cannot start absent"]);
}

#[test]
fn green_gives_programs_and_built_in_tasks_disjoint_sms_and_records_each_programs_variables() {
    let mut lab = machine();
    let text = [
        "duration = '100ms'\nsharing = 'green'\n".into(),
        task("a", "['./program', 'set', '0']", "sms = 30\npriority = 'high'\nvictim = true"),
        task("b", "['sh', '-c', './program create 0; true']", "env = { OWN = 'x' }"),
        "[[task]]\nname = 'c'\nkind = 'spin'\ntime = '1ms'\nsms = 8".into(),
    ]
    .concat();
    let run = lab.run(&text, "");
    assert_eq!([printed(&run, 0, 0), printed(&run, 0, 1)], ["32 32\n", "92 92\n"]);
    assert_eq!(printed(&run, 1, 0), "32 32\n");
    let record = run.record();
    let [a, b, c] = [0, 1, 2].map(|task| &record.trials[0].tasks[task].facts);
    assert_eq!([a.sms, b.sms, c.sms], [32, 92, 8].map(Some));
    assert_eq!(a.sm_ids, None, "ids are not physical under MPS");
    assert!(a.mps && b.mps && c.mps && c.env.is_empty());
    assert_eq!([&a.env["JOSTLE_SMS"], &b.env["JOSTLE_SMS"]], ["0..32", "40..132"]);
    assert_eq!([&b.env["CUDA_MPS_CLIENT_PRIORITY"], &b.env["OWN"]], ["1", "x"]);
    assert!(!a.env.contains_key("CUDA_MPS_CLIENT_PRIORITY"));

    let plan = lab.call("jostle check test.toml").expect(0).stdout;
    for (name, facts) in [("a", a), ("b", b)] {
        let line = plan.lines().find_map(|line| line.strip_prefix(&format!("  {name} gets ")));
        let names = line.unwrap().split(' ').filter_map(|word| Some(word.split_once('=')?.0));
        assert_eq!(Vec::from_iter(names), Vec::from_iter(facts.env.keys()));
        assert!(!facts.env.contains_key("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"));
    }
}

#[test]
fn a_program_that_escapes_fails_and_leaves_no_trial_under_green() {
    let child_escapes =
        "env -u LD_PRELOAD ./program set 0 3>/dev/null </dev/zero & sleep 0.3; ./program set 0";
    for (argv, cause) in [
        ("['env', '-u', 'LD_PRELOAD', './program', 'set', '0']", "must pass LD_PRELOAD on"),
        (&format!("['sh', '-c', '{child_escapes}']"), "must pass LD_PRELOAD on"),
        (
            "['env', 'JOSTLE_SMS=0..64', './program', 'set', '0']",
            "ran on 64 SMs, and its partition has 32",
        ),
        ("['env', '-u', 'JOSTLE_SMS', './program', 'set', '0']", "did not have JOSTLE_SMS=0..32"),
        ("['sh', '-c', './program set; env -u JOSTLE_SMS ./program set 0']", "did not have"),
        (
            "['sh', '-c', './program set; setsid -w env -u LD_PRELOAD ./program set 0']",
            "must pass LD_PRELOAD on",
        ),
        ("['env', '-u', 'JOSTLE_REPORT', './program', 'set', '0']", "library does not see"),
    ] {
        let mut lab = machine();
        let top = "duration = '50ms'\nsweep = { sharing = ['timeslice', 'green'] }\n";
        let text = top.to_string() + &task("a", argv, "sms = 32\nstart_ahead = false");
        let run = lab.start(&text, "").wait().expect_error(1, &["`a`", "not confined", cause]);
        let trials = run.record().trials;
        assert!(trials.len() == 1 && trials[0].complete && trials[0].point == 0, "{argv}");
    }
}

#[test]
fn slow_programs_start_together_and_each_waits_for_its_trial() {
    let mut lab = machine();
    let top = "duration = '50ms'\nsweep = { sharing = ['timeslice', 'green'] }\n";
    let text = top.to_string() + &task("a", "['./program', 'set', '2500']", "sms = 32");
    let run = lab.run(&text, "");
    assert_eq!(read(&lab, "events"), "start\nstart\ninit\nend\ninit\nend\n");
    assert_eq!([printed(&run, 0, 0), printed(&run, 1, 0)], ["132 132\n", "32 32\n"]);

    for options in ["--set a.start_ahead=false", "--set a.argv=['./program','set','0']"] {
        lab.write("events", "");
        lab.run(&text, options);
        assert_eq!(read(&lab, "events"), "start\ninit\nend\n".repeat(2), "{options}");
    }
}

#[test]
fn programs_whose_copies_get_in_each_others_way_start_in_turn() {
    let mut lab = machine();
    for lock in ["--nonblock", "--exclusive"] {
        let argv = &format!("['flock', '{lock}', 'lock', './program', 'set', '2000']");
        let run = lab.run(&format!("duration = '50ms'\nrepeat = 2\n{}", task("a", argv, "")), "");
        assert!(run.record().trials.iter().filter(|trial| trial.complete).count() == 2);
        assert!(read(&lab, "events").ends_with(&"start\ninit\nend\n".repeat(2)));
    }
}

#[test]
fn a_run_that_ends_early_leaves_no_held_program_and_none_of_its_output() {
    let mut lab = machine();
    let text = format!(
        "duration = '60s'\nrepeat = 2\n{}",
        task("a", "['sh', '-c', 'setsid -w ./program set 2501; true']", "")
    );
    let running = lab.start(&text, "");
    running.await_records();
    assert_eq!(processes_with("cmdline", "set\x002501").len(), 2);
    running.signal(nix::sys::signal::Signal::SIGINT);
    let run = running.wait();
    assert_eq!(processes_with("cmdline", "set\x002501"), []);
    let mut names =
        std::fs::read_dir(run.folder.path()).unwrap().map(|own| own.unwrap().file_name());
    assert!(names.all(|name| !name.to_string_lossy().starts_with("ahead")));
}

#[test]
fn a_held_copy_that_is_killed_starts_afresh() {
    let mut lab = machine();
    let text =
        format!("duration = '1s'\nrepeat = 2\n{}", task("a", "['./program', 'set', '2502']", ""));
    let running = lab.start(&text, "");
    running.await_records();
    let is_suspended = |pid: &_| processes_with("status", "State:\tT").contains(pid);
    let held = processes_with("cmdline", "set\x002502").into_iter().find(is_suspended).unwrap();
    nix::sys::signal::kill(held, nix::sys::signal::Signal::SIGKILL).unwrap();
    running.wait().expect(0);
    assert_eq!(read(&lab, "events"), "start\nstart\ninit\nend\nstart\ninit\nend\n");
}

#[test]
fn a_green_trial_that_is_cut_short_is_not_reported_since_it_has_no_proof() {
    use nix::sys::signal::Signal::{SIGINT, SIGKILL};
    for signal in [SIGINT, SIGKILL] {
        let mut lab = machine();
        let own = task("a", "['./program', 'set', '0']", "sms = 32");
        let running = lab.start(&format!("duration = '60s'\nsharing = 'green'\n{own}"), "");
        let jobs =
            records::RunFolder::at(&lab.path("run1")).table_path::<model::rows::JobRow>(0, 0);
        crate::support::wait_for("records", || jobs.metadata().is_ok_and(|file| file.len() > 0));
        // Time for run.json to be saved.
        std::thread::sleep(std::time::Duration::from_millis(500));
        running.signal(signal);
        let run = running.wait();
        assert!(run.record().trials.is_empty() && !run.stdout.contains("32 SMs"), "{}", run.stdout);
    }
}

#[test]
fn a_program_that_is_at_work_before_the_start_is_not_called_another_tenant() {
    let mut lab = machine().env("STANDIN_FAULT", "tenant");
    let working = "[[task]]\nname = 'a'\nkind = 'command'\nprogress = '^done'
        argv = ['sh', '-c', 'exec ./program set 0 3>&1 </dev/zero']";
    for (own, is_warned) in
        [(working.into(), false), (task("a", "['./program', 'set', '0']", ""), true)]
    {
        let run = lab.run(&format!("duration = '100ms'\n{own}"), "");
        assert_eq!(run.stdout.contains("another tenant"), is_warned, "{}", run.stdout);
    }
}
