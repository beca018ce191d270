//! How exactly requests reach a server on their schedule, from Jostle and from `oha`.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::percentile;
use crate::support::Lab;

const SECONDS: u32 = 5;
/// Each client may have this many requests in flight.
const CONNECTIONS: usize = 512;
/// No client runs, and no server waits, for longer.
const LONGEST: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
struct Load {
    per_second: u32,
    /// The server holds each reply for as long as keeps this many requests in flight.
    held: u32,
}

impl Load {
    fn requests(self) -> u32 {
        self.per_second * SECONDS
    }

    fn period(self) -> Duration {
        Duration::from_secs(1) / self.per_second
    }
}

pub(crate) fn arrival_error(lab: &mut Lab) {
    make_room_for_sockets();
    let has_oha = Command::new("oha").arg("--version").output().is_ok();
    for (per_second, held) in [(1000, 0), (1000, 256), (20_000, 0)] {
        let load = Load { per_second, held };
        measure("jostle", load, |url| {
            let (jobs, limit) = (load.requests(), LONGEST.as_secs());
            let experiment = format!(
                "timeout = '{limit}s'\n[[task]]\nname = 'r'\nkind = 'http'\nurl = '{url}'
                period = '{per_second}Hz'\njobs = {jobs}\nin_flight = {CONNECTIONS}"
            );
            lab.run(&experiment, "");
        });
        if has_oha {
            measure("oha", load, |url| {
                let requests = load.requests();
                let options =
                    format!("--no-tui -t 5s -n {requests} -q {per_second} -c {CONNECTIONS}");
                let mut oha = Command::new("oha");
                oha.args(options.split(' ')).arg(url).stdout(Stdio::null());
                assert!(oha.status().unwrap().success(), "oha failed");
            });
        }
    }
    if !has_oha {
        println!("oha is not on the PATH");
    }
}

/// Growing the table of descriptors would stall the server, so that is done first.
fn make_room_for_sockets() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
    drop(Vec::from_iter((0..2 * CONNECTIONS).map(|_| std::fs::File::open("/dev/null"))));
}

fn measure(name: &str, load: Load, client: impl FnOnce(&str)) {
    let listener = TcpListener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (url, over) =
        (format!("http://{}/", listener.local_addr().unwrap()), AtomicBool::new(false));
    let (arrivals, most_in_flight) = std::thread::scope(|scope| {
        let server = scope.spawn(|| stamp_arrivals(listener, load, &over));
        client(&url);
        over.store(true, Relaxed);
        server.join().unwrap()
    });
    assert_eq!(arrivals.len(), load.requests() as usize, "requests from {name}");

    let late = |(&arrival, index): (&Instant, u32)| {
        ((arrival - arrivals[0]).as_secs_f64() - (load.period() * index).as_secs_f64()) * 1e6
    };
    let lateness = Vec::from_iter(arrivals.iter().zip(0..).map(late));
    // The schedule's phase is unknown to the server, so errors count from the earliest 1%.
    let origin = percentile(lateness.clone(), 0.01);
    let [p50, p99] = [0.5, 0.99].map(|share| percentile(lateness.clone(), share) - origin);
    // A client that cannot keep up is ever later, so the end of its run shows it.
    let last_tenth = lateness[lateness.len() * 9 / 10..].to_vec();
    let behind = percentile(last_tenth, 0.5) - origin;
    let verdict = if behind < 1000.0 { "on schedule" } else { "BEHIND schedule" };
    println!(
        "{name}, {} a second, up to {most_in_flight} in flight: arrival error p50 {p50:.0} us, p99 {p99:.0} us; {verdict}, {behind:.0} us late at the end",
        load.per_second
    );
}

/// Serves until `over`, and returns when each request arrived and the most that were in flight.
/// It spins, so that its own waking up is not counted.
fn stamp_arrivals(
    mut listener: TcpListener,
    load: Load,
    over: &AtomicBool,
) -> (Vec<Instant>, usize) {
    const LISTENER: Token = Token(usize::MAX);
    const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
    let (mut poll, mut events) = (Poll::new().unwrap(), Events::with_capacity(64));
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE).unwrap();
    let mut arrivals = Vec::with_capacity(load.requests() as usize);
    let (mut streams, mut owed, mut most_in_flight) = (Vec::new(), VecDeque::new(), 0);
    let (began, mut request) = (Instant::now(), [0; 4096]);
    while !over.load(Relaxed) && began.elapsed() < LONGEST {
        match poll.poll(&mut events, Some(Duration::ZERO)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => result.unwrap(),
        }
        for token in events.iter().map(|event| event.token()) {
            if token == LISTENER {
                while let Ok((mut stream, _)) = listener.accept() {
                    stream.set_nodelay(true).unwrap();
                    let token = Token(streams.len());
                    poll.registry().register(&mut stream, token, Interest::READABLE).unwrap();
                    streams.push(stream);
                }
                continue;
            }
            let (Token(index), arrival) = (token, Instant::now());
            let length = streams[index].read(&mut request).unwrap_or(0);
            if request[..length].ends_with(b"\r\n\r\n") {
                arrivals.push(arrival);
                owed.push_back((index, arrival + load.period() * load.held));
                most_in_flight = most_in_flight.max(owed.len());
            }
        }
        if let Some((index, _)) = owed.pop_front_if(|(_, due)| *due <= Instant::now()) {
            streams[index].write_all(REPLY).unwrap();
        }
    }
    (arrivals, most_in_flight)
}
