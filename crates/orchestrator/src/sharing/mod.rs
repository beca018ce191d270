//! The ways of sharing a GPU. Nothing outside this module asks which way a point uses.
//!
//! | File | Says, for each way |
//! |---|---|
//! | `mode` | What it is, and what it permits |
//! | `placement` | Which tasks share a process |
//! | `environment`, `mps_daemon` | What those processes are started with |
//! | `contexts` | The context that each task gets within its process |
//! | `proof`, `confinement` | How a trial shows that it took effect |

pub(crate) mod confinement;
pub(crate) mod contexts;
pub(crate) mod environment;
mod mode;
pub(crate) mod mps_daemon;
pub(crate) mod placement;
pub(crate) mod proof;
mod sms;

pub use environment::planned_variables;
pub use mode::Sharing;
pub use mps_daemon::{available as mps_available, guard as guard_mps_daemon};
pub use placement::Environment;
pub use sms::Sms;
pub(crate) use sms::SmsByMode;
