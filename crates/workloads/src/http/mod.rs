//! An HTTP/1.1 client whose requests are jobs. It runs on the task's own thread, over non-blocking sockets.

mod client;
mod connection;
mod descriptors;
mod headers;
mod reply;
mod request;
mod url;

pub(crate) use client::{Client, Limits};
pub(crate) use descriptors::reserve_descriptors;
pub(crate) use headers::Headers;
pub(crate) use request::{Method, Request};
pub(crate) use url::Url;
