//! Following one reply to its end, in bounded memory. Its body is discarded.

use ureq_proto::BodyMode;
use ureq_proto::client::state::{Cleanup, RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};
use ureq_proto::http::{self, StatusCode};

use super::request::Method;

/// The most bytes that a reply's head, or a line between its chunks, may have.
const LONGEST_HEAD: usize = 64 << 10;

/// The bytes are not an HTTP reply.
#[derive(Debug, PartialEq)]
pub(super) struct Malformed;

impl From<ureq_proto::Error> for Malformed {
    fn from(_: ureq_proto::Error) -> Self {
        Self
    }
}

enum Stage {
    Head(Call<RecvResponse>),
    Body(Call<RecvBody>),
    Ended { keeps_alive: bool },
}

impl From<Call<Cleanup>> for Stage {
    fn from(call: Call<Cleanup>) -> Self {
        Self::Ended { keeps_alive: !call.must_close_connection() }
    }
}

pub(super) struct Reply {
    stage: Stage,
    /// The start of a head or line whose end has not arrived.
    unparsed: Vec<u8>,
    pub(super) status: StatusCode,
    pub(super) body_began: bool,
}

impl Reply {
    pub(super) fn to(method: Method) -> Self {
        // The library reads a reply only after writing a request. All that it needs to know of the
        // real one is whether the reply can have a body, so a bare one will do.
        let mut request = http::Request::new(());
        if method == Method::Head {
            *request.method_mut() = method.into();
        }
        let written = Call::new(request).and_then(|call| {
            let mut call = call.proceed();
            call.write(&mut [0; 32])?;
            call.proceed()
        });
        let Ok(Some(SendRequestResult::RecvResponse(call))) = written else {
            unreachable!("a bare request is valid, and has no body")
        };
        let (stage, status) = (Stage::Head(call), StatusCode::CONTINUE);
        Self { stage, unparsed: Vec::new(), status, body_began: false }
    }

    /// Takes the next bytes. `discard` is where the body is decoded to.
    pub(super) fn feed(&mut self, bytes: &[u8], discard: &mut [u8]) -> Result<(), Malformed> {
        let mut joined = std::mem::take(&mut self.unparsed);
        let mut rest = bytes;
        if !joined.is_empty() {
            joined.extend(bytes);
            rest = &joined;
        }
        while let used @ 1.. = self.parse(rest, discard)? {
            rest = &rest[used..];
        }
        self.unparsed.extend(rest);
        if rest.len() > LONGEST_HEAD { Err(Malformed) } else { Ok(()) }
    }

    /// Returns how many bytes it used, which is none if it needs more.
    fn parse(&mut self, bytes: &[u8], discard: &mut [u8]) -> Result<usize, Malformed> {
        let (used, stage_is_over) = match &mut self.stage {
            Stage::Head(call) => {
                let (used, head) = call.try_response(bytes, false)?;
                self.status = head.as_ref().map_or(self.status, http::Response::status);
                (used, head.is_some())
            }
            Stage::Body(call) => {
                let (used, decoded) = call.read(bytes, discard)?;
                self.body_began |= decoded > 0;
                (used, call.can_proceed() && call.body_mode() != BodyMode::CloseDelimited)
            }
            Stage::Ended { .. } => (0, false),
        };
        if stage_is_over {
            self.next_stage()?;
        }
        Ok(used)
    }

    /// A redirect ends a reply as any other status does.
    fn next_stage(&mut self) -> Result<(), Malformed> {
        self.stage = match std::mem::replace(&mut self.stage, Stage::Ended { keeps_alive: false }) {
            Stage::Head(call) => match call.proceed().ok_or(Malformed)? {
                RecvResponseResult::RecvBody(call) => Stage::Body(call),
                RecvResponseResult::Redirect(call) => call.proceed().into(),
                RecvResponseResult::Cleanup(call) => call.into(),
            },
            Stage::Body(call) => match call.proceed().ok_or(Malformed)? {
                RecvBodyResult::Redirect(call) => call.proceed().into(),
                RecvBodyResult::Cleanup(call) => call.into(),
            },
            ended @ Stage::Ended { .. } => ended,
        };
        Ok(())
    }

    /// The server has closed the connection. That ends a body of no stated length, and breaks any other.
    pub(super) fn end_of_stream(&mut self) -> Result<(), Malformed> {
        self.next_stage()
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Ended { .. })
    }

    /// Whether the connection can carry another request.
    pub(super) fn keeps_alive(&self) -> bool {
        matches!(self.stage, Stage::Ended { keeps_alive: true }) && self.unparsed.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_ends_at_its_last_byte_however_it_is_cut() {
        let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
        let sized = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n";
        for (method, text, has_body) in [
            (Method::Get, format!("{sized}hello"), true),
            (Method::Head, sized.into(), false),
            (Method::Post, format!("HTTP/1.1 100 Continue\r\n\r\n{sized}hello"), true),
            (Method::Get, format!("{chunked}5\r\nhello\r\n1\r\n!\r\n0\r\nA: b\r\n\r\n"), true),
            (Method::Get, format!("{chunked}0\r\n\r\n"), false),
            (Method::Get, "HTTP/1.1 204 No Content\r\n\r\n".into(), false),
        ] {
            for size in 1..=text.len() {
                let mut reply = Reply::to(method);
                for piece in text.as_bytes().chunks(size) {
                    assert!(!reply.has_ended(), "{text}");
                    reply.feed(piece, &mut [0; 2]).unwrap();
                }
                assert!(reply.keeps_alive() && reply.status.is_success(), "{text}");
                assert_eq!(reply.body_began, has_body, "{text}");
            }
        }
    }

    #[test]
    fn a_head_that_never_ends_is_given_up_on() {
        let mut reply = Reply::to(Method::Get);
        reply.feed(b"HTTP/1.1 200 OK\r\nA: ", &mut []).unwrap();
        assert_eq!(reply.feed(&[b'a'; LONGEST_HEAD], &mut []), Err(Malformed));
    }
}
