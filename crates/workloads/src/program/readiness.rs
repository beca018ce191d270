//! The `ready` key, and asking a URL whether its server is ready.

use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use settings::{Json, Setting, Table, Value, json};
use ureq::Agent;
use ureq::http::Uri;

use super::excerpt::excerpt;
use super::pattern::Pattern;

/// How a program shows that it is ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ready {
    /// A line of its standard output or error matches.
    Output(Pattern),
    /// This URL answers with a 2xx status.
    Url(String),
}

impl Setting for Ready {
    fn read(value: &Value) -> Result<Self, String> {
        let table = Table::read(value).unwrap_or_default();
        let only = table.first().filter(|_| table.len() == 1);
        match only.map(|(key, node)| (key.to_ascii_lowercase(), &node.value)) {
            Some((key, regex)) if key == "output" => Pattern::read(regex).map(Self::Output),
            Some((key, url)) if key == "url" => {
                let url = String::read(url)?;
                parse_url(&url).map_err(|cause| format!("{cause:#}"))?;
                Ok(Self::Url(url))
            }
            _ => value.mismatch("either { output = \"REGEX\" } or { url = \"http://...\" }"),
        }
    }

    fn schema() -> Json {
        json!({
            "type": "object",
            "properties": { "output": Pattern::schema(), "url": String::schema() },
            "additionalProperties": false,
            "minProperties": 1,
            "maxProperties": 1,
        })
    }
}

/// The URL, with its host and port as `HOST:PORT`.
fn parse_url(text: &str) -> Result<(Uri, String)> {
    let invalid = || format!("`{}` is not a valid URL", excerpt(text));
    let url: Uri = text.parse().with_context(invalid)?;
    let authority = url.authority().map_or("", |authority| authority.as_str());
    ensure!(!authority.contains('@'), "the URL holds a user or password, which reports would show");
    ensure!(
        url.scheme_str() == Some("http"),
        "`{}` does not begin with http://, and only plain HTTP is supported",
        excerpt(text)
    );
    let host = url.host().filter(|host| !host.is_empty());
    let host = host.context("it has no host").with_context(invalid)?;
    let port = if authority == host { Some(80) } else { url.port_u16().filter(|&port| port > 0) };
    let port = port.context("its port is not from 1 to 65535").with_context(invalid)?;
    let address = format!("{host}:{port}");
    Ok((url, address))
}

/// Asks one URL, with no proxy and no redirect, so that nothing else is contacted.
pub(super) struct UrlProbe {
    url: Uri,
    address: String,
    agent: Agent,
    /// Doubles whenever it runs out, so that neither a lost request nor a slow answer is waited out in vain.
    timeout: Duration,
    /// What the latest attempt gave, in words.
    outcome: String,
}

impl UrlProbe {
    pub(super) fn new(url: &str) -> Result<Self> {
        let (url, address) = parse_url(url)?;
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .max_idle_connections(0);
        let (agent, outcome) = (config.build().into(), "there was no time to ask".into());
        Ok(Self { url, address, agent, timeout: Duration::from_secs(2), outcome })
    }

    /// Call it before the program starts: whoever listens then is someone else.
    pub(super) fn check_port_is_free(&self) -> Result<()> {
        const TIMEOUT: Duration = Duration::from_millis(250);
        let Self { url, address, .. } = self;
        let mut sockets =
            address.to_socket_addrs().with_context(|| format!("cannot find the host of {url}"))?;
        ensure!(
            sockets.all(|socket| TcpStream::connect_timeout(&socket, TIMEOUT).is_err()),
            "{address} is already in use before the program has started, so another server would answer {url}: stop that one, or choose another port"
        );
        Ok(())
    }

    /// Whether the URL answers 2xx now. It waits no longer than `time_left`.
    pub(super) fn succeeds(&mut self, time_left: Duration) -> bool {
        let timeout = self.timeout.min(time_left);
        let request = self.agent.get(&self.url).config().timeout_global(Some(timeout)).build();
        self.outcome = match request.call() {
            Ok(reply) if reply.status().is_success() => return true,
            Ok(reply) => format!("it answered {}", reply.status()),
            Err(ureq::Error::Timeout(_)) => {
                self.timeout = self.timeout.saturating_mul(2);
                "it gave no answer".into()
            }
            Err(ureq::Error::Io(error)) => error.to_string(),
            Err(error) => error.to_string(),
        };
        false
    }

    pub(super) fn why_not_ready(&self) -> String {
        format!("{} never answered 2xx (last attempt: {})", self.url, excerpt(&self.outcome))
    }
}
