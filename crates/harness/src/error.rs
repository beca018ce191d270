//! The errors that end a session.

/// Something wrong with what the user typed, found before any launch.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Why a session did not reach its end.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error("ended by signal {0}")]
    Signal(u8),
    /// Only a new process can use the GPU again. It goes on with
    /// [`Session::resume`](crate::Session::resume).
    #[error("a kernel faulted or hung")]
    Spoiled,
    #[error("{0:#}")]
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Failed)
    }
}
