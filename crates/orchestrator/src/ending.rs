//! Why a run did not reach its end.

use model::header::{Header, Status};

#[derive(Debug)]
pub enum Ending {
    Signal(u8),
    Failed(anyhow::Error),
}

impl Ending {
    /// Notes in a result's header how its run ended.
    pub fn record(result: &Result<(), Self>, header: &mut Header) {
        (header.status, header.error) = match result {
            Ok(()) => (Status::Complete, None),
            Err(Self::Signal(_)) => (Status::Interrupted, None),
            Err(Self::Failed(error)) => (Status::Failed, Some(format!("{error:#}"))),
        };
    }

    /// Says what a failure was part of.
    pub(crate) fn context(self, context: String) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(error.context(context)),
            signal => signal,
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Ending {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
