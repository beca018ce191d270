//! One keep-alive connection, and the exchange of a request and a reply on it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use model::HostTime;
use model::rows::failure;
use nix::libc;
use testbench::time::now;

use super::reply::{Malformed, Reply};
use super::request::Request;

/// The most that one event reads or writes, so that a large body does not hold up a release.
const MOST_BYTES: usize = 64 << 10;
const INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE);

/// What a client's connections have in common.
pub(super) struct Shared {
    request: Request,
    registry: Registry,
    received: Box<[u8]>,
    discard: Box<[u8]>,
}

impl Shared {
    pub(super) fn new(request: Request, registry: Registry) -> Self {
        // Not zeros, whose pages would first be touched during the trial.
        let buffer = || vec![1; MOST_BYTES].into();
        Self { request, registry, received: buffer(), discard: buffer() }
    }
}

/// How an exchange ended.
pub(super) enum Ending {
    /// With a whole reply of a 2xx status. `first_byte` is `None` if it had no body.
    Answered { first_byte: Option<HostTime> },
    /// With this value for a row's `failure`.
    Failed(u32),
    /// The server closed the connection as idle, and did not read the request.
    Unread,
}

#[derive(Default)]
struct Exchange {
    sent: usize,
    /// `None` until some of it has arrived.
    reply: Option<Reply>,
    first_byte: Option<HostTime>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Connecting,
    /// It was opened for the exchange that is on it.
    Fresh,
    /// It has been idle, so the server may have closed it.
    Kept,
    /// It can carry no further request.
    Spent,
}

pub(super) struct Connection {
    stream: TcpStream,
    token: Token,
    state: State,
    exchange: Exchange,
}

impl Connection {
    /// Begins to connect. The request is sent once that succeeds.
    pub(super) fn open(address: SocketAddr, token: Token, shared: &Shared) -> io::Result<Self> {
        Self::new(TcpStream::connect(address)?, State::Connecting, token, shared)
    }

    /// Keeps a connected stream for a later request.
    pub(super) fn keep(
        stream: std::net::TcpStream,
        token: Token,
        shared: &Shared,
    ) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Self::new(TcpStream::from_std(stream), State::Kept, token, shared)
    }

    fn new(mut stream: TcpStream, state: State, token: Token, shared: &Shared) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        shared.registry.register(&mut stream, token, INTEREST)?;
        Ok(Self { stream, token, state, exchange: Exchange::default() })
    }

    pub(super) fn is_reusable(&self) -> bool {
        self.state == State::Kept
    }

    /// Whether an idle connection is still open, and has been sent nothing unasked.
    pub(super) fn is_quiet(&self) -> bool {
        self.stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Begins an exchange on an idle connection.
    pub(super) fn begin(&mut self, shared: &Shared) -> Option<Ending> {
        self.exchange = Exchange::default();
        self.send(shared).err().map(|error| self.break_off(Some(error)))
    }

    /// Takes the exchange as far as `event` allows.
    pub(super) fn advance(&mut self, event: &Event, shared: &mut Shared) -> Option<Ending> {
        if self.state == State::Connecting {
            match self.stream.take_error() {
                Ok(None) if self.stream.peer_addr().is_ok() => self.state = State::Fresh,
                Ok(None) if !event.is_write_closed() => return None,
                _ => return Some(Ending::Failed(failure::REFUSED)),
            }
        }
        // Reading comes first, since a server may turn a request down before it has all of it.
        let step = self.receive(event, shared).and_then(|ending| match ending {
            None if !event.is_read_closed() => self.send(shared).map(|()| None),
            ending => Ok(ending),
        });
        step.unwrap_or_else(|error| Some(self.break_off(Some(error))))
    }

    fn send(&mut self, shared: &Shared) -> io::Result<()> {
        let unsent = &shared.request.bytes[self.exchange.sent..];
        if !unsent.is_empty()
            && let Some(sent) =
                unless_blocked(self.stream.write(&unsent[..unsent.len().min(MOST_BYTES)]))?
        {
            self.exchange.sent += sent;
            if sent < unsent.len() {
                self.ask_again(shared)?;
            }
        }
        Ok(())
    }

    fn receive(&mut self, event: &Event, shared: &mut Shared) -> io::Result<Option<Ending>> {
        if !(event.is_readable() || event.is_read_closed()) {
            return Ok(None);
        }
        let Some(length) = unless_blocked(self.stream.read(&mut shared.received))? else {
            return Ok(None);
        };
        let (arrived, exchange) = (now(), &mut self.exchange);
        if length == 0 && exchange.reply.is_none() {
            return Ok(Some(self.break_off(None)));
        }
        let reply = exchange.reply.get_or_insert_with(|| Reply::to(shared.request.method));
        match length {
            0 => reply.end_of_stream(),
            _ => reply.feed(&shared.received[..length], &mut shared.discard),
        }
        .map_err(|Malformed| ErrorKind::InvalidData)?;
        exchange.first_byte = exchange.first_byte.or(reply.body_began.then_some(arrived));

        let may_have_more = length == MOST_BYTES || event.is_read_closed();
        if !reply.has_ended() {
            return if may_have_more { self.ask_again(shared).map(|()| None) } else { Ok(None) };
        }
        let in_step = exchange.sent == shared.request.bytes.len() && !may_have_more;
        self.state = if reply.keeps_alive() && in_step { State::Kept } else { State::Spent };
        Ok(Some(match reply.status {
            status if status.is_success() => Ending::Answered { first_byte: exchange.first_byte },
            status => Ending::Failed(status.as_u16().into()),
        }))
    }

    /// Events are edge-triggered, so a socket that was left ready would give no other unasked.
    fn ask_again(&mut self, shared: &Shared) -> io::Result<()> {
        shared.registry.reregister(&mut self.stream, self.token, INTEREST)
    }

    /// Ends the exchange on a connection that has failed with `error`, or else has been closed.
    ///
    /// A socket that is closed with bytes unread answers with a reset, and one that was closed before
    /// they came never acknowledges them. A server that read the request and hung up does neither.
    fn break_off(&mut self, error: Option<io::Error>) -> Ending {
        let was_idle = std::mem::replace(&mut self.state, State::Spent) == State::Kept;
        let unread = match error {
            Some(error) => {
                matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
            }
            None => self.has_unacknowledged_bytes(),
        };
        if was_idle && unread && self.exchange.reply.is_none() {
            Ending::Unread
        } else {
            Ending::Failed(failure::BROKEN)
        }
    }

    fn has_unacknowledged_bytes(&self) -> bool {
        let mut count: libc::c_int = 0;
        // SAFETY: the socket is open, and this request writes one `int`.
        let status = unsafe { libc::ioctl(self.stream.as_raw_fd(), libc::TIOCOUTQ, &mut count) };
        status == 0 && count > 0
    }
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}
