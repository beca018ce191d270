//! `http`: requests to a server, each of which is a job.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use model::Nanos;
use model::run::Recording;
use serde::{Deserialize, Serialize};
use settings::{Key, Keys, Positive, Within};
use testbench::Context;

use super::params::{NOT_A_STEP, Params, ReadInputs};
use crate::Arrivals;
use crate::gpu::{GpuWork, Wait};
use crate::http::{Client, Headers, Limits, Method, Request, Url, reserve_descriptors};
use crate::setup::Setup;
use crate::workload::Workload;

const DEFAULT_TIMEOUT: Nanos = Nanos::secs(30);
/// The default `in_flight` of a task with a schedule, and how many of those connections it opens ahead.
const OPEN_LOOP_IN_FLIGHT: usize = 4096;
const OPEN_LOOP_OPENED_AHEAD: usize = 32;
/// Back-to-back requests that fail come no faster than this in each slot.
const SHORTEST_FAILURE: Nanos = Nanos::millis(10);
const LARGEST_BODY_MIB: u64 = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Http {
    url: Url,
    method: Method,
    headers: Headers,
    body: Option<Body>,
    in_flight: Option<usize>,
    timeout: Nanos,
    server: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Body {
    Text(String),
    File(PathBuf),
}

settings::keys! {
    KEYS:
    URL: Url = "url", "The http:// URL that each job requests";
    METHOD: Method = "method", "The request's method";
    HEADERS: Headers = "headers", "The request's headers. ${NAME} is an environment variable";
    BODY: String = "body", "The request's body";
    BODY_FILE: String = "body_file", "A file that holds the request's body";
    IN_FLIGHT: Within<1, 16384> = "in_flight", "The most requests that await a reply at once";
    TIMEOUT: Positive<Nanos> = "timeout", "A request fails if its reply has not ended this long after it was sent";
    SERVER: String = "server", "The task that answers, which stays up while this one runs alone";
}

impl Body {
    fn read(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Option<Self>> {
        match (keys.get(BODY)?, keys.get(BODY_FILE)?) {
            (text, None) => Ok(text.map(Self::Text)),
            (Some(_), Some(_)) => {
                Err(keys.conflict(BODY_FILE, "give `body` or `body_file`, not both"))
            }
            (None, Some(name)) => Self::file(&name, inputs)
                .map(Some)
                .map_err(|cause| keys.error(BODY_FILE, format!("`{BODY_FILE}`: {cause}"))),
        }
    }

    fn file(name: &str, inputs: &ReadInputs) -> Result<Self, String> {
        let path = inputs.resolve(name)?;
        match path.metadata().ok().filter(|file| file.is_file()) {
            None => Err(format!("there is no regular file {}", path.display())),
            Some(file) if file.len() > LARGEST_BODY_MIB << 20 => {
                Err(format!("{} is larger than {LARGEST_BODY_MIB} MiB", path.display()))
            }
            Some(_) => Ok(Self::File(path)),
        }
    }

    fn load(&self) -> Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.clone().into()),
            Self::File(path) => {
                std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
            }
        }
    }
}

impl Http {
    fn limits(&self, setup: &Setup) -> Result<Limits> {
        let scheduled = setup.timing.arrivals != Arrivals::BackToBack;
        let wanted = self.in_flight.unwrap_or(if scheduled { OPEN_LOOP_IN_FLIGHT } else { 1 });
        let wanted = setup.timing.jobs.map_or(wanted, |jobs| wanted.min(jobs as usize));
        let in_flight = reserve_descriptors(wanted)?;
        let needed = self.in_flight.map_or(1, |_| wanted);
        ensure!(
            in_flight >= needed,
            "the limit on open files leaves room for {in_flight} connections, not {needed}: lower `in_flight`, or raise `ulimit -Hn`"
        );
        Ok(Limits {
            in_flight,
            opened_ahead: self.in_flight.unwrap_or(OPEN_LOOP_OPENED_AHEAD).min(in_flight),
            timeout: self.timeout,
            shortest_failure: if scheduled { Nanos::ZERO } else { SHORTEST_FAILURE },
            spins: setup.gpu.wait == Wait::Spin,
        })
    }
}

impl Params for Http {
    fn keys() -> Vec<Key> {
        KEYS.into()
    }

    fn runs_on_cpu() -> bool {
        true
    }

    fn read(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Self> {
        // These come first. A conflict only skips a point, and would leave a credential unrefused.
        let (url, headers) = (keys.require(URL)?, keys.get(HEADERS)?.unwrap_or_default());
        let body = Body::read(keys, inputs)?;
        let method =
            keys.get(METHOD)?.unwrap_or(if body.is_some() { Method::Post } else { Method::Get });
        if method == Method::Head && body.is_some() {
            return Err(keys.conflict(METHOD, "a HEAD request cannot have a body"));
        }
        Ok(Self {
            url,
            method,
            headers,
            body,
            in_flight: keys.get(IN_FLIGHT)?.map(|Within(requests)| requests as usize),
            timeout: keys.get(TIMEOUT)?.map_or(DEFAULT_TIMEOUT, |Positive(timeout)| timeout),
            server: keys.get(SERVER)?,
        })
    }

    fn gpu_work(&self, _setup: &mut Setup, _context: &Context) -> Result<Box<dyn GpuWork>> {
        bail!("a request cannot be put on a stream")
    }

    fn on_cpu(&self, setup: &mut Setup) -> Result<Box<dyn Workload>> {
        let body = self.body.as_ref().map(Body::load).transpose()?;
        let request = Request::new(&self.url, self.method, &self.headers, body.as_deref())?;
        Ok(Box::new(Client::new(request, self.limits(setup)?, setup.stop.clone())?))
    }

    fn describe(&self) -> String {
        let in_flight = self.in_flight.map(|requests| format!(", up to {requests} in flight"));
        format!("{} {}{}", self.method.verb(), self.url, in_flight.unwrap_or_default())
    }

    fn data_file(&self) -> Option<(Key, &Path)> {
        if let Some(Body::File(path)) = &self.body { Some((BODY_FILE.key, path)) } else { None }
    }

    fn recording(&self) -> Recording {
        Recording::Requests
    }

    fn is_client(&self) -> bool {
        true
    }

    fn server(&self) -> Option<&str> {
        self.server.as_deref()
    }

    fn may_launch_kernels(&self) -> bool {
        false
    }

    fn host_part(&self) -> Option<&'static str> {
        Some("a request")
    }

    fn why_not_a_step(&self) -> Option<&'static str> {
        Some(NOT_A_STEP)
    }

    fn why_not_timeable(&self) -> Option<&'static str> {
        Some("requests are timed by `jostle run`")
    }
}
