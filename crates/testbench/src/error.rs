//! [`safe!`](crate::safe), and the errors that it makes.

use std::ffi::{CStr, c_char};

use nvml_wrapper::error::NvmlError;

use crate::sys::{self, CUresult, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Call(#[from] CallError),
    /// Something this machine cannot do. The text names the cause, and the next step if there is one.
    #[error("{0}")]
    Unavailable(String),
    /// A geometry or a size that this work cannot have on this device. A sweep may skip it.
    #[error("{0}")]
    Unfit(String),
    /// A way of sharing a GPU that this machine does not have, or SMs that it cannot grant.
    #[error("{0}")]
    NoSuchSharing(String),
}

impl Error {
    /// Whether a kernel faulted. That spoils its whole context, so the error may reach any task in it.
    pub fn is_fault(&self) -> bool {
        // The errors after which all further work fails, and those of an MPS server that has failed.
        matches!(self, Self::Call(call) if matches!(call.code, 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 805..=807 | 810))
    }

    /// Replaces the error of a call that failed with `code` by one that explains it.
    pub(crate) fn explain(self, code: CUresult, explanation: impl FnOnce() -> String) -> Self {
        match &self {
            Self::Call(call) if call.code == code as u32 => {
                Self::Unavailable(format!("{} ({}, error {})", explanation(), call.name, call.code))
            }
            _ => self,
        }
    }
}

/// A driver or NVML call that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{name} (error {code}): {description}; in `{call}` at {file}:{line}")]
pub struct CallError {
    pub code: u32,
    pub name: String,
    pub description: String,
    pub call: &'static str,
    pub file: &'static str,
    pub line: u32,
}

/// What a call that [`safe!`](crate::safe) checks may return.
pub trait CallStatus {
    type Value;

    fn check(self, call: &'static str, file: &'static str, line: u32) -> Result<Self::Value>;
}

/// Turns a failed driver or NVML call into an [`Error`] with its code, name and description, and
/// the call's text, file and line.
///
/// ```
/// use nvml_wrapper::error::NvmlError;
///
/// let power_usage = || Err::<u32, _>(NvmlError::NotSupported);
/// let error = jostle_testbench::safe!(power_usage()).unwrap_err().to_string();
/// assert!(error.starts_with("NVML NotSupported (error 3): the requested operation is not available"));
/// assert!(error.contains("in `power_usage()` at ") && error.contains(".rs:"));
/// ```
#[macro_export]
macro_rules! safe {
    ($call:expr) => {
        $crate::CallStatus::check($call, stringify!($call), file!(), line!())
    };
    // For a driver call with one status that is an answer and no failure: false if it gave that one.
    ($call:expr, or $answer:path) => {
        match $call {
            status if status.is($answer) => Ok(false),
            status => $crate::CallStatus::check(status, stringify!($call), file!(), line!())
                .map(|()| true),
        }
    };
}

impl CallStatus for Status {
    type Value = ();

    #[inline]
    fn check(self, call: &'static str, file: &'static str, line: u32) -> Result<()> {
        if self.is(CUresult::CUDA_SUCCESS) {
            return Ok(());
        }
        let name = status_text(self, sys::cuGetErrorName).unwrap_or_else(|| "CUDA error".into());
        let description = if self.is(CUresult::CUDA_ERROR_MPS_MAX_CLIENTS_REACHED)
            || self.is(CUresult::CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED)
        {
            "MPS has no room for another client: use fewer processes, or a lower CUDA_DEVICE_MAX_CONNECTIONS".into()
        } else {
            status_text(self, sys::cuGetErrorString).unwrap_or_else(|| "no description".into())
        };
        Err(CallError { code: self.0, name, description, call, file, line }.into())
    }
}

/// For a program that calls the driver through cudarc itself.
impl CallStatus for CUresult {
    type Value = ();

    fn check(self, call: &'static str, file: &'static str, line: u32) -> Result<()> {
        Status(self as u32).check(call, file, line)
    }
}

impl<T> CallStatus for Result<T, NvmlError> {
    type Value = T;

    fn check(self, call: &'static str, file: &'static str, line: u32) -> Result<T> {
        self.map_err(|error| {
            let variant: String =
                format!("{error:?}").chars().take_while(|c| c.is_alphanumeric()).collect();
            let (name, description) = (format!("NVML {variant}"), error.to_string());
            CallError { code: error.into(), name, description, call, file, line }.into()
        })
    }
}

/// The text that a library's `lookup` has for a status. `None` if it does not know the status, or
/// is a toolkit's stub, which answers no call at all.
#[cold]
pub(crate) fn status_text<S>(
    status: S,
    lookup: unsafe fn(S, *mut *const c_char) -> S,
) -> Option<String> {
    let mut text = std::ptr::null();
    // SAFETY: the library leaves `text` null, or points it at a static C string.
    unsafe {
        lookup(status, &mut text);
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}
