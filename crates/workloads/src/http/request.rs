//! The request that every job of a task sends, encoded once.

use anyhow::Result;
use ureq_proto::client::Call;
use ureq_proto::http::{self, header};

use super::headers::Headers;
use super::url::Url;

settings::choice! {
    pub(crate) enum Method {
        Get = "get",
        Head = "head",
        Post = "post",
        Put = "put",
        Patch = "patch",
        Delete = "delete",
        Options = "options",
    }
}

impl From<Method> for http::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Get => Self::GET,
            Method::Head => Self::HEAD,
            Method::Post => Self::POST,
            Method::Put => Self::PUT,
            Method::Patch => Self::PATCH,
            Method::Delete => Self::DELETE,
            Method::Options => Self::OPTIONS,
        }
    }
}

impl Method {
    /// As it is sent, in capitals.
    pub(crate) fn verb(self) -> String {
        http::Method::from(self).to_string()
    }
}

/// It holds secrets, so it cannot be printed or serialised.
pub(crate) struct Request {
    pub(super) url: Url,
    pub(super) method: Method,
    pub(super) bytes: Vec<u8>,
}

impl Request {
    pub(crate) fn new(
        url: &Url,
        method: Method,
        headers: &Headers,
        body: Option<&[u8]>,
    ) -> Result<Self> {
        /// Room for the punctuation of one line, or for all that the library adds.
        const SLACK: usize = 64;
        let mut headers = headers.expand()?;
        let needs_body = matches!(method, Method::Post | Method::Put | Method::Patch);
        let body = body.or(needs_body.then_some(&[]));
        if let Some(body) = body {
            headers.try_insert(header::CONTENT_LENGTH, body.len().into())?;
        }
        let lines = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + SLACK);
        let mut bytes = vec![0; lines.sum::<usize>() + url.as_str().len() + SLACK];

        let mut request = http::Request::builder().method(method).uri(url.as_str()).body(())?;
        *request.headers_mut() = headers;
        let length = Call::new(request)?.proceed().write(&mut bytes)?;
        bytes.truncate(length);
        bytes.extend(body.unwrap_or_default());
        Ok(Self { url: url.clone(), method, bytes })
    }
}
