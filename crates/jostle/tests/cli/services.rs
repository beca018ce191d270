//! The kind `http`, against servers that the tests start on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use model::Nanos;
use model::rows::{JobRow, failure};
use settings::Node;
use workloads::{Files, TaskGroup, TaskSpec, TrialInputs};

use crate::no_gpu;
use crate::support::{Ended, Lab, examples, wait_for};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
const SECRET: &str = "hunter2-swordfish";
/// No server listens, or waits for a request, for longer. So a test waits for its lab first.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Log {
    connections: usize,
    /// The head and body of each.
    requests: Vec<(String, Vec<u8>)>,
    has_stopped_listening: bool,
}

/// A request that a server has read.
struct Exchange<'a> {
    /// Counts the server's requests from 0.
    number: usize,
    stream: &'a TcpStream,
    log: &'a Mutex<Log>,
}

impl Exchange<'_> {
    fn send(&mut self, text: &str) {
        // A client that has given up may be gone.
        let _ = self.stream.write_all(text.as_bytes());
    }

    fn hang_up(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }

    fn await_requests(&self, count: usize) {
        wait_for("requests", || self.log.lock().unwrap().requests.len() >= count);
    }
}

struct Server {
    url: String,
    log: Arc<Mutex<Log>>,
}

impl Server {
    fn start(answer: impl Fn(&mut Exchange) + Send + Sync + 'static) -> Self {
        Self::closing_idle_after(PATIENCE, answer)
    }

    fn closing_idle_after(
        idle: Duration,
        answer: impl Fn(&mut Exchange) + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/job", listener.local_addr().unwrap());
        let (server, answer) = (Self { url, log: Arc::default() }, Arc::new(answer));
        let (log, began) = (server.log.clone(), Instant::now());
        spawn(move || {
            while !log.lock().unwrap().has_stopped_listening && began.elapsed() < PATIENCE {
                let Ok((stream, _)) = listener.accept() else {
                    sleep(Duration::from_millis(1));
                    continue;
                };
                log.lock().unwrap().connections += 1;
                stream.set_read_timeout(Some(idle)).unwrap();
                let (log, answer) = (log.clone(), answer.clone());
                spawn(move || serve(&stream, &log, &*answer));
            }
        });
        server
    }

    fn task(&self, keys: &str) -> String {
        task(&self.url, keys)
    }

    fn run(&self, lab: &mut Lab, keys: &str) -> Vec<JobRow> {
        jobs(&lab.run(&self.task(keys), ""))
    }

    fn requests(&self) -> Vec<(String, Vec<u8>)> {
        self.log.lock().unwrap().requests.clone()
    }

    fn connections(&self) -> usize {
        self.log.lock().unwrap().connections
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.log.lock().unwrap().has_stopped_listening = true;
    }
}

/// Answers requests until the connection ends or has been idle too long.
fn serve(stream: &TcpStream, log: &Mutex<Log>, answer: &dyn Fn(&mut Exchange)) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            reader.read_line(&mut head).ok().filter(|&length| length > 0)?;
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        let mut locked = log.lock().unwrap();
        let number = locked.requests.len();
        locked.requests.push((head, body));
        drop(locked);
        answer(&mut Exchange { number, stream, log });
    }
}

fn task(url: &str, keys: &str) -> String {
    format!("[[task]]\nname = 'r'\nkind = 'http'\nurl = '{url}'\n{keys}")
}

/// The first task's rows, in job order.
fn jobs(run: &Ended) -> Vec<JobRow> {
    let mut jobs = run.rows::<JobRow>(0, 0);
    jobs.sort_by_key(|job| job.job);
    jobs
}

#[track_caller]
fn failures(jobs: &[JobRow]) -> Vec<Option<u32>> {
    assert!(jobs.iter().all(|job| job.finished), "{jobs:?}");
    jobs.iter().map(|job| job.failure).collect()
}

/// A task that is set up in this process, and has not connected.
fn set_up(url: &str, keys: &str) -> TaskGroup {
    let table = Node::parse(&format!("kind = 'http'\nurl = '{url}'\n{keys}")).unwrap();
    let (mut keys, mut files) = (table.keys("task").unwrap(), Files::new(".".into()));
    let spec = TaskSpec::read(&mut keys, "r", "0".parse().unwrap(), &mut files, &[]).unwrap();
    let mut group = TaskGroup::default();
    group.add(&spec, &TrialInputs::standalone(None), None).unwrap();
    group
}

#[test]
fn scheduled_requests_do_not_wait_for_replies_and_need_no_gpu() {
    let mut lab = no_gpu();
    for wait in ["spin", "block"] {
        let server = Server::start(|exchange| {
            exchange.await_requests(100);
            exchange.send(OK);
        });
        let jobs = server.run(&mut lab, &format!("period = '2ms'\njobs = 100\nwait = '{wait}'"));
        assert_eq!(failures(&jobs), [None; 100]);
        assert!(jobs.windows(2).all(|pair| pair[1].release - pair[0].release == Nanos::millis(2)));
        assert!(jobs.iter().all(|job| !job.held_up && job.done > jobs[99].release));
        assert_eq!(server.requests().len(), 100);
    }
}

#[test]
fn a_request_that_finds_no_slot_is_still_timed_from_its_release() {
    let mut lab = no_gpu();
    let server = Server::start(|exchange| {
        sleep(Duration::from_millis(50));
        exchange.send(OK);
    });
    let jobs = server.run(&mut lab, "period = '1ms'\njobs = 4\nin_flight = 1");
    assert!(jobs[3].held_up && jobs[3].done - jobs[3].release >= Nanos::millis(197));
}

#[test]
fn a_slow_reply_is_overtaken_and_connections_are_kept() {
    let mut lab = no_gpu();
    let server = Server::start(|exchange| {
        exchange.await_requests(if exchange.number == 0 { 20 } else { 0 });
        exchange.send(OK);
    });
    let run = lab.run(&server.task("jobs = 20\nin_flight = 2"), "");
    let rows = run.rows::<JobRow>(0, 0);
    assert_eq!(failures(&rows), [None; 20]);
    assert!(rows[18..].iter().any(|row| row.job < 2), "{rows:?}");
    assert_eq!(server.connections(), 2);
}

#[test]
fn the_first_byte_is_the_bodys_or_else_the_end_of_the_reply() {
    let mut lab = no_gpu();
    let server = Server::start(|exchange| {
        let (head, first, rest) = match exchange.number {
            0 => (CHUNKED, "1\r\na\r\n", "1\r\nb\r\n0\r\n\r\n"),
            1 => (CHUNKED, "", "0\r\n\r\n"),
            _ => ("HTTP/1.0 200 OK\r\n\r\n", "a", "b"),
        };
        for (text, pause) in [(head, 100), (first, 500), (rest, 0)] {
            exchange.send(text);
            sleep(Duration::from_millis(pause));
        }
        if exchange.number == 2 {
            exchange.hang_up();
        }
    });
    let jobs = server.run(&mut lab, "jobs = 3\nwait = 'block'");
    assert_eq!(failures(&jobs), [None; 3]);
    for job in [jobs[0], jobs[2]] {
        assert!(job.first_byte.unwrap() - job.release >= Nanos::millis(100));
        assert!(job.done - job.first_byte.unwrap() >= Nanos::millis(100));
    }
    assert_eq!(jobs[1].first_byte, Some(jobs[1].done));
}

#[test]
fn each_way_of_failing_is_told_apart_and_the_task_goes_on() {
    let mut lab = no_gpu();
    let elsewhere = Server::start(|exchange| exchange.send(OK));
    let moved =
        format!("HTTP/1.1 302 Found\r\nLocation: {}\r\nContent-Length: 0\r\n\r\n", elsewhere.url);
    let server = Server::start(move |exchange| match exchange.number {
        0 => exchange.send(&OK.replace("200 OK", "500 Oops")),
        1 => exchange.send(&moved),
        2 => exchange.hang_up(),
        3 => exchange.send("SSH-2.0\r\n"),
        4 => {
            exchange.send(&OK[..OK.len() - 1]);
            exchange.hang_up();
        }
        5 => exchange.send(CHUNKED),
        _ => exchange.send(OK),
    });
    lab = lab.env("http_proxy", &elsewhere.url).env("ALL_PROXY", &elsewhere.url);
    let jobs = server.run(&mut lab, "jobs = 7\ntimeout = '2s'\nwait = 'block'");
    let (broken, timed_out) = (failure::BROKEN, failure::TIMED_OUT);
    assert_eq!(failures(&jobs)[..6], [500, 302, broken, broken, broken, timed_out].map(Some));
    assert_eq!(jobs[6].failure, None);
    assert!(jobs[5].done - jobs[5].release >= Nanos::secs(2));
    assert!(jobs[..6].iter().all(|job| job.first_byte.is_none()));
    assert_eq!((server.requests().len(), elsewhere.connections()), (7, 0));
}

#[test]
fn requests_to_a_server_that_has_died_are_refused_at_a_bounded_rate() {
    let mut lab = no_gpu();
    let server = Server::start(|exchange| {
        exchange.log.lock().unwrap().has_stopped_listening = true;
        sleep(Duration::from_millis(200));
        exchange.send(OK);
        exchange.hang_up();
    });
    let jobs = server.run(&mut lab, "jobs = 60");
    let failures = failures(&jobs);
    assert!(failures[0].is_none() && failures[1..].iter().all(Option::is_some));
    assert_eq!(failures[59], Some(failure::REFUSED));
    assert!(jobs[59].done - jobs[1].release >= Nanos::millis(590));
}

#[test]
fn requests_in_flight_at_the_end_are_unfinished() {
    let mut lab = no_gpu();
    let server = Server::start(|_| {});
    let text = format!("duration = '300ms'\n{}", server.task("period = '100ms'\nwait = 'block'"));
    let jobs = jobs(&lab.run(&text, ""));
    assert_eq!(
        Vec::from_iter(jobs.iter().map(|job| (job.finished, job.failure))),
        [(false, None); 3]
    );
}

#[test]
fn a_server_that_closes_idle_connections_fails_no_job() {
    let mut lab = no_gpu();
    let server =
        Server::closing_idle_after(Duration::from_millis(150), |exchange| exchange.send(OK));
    let jobs = server.run(&mut lab, "period = '400ms'\njobs = 3\nin_flight = 1");
    assert_eq!(failures(&jobs), [None; 3]);
    assert!(server.connections() > 1);
}

#[test]
fn a_request_that_crosses_the_closing_of_its_connection_is_sent_again() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let server = spawn(move || {
        for (mut stream, last) in listener.incoming().map(Result::unwrap).zip([false, true]) {
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            assert!(stream.read(&mut [0; 1024]).unwrap() > 0);
            stream.write_all(OK.as_bytes()).unwrap();
            if last {
                return;
            }
            assert!(stream.peek(&mut [0]).unwrap() > 0);
        }
    });
    assert_eq!(failures(&jobs(&no_gpu().run(&task(&url, "jobs = 2"), ""))), [None; 2]);
    server.join().unwrap();
}

#[test]
fn bodies_of_any_size_are_sent_whole_and_replies_of_any_size_are_read() {
    let large = "0123456789".repeat(800_000);
    let reply = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{large}", large.len());
    let mut lab = no_gpu();
    lab.write("large.txt", &large);
    for (keys, verb, body) in [
        ("body = '{\"é\": 1}'", "POST", "{\"é\": 1}"),
        ("body_file = 'large.txt'\nmethod = 'PUT'", "PUT", &large),
        ("method = 'post'", "POST", ""),
    ] {
        let reply = reply.clone();
        let server = Server::start(move |exchange| exchange.send(&reply));
        assert_eq!(failures(&server.run(&mut lab, &format!("jobs = 2\n{keys}"))), [None; 2]);
        assert_eq!(server.requests().len(), 2);
        for (head, sent) in server.requests() {
            assert!(head.starts_with(&format!("{verb} /job HTTP/1.1\r\n")), "{head}");
            assert!(head.contains("host: 127.0.0.1:") && sent == body.as_bytes(), "{head}");
        }
    }
}

#[test]
fn connections_are_opened_before_the_start_and_no_request_is_sent() {
    let server = Server::start(|exchange| exchange.send(OK));
    let mut group = set_up(&server.url.replace("127.0.0.1", "localhost"), "in_flight = 5");
    assert_eq!(server.connections(), 0);
    group.before_start().unwrap();
    wait_for("connections", || server.connections() >= 5);
    assert!(server.requests().is_empty());
}

#[test]
fn a_server_that_refuses_before_the_start_is_an_error() {
    // The near end of a connection holds a port on which nothing can listen.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let held = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let url = format!("http://{}/job", held.local_addr().unwrap());
    let error = format!("{:#}", set_up(&url, "").before_start().unwrap_err());
    assert!(["task `r`", &url, "refused"].iter().all(|part| error.contains(part)), "{error}");
}

/// How many files it searched.
fn assert_no_secret_in(folder: &Path) -> usize {
    let search = |path: &Path| {
        let bytes = std::fs::read(path).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(SECRET), "{}", path.display());
        1
    };
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { assert_no_secret_in(&path) } else { search(&path) }).sum()
}

#[test]
fn a_secret_reaches_the_server_and_nothing_else() {
    let mut lab = no_gpu();
    let server = Server::start(|exchange| exchange.send(OK));
    lab = lab.env("TOKEN", SECRET).env("LINES", &format!("{SECRET}\r\nA: b"));
    let with =
        |name| server.task(&format!("jobs = 1\nheaders.Authorization = 'Bearer ${{{name}}}'"));
    let run = lab.run(&with("TOKEN"), "");
    assert!(assert_no_secret_in(run.folder.path()) >= 3);
    let check = lab.call("jostle check test.toml").expect(0);
    let mut refused = |name, cause| {
        let ended = lab.start(&with(name), "").wait();
        let parts = ["`r`", "Authorization", name, cause];
        assert!(parts.iter().all(|part| ended.stderr.contains(part)), "{}", ended.stderr);
        ended.expect(1)
    };
    for ended in [run, check, refused("NO_SUCH_TOKEN", "not set"), refused("LINES", "line break")] {
        assert!(!ended.stdout.contains(SECRET) && !ended.stderr.contains(SECRET));
    }
    let [(head, _)] = &server.requests()[..] else { panic!("not one request") };
    assert!(head.contains(&format!("authorization: Bearer {SECRET}\r\n")));
}

#[test]
fn check_refuses_bad_requests_without_quoting_a_secret() {
    let (lab, url) = (no_gpu(), "http://127.0.0.1:1/");
    for (url, keys, cause) in [
        ("https://127.0.0.1/", "", "https is not supported"),
        ("127.0.0.1:80", "", "expected a URL"),
        ("http://127.0.0.1:99999/", "", "port"),
        ("http://me:SECRET@127.0.0.1/", "", "Basic ${CREDENTIALS}"),
        (url, "headers = { authorization = 'Bearer SECRET' }", "Bearer ${TOKEN}"),
        (url, "headers = { X-Api-Key = 'SECRET' }", "X-Api-Key = \"${TOKEN}\""),
        (url, "headers = { Cookie = 'a=SECRET' }", "stored in run.json"),
        (url, "headers = { Cookie = ['SECRET'] }", "must be text"),
        (url, "headers = 'Cookie: SECRET'", "expected a table"),
        (url, "headers = { A = \"SECRET\\r\\nB: c\" }", "line break"),
        (url, "headers = { \"A\\nB\" = 'c' }", "a header's name"),
        (url, "headers = { A = '${SECRET' }", "${NAME}"),
        (url, "headers = { Content-Length = '3' }", "cannot be set"),
        (url, "body = 'a'\nbody_file = 'test.toml'", "not both"),
        (url, "body_file = 'missing.json'", "no regular file"),
        (url, "body = 'a'\nmethod = 'HEAD'", "cannot have a body"),
        (url, "in_flight = 0", "in_flight"),
        (url, "device = 0", "sent from the CPU"),
    ] {
        lab.write("test.toml", &task(url, &format!("jobs = 1\n{keys}")).replace("SECRET", SECRET));
        let ended = lab.call("jostle check test.toml").expect_error(2, &[cause]);
        assert!(!ended.stderr.contains(SECRET), "{}", ended.stderr);
    }
}

#[test]
fn the_manuals_example_runs() {
    let lab = no_gpu();
    let server = Server::start(|exchange| exchange.send(OK));
    let example = examples(include_str!("../../../../docs/services.md"), "toml").next().unwrap();
    let text = example.replace("http://127.0.0.1:8000/generate", &server.url);
    let run = lab.env("TOKEN", SECRET).run(&text, "--set duration=1s");
    assert!(jobs(&run).iter().any(|job| job.first_byte.is_some()));
}

/// A `command` that stands for the test's own server, and notes each time that it is started.
fn server_task(keys: &str) -> String {
    format!(
        "[[task]]\nname = 'server'\nkind = 'command'\ndevice = 'cpu'\nready = {{ output = '^up' }}
        argv = ['sh', '-c', 'echo >>starts; while sleep 0.02; do echo up; done']\n{keys}\n"
    )
}

#[test]
fn a_victims_server_stays_up_in_its_solo_trial_and_is_no_victim_there() {
    let (mut lab, server) = (no_gpu(), Server::start(|exchange| exchange.send(OK)));
    let requests = server.task("server = 'server'\nvictim = true\nperiod = '10ms'");
    let other =
        "[[task]]\nname = 'other'\nkind = 'spin'\ndevice = 'cpu'\ntime = '1ms'\nperiod = '20ms'";
    let own = server_task("progress = '^up'\nvictim = true");
    let text = format!("duration = '300ms'\n{requests}\n{own}{other}");
    let record = lab.run(&text, "").record();
    let solos = record.trials.iter().filter(|trial| trial.solo);
    let tasks = |trial: &model::run::Trial| {
        Vec::from_iter(trial.tasks.iter().map(|task| (task.kind.clone(), task.victim)))
    };
    assert_eq!(
        Vec::from_iter(solos.map(tasks)),
        [vec![("http".into(), true), ("command".into(), false)], vec![("command".into(), true)]]
    );

    for (option, cause) in [
        ("server.count=0", "`server`, is not a task here"),
        ("r.server=sever", "the nearest is `server`"),
        ("r.server=other", "must be a `command` with `ready`"),
    ] {
        lab.call(&format!("jostle check test.toml --set {option}")).expect_error(2, &[cause]);
    }
}

#[test]
fn a_server_that_cannot_be_reached_fails_before_the_trial() {
    let (mut lab, port) =
        (no_gpu(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let run = lab.start(&task(&format!("http://{port}/"), "jobs = 1"), "").wait();
    assert!(run.expect_error(1, &["task `r`", &port.to_string()]).record().trials.is_empty());
}

#[test]
fn worst_keeps_a_services_server_and_puts_contenders_where_that_runs() {
    let (lab, server) = (no_gpu(), Server::start(|exchange| exchange.send(OK)));
    let requests = server.task("server = 'server'\nvictim = true\nperiod = '5ms'\nwait = 'block'");
    lab.write("a.toml", &format!("{requests}\n{}", server_task("cpu = 0")));
    lab.call("jostle worst a.toml --budget 8s --out found").expect(0);
    let plan = lab.call("jostle check found/worst.toml").expect(0).stdout;
    assert!(plan.contains("run sh -c") && plan.contains("contender 1"), "{plan}");
    let search = std::fs::read_to_string(lab.path("found/worst.json")).unwrap();
    assert!(search.contains("CPU time"), "{search}");

    lab.write("b.toml", &server.task("victim = true\nperiod = '5ms'"));
    lab.call("jostle worst b.toml").expect_error(2, &["give it a `server`"]);
}
