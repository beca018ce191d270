//! The part of a trace that a trial replays.

use std::sync::Arc;

use model::Nanos;
use serde::{Deserialize, Serialize, Serializer};
use settings::{Period, units};

use super::scan::{MOST_RELEASES, Scan};

/// Release times in order. The points of a sweep share one list, whatever their speeds and
/// lengths, and a worker is sent only the times that its trial can reach.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Vec<Nanos>")]
pub struct Trace {
    recorded: Arc<Vec<Nanos>>,
    /// How many of `recorded` are replayed.
    count: usize,
    /// How long a recorded nanosecond takes to replay.
    tick: Period,
}

impl Trace {
    /// The first `jobs` releases of a file, or as many as were kept of it.
    pub(crate) fn new(scan: Scan, tick: Period, jobs: u64) -> Self {
        Self { count: jobs.min(scan.times.len() as u64) as usize, recorded: scan.times, tick }
    }

    fn replayed(&self, time: Nanos) -> Nanos {
        self.tick.times(time.unsigned())
    }

    pub fn times(&self) -> impl Iterator<Item = Nanos> {
        (0..self.count()).map(|job| self.time(job))
    }

    pub(crate) fn count(&self) -> u64 {
        self.count as u64
    }

    pub fn time(&self, job: u64) -> Nanos {
        self.replayed(self.recorded[job as usize])
    }

    /// Over all that was kept of the file, since a search sets its own length of trial.
    pub fn mean_gap(&self) -> Nanos {
        let count = self.recorded.len();
        self.time(count as u64 - 1) / count as i64
    }

    /// Drops the releases from `end` on. Fails if `copies` tasks would need too many of the rest.
    pub(crate) fn cut(&mut self, end: Option<Nanos>, copies: u64) -> Result<(), String> {
        let is_reached = |&time: &Nanos| end.is_none_or(|end| self.replayed(time) < end);
        let reached = self.recorded[..self.count].partition_point(is_reached);
        let most = MOST_RELEASES / copies.max(1) as usize;
        if reached > most {
            let shared =
                if copies > 1 { format!(" for each of {copies} copies") } else { "".into() };
            return Err(format!(
                "a trial can take {most} releases from a trace{shared}, and this one would go on past {}: set a shorter `duration` or `until`, or `jobs`",
                self.time(most as u64)
            ));
        }
        if reached > 0 && self.time(reached as u64 - 1) > units::LONGEST {
            return Err("the trace lasts longer than a year: check its `unit` and `speed`".into());
        }
        // One release past the end stays, so that the task waits for the end as any other does.
        self.count = self.count.min(reached + 1);
        Ok(())
    }
}

impl From<Vec<Nanos>> for Trace {
    fn from(times: Vec<Nanos>) -> Self {
        Self { count: times.len(), recorded: times.into(), tick: Nanos(1).into() }
    }
}

impl Serialize for Trace {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.times())
    }
}

impl PartialEq for Trace {
    fn eq(&self, other: &Self) -> bool {
        self.times().eq(other.times())
    }
}
