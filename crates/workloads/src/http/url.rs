//! A plain `http://` URL.

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use settings::{Json, Setting, Value, json};
use ureq_proto::http::Uri;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Url {
    text: String,
    host: String,
    port: u16,
}

impl Url {
    /// An error never quotes the text, which may hold a password.
    fn parse(text: &str) -> Result<Self, String> {
        const FORM: &str = "expected a URL such as \"http://127.0.0.1:8000/generate\"";
        let uri: Uri = text.parse().map_err(|cause| format!("{FORM}: {cause}"))?;
        let authority = uri.authority().filter(|it| !it.host().is_empty()).ok_or(FORM)?;
        if authority.as_str().contains('@') {
            return Err("a user and password here would be stored in run.json: write `headers = { Authorization = \"Basic ${CREDENTIALS}\" }` and set that variable".into());
        }
        match uri.scheme_str() {
            Some("http") => {}
            Some("https") => {
                return Err("https is not supported: give the server's plain http:// URL".into());
            }
            _ => return Err(FORM.into()),
        }
        let port = match authority.port_u16() {
            Some(port @ 1..) => port,
            None if authority.as_str() == authority.host() => 80,
            _ => return Err("the port must be a number from 1 to 65535".into()),
        };
        let host = authority.host().trim_matches(['[', ']']).into();
        Ok(Self { text: text.into(), host, port })
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    /// The addresses of its host, of which there is at least one.
    pub(super) fn resolve(&self) -> Result<Vec<SocketAddr>> {
        let unknown = || format!("cannot find the host of {self}");
        let found = (self.host.as_str(), self.port).to_socket_addrs().with_context(unknown)?;
        Some(Vec::from_iter(found)).filter(|found| !found.is_empty()).with_context(unknown)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(formatter)
    }
}

impl Setting for Url {
    fn read(value: &Value) -> Result<Self, String> {
        Self::parse(&String::read(value)?)
    }

    fn schema() -> Json {
        json!({ "type": "string", "pattern": "^[Hh][Tt][Tt][Pp]://" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_host_and_port() {
        for (text, host, port) in
            [("http://localhost/a?b=c@d", "localhost", 80), ("HTTP://[::1]:81", "::1", 81)]
        {
            assert_eq!(Url::parse(text), Ok(Url { text: text.into(), host: host.into(), port }));
        }
    }
}
