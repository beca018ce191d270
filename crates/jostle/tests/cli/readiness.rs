//! `ready` and `progress` on a `command`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use model::rows::JobRow;
use model::run::Recording;
use nix::unistd::Pid;

use crate::support::{Ended, Lab, is_alive, wait_for};
use crate::{CUDA, standin};

/// A task that runs a shell script, with these further keys. The script notes its id in `pid`.
fn script(text: &str, keys: &str) -> String {
    format!(
        "device = 'cpu'\nduration = '1s'\n[[task]]\nname = 'p'\nkind = 'command'\nargv = ['sh', '-c', '''echo $$ > pid; {text} ''']\n{keys}"
    )
}

/// A second task, which creates the file `go` a while into the trial.
const GO: &str =
    "[[task]]\nname = 'go'\nkind = 'command'\nargv = ['touch', 'go']\njobs = 1\nrelease = '300ms'";
const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.01; done";

fn output(run: &Ended, ending: &str) -> String {
    std::fs::read_to_string(run.folder.path().join("records/0/0").with_extension(ending)).unwrap()
}

/// The `work` of each line of progress in the first trial.
fn work(run: &Ended) -> Vec<Option<u64>> {
    run.rows::<JobRow>(0, 0).iter().filter(|job| job.finished).map(|job| job.work).collect()
}

/// The run fails with an error that names the task and holds `parts`, and the script is gone.
#[track_caller]
fn fails(lab: &mut Lab, experiment: &str, options: &str, parts: &[&str]) {
    lab.start(experiment, options).wait().expect_error(1, &[&["task `p`"], parts].concat());
    let pid = std::fs::read_to_string(lab.path("pid")).unwrap();
    assert!(!is_alive(Pid::from_raw(pid.trim().parse().unwrap())));
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Listens for the script once that has started, and gives each of `replies` in turn. The thread
/// returns the first line of each request.
fn serve(lab: &Lab, replies: Vec<String>) -> (String, JoinHandle<Vec<String>>) {
    let ((_, address), started) = (listen(), lab.path("pid"));
    let keys = format!("ready = {{ url = 'http://{address}/health' }}");
    let server = thread::spawn(move || {
        wait_for("the script", || started.exists());
        let listener = TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let answer = |reply: &String| {
            let mut accepted = None;
            wait_for("a request", || {
                accepted = listener.accept().ok();
                accepted.is_some()
            });
            let (mut stream, _) = accepted.unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let mut head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            write!(stream, "HTTP/1.1 {reply}\r\nContent-Length: 0\r\n\r\n").unwrap();
            head.remove(0)
        };
        replies.iter().map(answer).collect()
    });
    (keys, server)
}

#[test]
fn the_trial_starts_once_a_line_matches_and_all_output_is_kept() {
    let text = format!(
        "trap 'seq 100000; exit' TERM; seq 100000; sleep 0.6; [ -e go ] && exit; echo up >&2; {AWAIT_GO}; sleep 60 & wait"
    );
    let run = Lab::new().run(&script(&text, &format!("ready = {{ output = '^up$' }}\n{GO}")), "");
    let numbers = String::from_iter((1..=100_000).map(|number| format!("{number}\n")));
    assert!(output(&run, "stdout") == numbers.repeat(2));
    assert_eq!(output(&run, "stderr"), "up\n");
    assert!(run.record().trials[0].tasks[0].endless);
    assert!(run.summary()["points"][0]["tasks"]["p"].get("jobs").is_none());
}

#[test]
fn a_url_is_asked_until_it_answers_2xx_with_no_redirect_or_proxy() {
    let (elsewhere, address) = listen();
    let proxy = format!("http://{address}");
    let mut lab = Lab::new().env("http_proxy", &proxy).env("ALL_PROXY", &proxy);
    lab = lab.env("no_proxy", "").env("NO_PROXY", "");
    let replies = ["503 Loading", &format!("302 Found\r\nLocation: {proxy}/"), "200 OK"];
    let (keys, server) = serve(&lab, replies.map(String::from).into());
    lab.run(&script("sleep 60", &keys), "");
    assert_eq!(server.join().unwrap(), ["GET /health HTTP/1.1"; 3]);
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
}

#[test]
fn each_line_of_progress_in_the_trial_is_a_row_with_the_jobs_that_it_stands_for() {
    let lines = r"step 10\nloss\n\033[32mstep 15\033[0m\n\rstep 17\rstep 17\rstep 1,017\nstep 3\n";
    let text = format!("echo step 5; {AWAIT_GO}; printf '{lines}'; sleep 60");
    let keys = format!("progress = '^step ([\\d,]+)$'\n{GO}");
    let run = Lab::new().run(&script(&text, &keys), "--set duration=2s");
    assert_eq!(work(&run), [None, Some(5), Some(2), Some(1000), Some(3)]);
    assert_eq!(run.record().trials[0].tasks[0].records, Recording::Progress);
    let jobs = run.rows::<JobRow>(0, 0);
    assert!(jobs.windows(2).all(|pair| pair[1].release == pair[0].done));
}

#[test]
fn a_victim_that_never_flushes_is_followed_line_by_line() {
    // To a pipe or a file, `tr` would write nothing until it had thousands of these lines.
    let text = "while sleep 0.02; do echo tick; done | tr i o";
    let run = Lab::new().run(&script(text, "progress = 'tock'\nvictim = true"), "");
    let work = work(&run);
    assert!(work.len() > 1 && work[1..].iter().all(|&jobs| jobs == Some(1)), "{work:?}");
    assert_eq!(run.record().trials.len(), 2);
}

#[test]
fn a_flood_of_progress_after_a_huge_line_is_counted_in_full() {
    let text = format!(
        "head -c 5000000 /dev/zero; echo; echo 0; {AWAIT_GO}; seq 30000; sleep 1; echo 30001; sleep 60"
    );
    let keys = format!("progress = '^(\\d+)$'\n{GO}");
    let run = Lab::new().run(&script(&text, &keys), "--set duration=5s");
    assert_eq!(work(&run).into_iter().flatten().sum::<u64>(), 30_000);
    assert!(output(&run, "stdout").len() > 5_000_000);
}

#[test]
fn a_program_that_stalls_after_a_match_is_a_result_and_one_that_never_matches_is_an_error() {
    let (mut lab, keys) = (Lab::new(), "ready = { output = 'up' }\nprogress = '^step'");
    assert_eq!(work(&lab.run(&script("echo step; echo up; sleep 60", keys), "")), []);
    let unmatched = script("echo up; echo Step 1; sleep 60", keys);
    fails(&mut lab, &unmatched, "", &["matched `progress` `^step`", "\"Step 1\""]);
    let cut = script("echo step 1,000; sleep 60", r"progress = 'step (\d+)'");
    fails(&mut lab, &cut, "", &["\"step 1,000\"", "thousands separators"]);
}

#[test]
fn a_program_that_is_never_ready_is_told_apart_by_what_was_awaited() {
    let (mut lab, (_, address)) = (Lab::new(), listen());
    let url = format!("http://{address}/");
    for (keys, cause) in [
        ("ready = { output = '^up' }".into(), "no line matched `^up`".into()),
        ("progress = '^step'".into(), "no line matched `^step`".into()),
        (format!("ready = {{ url = '{url}' }}"), format!("{url} never answered 2xx")),
    ] {
        let text = script("trap '' TERM; echo loading; sleep 60", &keys);
        fails(&mut lab, &text, "--set setup_timeout=4s", &[&cause, "setup_timeout", "\"loading\""]);
    }
}

#[test]
fn a_port_in_use_is_refused_before_the_program_starts() {
    let (mut lab, (_taken, address)) = (Lab::new(), listen());
    lab.start(&script("sleep 60", &format!("ready = {{ url = 'http://{address}' }}")), "")
        .wait()
        .expect_error(1, &["task `p`", &format!("{address} is already in use")]);
    assert!(!lab.path("pid").exists());
}

#[test]
fn a_program_that_exits_fails_the_run_whatever_its_status() {
    let (mut lab, keys) = (Lab::new(), format!("ready = {{ output = 'up' }}\n{GO}"));
    let early = script("echo no weights >&2; exit 3", &keys);
    fails(&mut lab, &early, "", &["(exit status: 3) before it was ready: no weights"]);
    let late = script(&format!("echo up; {AWAIT_GO}; sleep 60 & exit 0"), &keys);
    fails(&mut lab, &late, "--set duration=20s", &["(exit status: 0) during the trial"]);
}

#[test]
fn a_program_on_a_gpu_must_load_the_driver_by_the_end_of_the_trial() {
    let (mut lab, keys) = (standin(""), format!("device = 0\nready = {{ output = 'up' }}\n{GO}"));
    // A copy, since a memory map shows the target of a link.
    std::fs::copy(lab.path("lib").join(CUDA), lab.path(CUDA)).unwrap();
    let late = format!("echo up; {AWAIT_GO}; LD_PRELOAD=./{CUDA} sleep 60");
    lab.run(&script(&late, &keys), "--set duration=2s");
    fails(&mut lab, &script("echo up; sleep 60", &keys), "", &["uses no GPU", "device = \"cpu\""]);
}

#[test]
fn check_refuses_bad_keys_with_the_cause() {
    let lab = Lab::new();
    for (keys, cause) in [
        ("progress = 'step ('", "`step (` is not a valid regex: found open group"),
        ("progress = '(a)(b)'", "one capture group"),
        ("ready = { output = '[' }", "not a valid regex"),
        ("ready = 'up'", "either { output"),
        ("ready = { output = 'up', url = 'http://127.0.0.1' }", "either { output"),
        ("ready = { url = 'https://127.0.0.1' }", "only plain HTTP"),
        ("ready = { url = 'http://127.0.0.1:99999' }", "port"),
        ("ready = { url = 'http://a b' }", "not a valid URL"),
        ("ready = { url = 'http://me:word@127.0.0.1' }", "user or password"),
        ("ready = { output = 'up' }\nprotocol = true", "does not go with `protocol`"),
        ("ready = { output = 'up' }\nrelease = '1ms'", "cannot have `release`"),
        ("ready = { output = 'up' }\nperiod = '1ms'", "`period` has no effect"),
        ("progress = 'step'\nperiod = '1ms'", "cannot have `period`"),
    ] {
        lab.write("bad.toml", &script("true", keys));
        let ended = lab.call("jostle check bad.toml");
        assert!(ended.code != Some(0) && ended.stderr.contains(cause), "{keys}: {}", ended.stderr);
    }
}
