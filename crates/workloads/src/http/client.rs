//! Sending jobs as requests over a pool of connections, and seeing each one end.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsFd;

use anyhow::{Context, Result, bail};
use mio::{Events, Poll, Token};
use model::rows::failure;
use model::{GpuTime, HostTime, Nanos};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use testbench::StopFlag;
use testbench::time::now;

use super::connection::{Connection, Ending, Shared};
use super::request::Request;
use super::url::Url;
use crate::workload::{Capacity, Completion, JobId, JobOutcome, Workload};

/// How many sockets are served between two looks at the clock.
const EVENTS_AT_ONCE: usize = 4;
/// The longest sleep, after which the stop flag is looked at.
const NAP: Nanos = Nanos::millis(10);

pub(crate) struct Limits {
    pub(crate) in_flight: usize,
    /// How many connections to open before the start.
    pub(crate) opened_ahead: usize,
    /// The time from a job's submission to its failing for want of a whole reply.
    pub(crate) timeout: Nanos,
    /// A job that fails keeps its slot until this long after its submission.
    pub(crate) shortest_failure: Nanos,
    /// Whether to spin for replies, rather than sleep.
    pub(crate) spins: bool,
}

#[derive(Clone, Copy)]
struct Job {
    id: JobId,
    submitted: HostTime,
    /// Why it failed, if it has and is still keeping its slot.
    failure: Option<u32>,
}

/// A place in the pool, whose index is its socket's token.
#[derive(Default)]
struct Place {
    connection: Option<Connection>,
    job: Option<Job>,
}

pub(crate) struct Client {
    url: Url,
    /// The first is the one in use.
    addresses: Vec<SocketAddr>,
    limits: Limits,
    stop: StopFlag,
    poll: Poll,
    /// Taken while its events are served.
    events: Option<Events>,
    shared: Shared,
    places: Vec<Place>,
    /// The places with a connection and no job. The one that was used last is used next.
    idle: Vec<usize>,
    /// The places with neither.
    empty: Vec<usize>,
    /// When each place's job is to be ended. These are apart from the places, to be quick to search.
    expiries: Vec<HostTime>,
    /// No expiry is before this.
    next_expiry: HostTime,
    completions: VecDeque<Completion>,
}

impl Client {
    pub(crate) fn new(request: Request, limits: Limits, stop: StopFlag) -> Result<Self> {
        let (poll, count) = (Poll::new()?, limits.in_flight);
        Ok(Self {
            url: request.url.clone(),
            addresses: request.url.resolve()?,
            limits,
            stop,
            shared: Shared::new(request, poll.registry().try_clone()?),
            poll,
            events: Some(Events::with_capacity(EVENTS_AT_ONCE)),
            places: (0..count).map(|_| Place::default()).collect(),
            idle: Vec::with_capacity(count),
            empty: (0..count).rev().collect(),
            expiries: vec![HostTime::NEVER; count],
            next_expiry: HostTime::NEVER,
            completions: VecDeque::with_capacity(count),
        })
    }

    /// Connects to the first of the host's addresses that answers, and settles on that one.
    fn reach_server(&mut self) -> Result<TcpStream> {
        const LONGEST_WAIT: Nanos = Nanos::secs(10);
        loop {
            match TcpStream::connect_timeout(&self.addresses[0], LONGEST_WAIT.to_duration()) {
                Ok(stream) => return Ok(stream),
                Err(_) if self.addresses.len() > 1 => drop(self.addresses.remove(0)),
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => bail!(
                    "cannot connect to {}: {error}. If its server is a task, give that task `ready`",
                    self.url
                ),
                Err(error) => bail!("cannot connect to {}: {error}", self.url),
            }
        }
    }

    fn keep(&mut self, stream: TcpStream) -> Result<()> {
        let index = self.empty.pop().context("every connection is open")?;
        self.places[index].connection = Some(Connection::keep(stream, Token(index), &self.shared)?);
        // A server that takes one connection at a time takes the oldest first.
        self.idle.insert(0, index);
        Ok(())
    }

    /// Sends a place's job on a new connection.
    fn connect(&mut self, index: usize) -> Result<()> {
        self.places[index].connection = None;
        match Connection::open(self.addresses[0], Token(index), &self.shared) {
            Ok(connection) => self.places[index].connection = Some(connection),
            Err(error) => match error.raw_os_error().map(Errno::from_raw) {
                // These are this machine's shortages, and must not count against the server.
                Some(Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM | Errno::ENOBUFS) => {
                    bail!(
                        "cannot open another connection to {}: {error}. Lower `in_flight`",
                        self.url
                    )
                }
                _ => self.fail(index, failure::REFUSED),
            },
        }
        Ok(())
    }

    fn end_exchange(&mut self, index: usize, ending: Option<Ending>) -> Result<()> {
        match ending {
            None => {}
            Some(Ending::Unread) => self.connect(index)?,
            Some(Ending::Failed(failure)) => self.fail(index, failure),
            Some(Ending::Answered { first_byte }) => {
                let seen = now();
                self.complete(index, JobOutcome::Finished, seen, first_byte.or(Some(seen)));
            }
        }
        Ok(())
    }

    fn fail(&mut self, index: usize, failure: u32) {
        let (Place { connection, job: Some(job) }, time) = (&mut self.places[index], now()) else {
            return;
        };
        let earliest = job.submitted + self.limits.shortest_failure;
        if time < earliest {
            connection.take_if(|connection| !connection.is_reusable());
            job.failure = Some(failure);
            self.set_expiry(index, earliest);
        } else {
            self.complete(index, JobOutcome::Failed(failure), time, None);
        }
    }

    fn complete(
        &mut self,
        index: usize,
        outcome: JobOutcome,
        seen: HostTime,
        first_byte: Option<HostTime>,
    ) {
        let Place { connection, job } = &mut self.places[index];
        let Some(job) = job.take() else { return };
        self.completions
            .push_back(Completion { first_byte, ..Completion::new(job.id, outcome, seen) });
        self.expiries[index] = HostTime::NEVER;
        // Closing a stopped job's connection would disturb the tasks that have not stopped yet.
        if outcome != JobOutcome::Stopped {
            connection.take_if(|connection| !connection.is_reusable());
            if connection.is_some() { &mut self.idle } else { &mut self.empty }.push(index);
        }
    }

    fn set_expiry(&mut self, index: usize, time: HostTime) {
        self.expiries[index] = time;
        self.next_expiry = self.next_expiry.min(time);
    }

    /// Ends the jobs that have timed out, and those that failed and have kept their slots long enough.
    fn expire(&mut self, time: HostTime) {
        self.next_expiry = HostTime::NEVER;
        for index in 0..self.expiries.len() {
            if self.expiries[index] > time {
                self.next_expiry = self.next_expiry.min(self.expiries[index]);
                continue;
            }
            let place = &mut self.places[index];
            let failure = place.job.and_then(|job| job.failure).unwrap_or_else(|| {
                place.connection = None;
                failure::TIMED_OUT
            });
            self.complete(index, JobOutcome::Failed(failure), time, None);
        }
    }

    /// Serves a few of the sockets that are ready. If none is, sleeps for one, until `wake` at most.
    /// False if there may be more to serve.
    fn serve_sockets(&mut self, wake: Option<HostTime>) -> Result<bool> {
        let nap = wake.map_or(Nanos::ZERO, |wake| (wake - now()).min(NAP));
        if nap > Nanos::ZERO {
            // The poller's own timeout is in whole milliseconds.
            let mut poller = [PollFd::new(self.poll.registry().as_fd(), PollFlags::POLLIN)];
            match ppoll(&mut poller, Some(nap.to_duration().into()), None) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let mut events = self.events.take().context("the client has failed")?;
        self.poll.poll(&mut events, Some(std::time::Duration::ZERO))?;
        for event in &events {
            let Token(index) = event.token();
            let Place { connection: Some(connection), job } = &mut self.places[index] else {
                continue;
            };
            if job.is_some_and(|job| job.failure.is_none()) {
                let ending = connection.advance(event, &mut self.shared);
                self.end_exchange(index, ending)?;
            } else if !connection.is_quiet() {
                if job.is_none() {
                    self.idle.retain(|&other| other != index);
                    self.empty.push(index);
                }
                self.places[index].connection = None;
            }
        }
        let served_all = events.iter().count() < EVENTS_AT_ONCE;
        self.events = Some(events);
        Ok(served_all)
    }
}

impl Workload for Client {
    fn capacity(&self) -> Capacity {
        Capacity::Concurrent(self.limits.in_flight)
    }

    /// Only the first connection has to succeed. A server whose queue of connections is full
    /// ignores an attempt, so a slow one is made afresh, and what is left is opened when needed.
    fn before_start(&mut self) -> Result<()> {
        const MOST_TIME: Nanos = Nanos::secs(2);
        const ATTEMPTS: usize = 3;
        let asked = now();
        let first = self.reach_server()?;
        let began = now();
        self.keep(first)?;
        let patience = ((began - asked) * 2 + Nanos::millis(20)).min(MOST_TIME).to_duration();
        while self.idle.len() < self.limits.opened_ahead && now() < began + MOST_TIME {
            let attempt = |_| TcpStream::connect_timeout(&self.addresses[0], patience).ok();
            let Some(stream) = (0..ATTEMPTS).find_map(attempt) else { break };
            self.keep(stream)?;
        }
        Ok(())
    }

    /// Watches the idle connections meanwhile, so that no job is sent on one that the server has closed.
    fn idle_until(&mut self, until: HostTime, spin: Nanos, stop: &StopFlag) -> Result<HostTime> {
        loop {
            let time = now();
            if time >= until || stop.is_raised() {
                return Ok(time);
            }
            self.serve_sockets(Some(until - spin))?;
        }
    }

    fn submit(&mut self, id: JobId, _gate: Option<GpuTime>) -> Result<()> {
        let index = self.idle.pop().or_else(|| self.empty.pop()).expect("a slot has a place");
        let submitted = now();
        self.set_expiry(index, submitted + self.limits.timeout);
        let place = &mut self.places[index];
        place.job = Some(Job { id, submitted, failure: None });
        match &mut place.connection {
            Some(connection) => {
                let ending = connection.begin(&self.shared);
                self.end_exchange(index, ending)
            }
            None => self.connect(index),
        }
    }

    fn poll(&mut self, end: HostTime, next_due: Option<HostTime>) -> Result<Option<Completion>> {
        if !self.completions.is_empty() {
            return Ok(self.completions.pop_front());
        }
        let time = now();
        if time >= end || self.stop.is_raised() {
            (0..self.places.len())
                .for_each(|index| self.complete(index, JobOutcome::Stopped, time, None));
        } else {
            let wake = next_due.unwrap_or(end).min(end).min(self.next_expiry);
            // A reply that is waiting to be read has not timed out, unless the sockets never rest.
            let served_all = self.serve_sockets((!self.limits.spins).then_some(wake))?;
            if time >= self.next_expiry && (served_all || time - self.next_expiry > NAP) {
                self.expire(now());
            }
        }
        Ok(self.completions.pop_front())
    }

    /// Sends nothing: the server sees no request that is not a job.
    fn warm_up(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn reset(&mut self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use settings::{Setting, Value};

    use super::*;
    use crate::http::headers::Headers;
    use crate::http::request::Method;
    use crate::workload::run_one_job;

    #[test]
    fn a_job_sent_on_a_connection_that_was_closed_unnoticed_is_sent_again() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = Url::read(&Value::Text(format!("http://{}", listener.local_addr().unwrap())));
        let request = Request::new(&url.unwrap(), Method::Get, &Headers::default(), None).unwrap();
        let (timeout, shortest_failure) = (Nanos::secs(30), Nanos::ZERO);
        let limits =
            Limits { in_flight: 1, opened_ahead: 1, timeout, shortest_failure, spins: false };
        let mut client = Client::new(request, limits, StopFlag::on_host()).unwrap();
        client.before_start().unwrap();
        drop(listener.accept().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            assert!(stream.read(&mut [0; 1024]).unwrap() > 0);
            stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        });
        assert_eq!(run_one_job(&mut client).unwrap().outcome, JobOutcome::Finished);
    }
}
