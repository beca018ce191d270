//! When each task took part in a trial, to tell whether a victim had its contenders beside it.

use model::{HostTime, Nanos};

type Stretch = (HostTime, HostTime);

/// One task's part in one trial.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Presence {
    pub(crate) window: Stretch,
    /// When it would have been missed: its end, or when one more job would have been released.
    pub(crate) until: HostTime,
    /// The longest stretch between two of its jobs.
    pub(crate) longest_pause: Option<Stretch>,
}

fn overlap(a: Stretch, b: Stretch) -> Nanos {
    (a.1.min(b.1) - a.0.max(b.0)).max(Nanos::ZERO)
}

impl Presence {
    /// The share of `window` in which the task was there. Pauses between jobs are part of its load,
    /// unless one takes over half of the window.
    pub(crate) fn share_of(self, window: Stretch) -> f64 {
        let length = window.1 - window.0;
        let pause = self.longest_pause.map(|pause| overlap(pause, window));
        let absence = pause.filter(|&pause| pause > length / 2).unwrap_or_default();
        (overlap((self.window.0, self.until), window) - absence).as_secs() / length.as_secs()
    }
}
