//! How large an experiment may be. One that is larger is refused before any of it is planned.

use settings::{Origin, Result};

use crate::keys::MOST_TASKS_AT_A_POINT;

pub(super) const MOST_NAME_BYTES: usize = 200;
pub(super) const MOST_SWEPT_KEYS: usize = 64;
pub(super) const MOST_POINTS: usize = 10_000;

pub(super) fn check_tasks(at_a_point: usize, at: &Origin) -> Result<()> {
    match at_a_point as u64 > MOST_TASKS_AT_A_POINT {
        true => Err(at.error(format!("a point holds {MOST_TASKS_AT_A_POINT} tasks at most"))),
        false => Ok(()),
    }
}
