//! How a benchmark is measured.

use std::rc::Rc;

use model::Nanos;

use crate::criteria::{Criterion, Median};

/// A benchmark's own settings. [`Overrides`](crate::Overrides) says what each means.
#[derive(Clone, Debug)]
pub struct Settings {
    pub criterion: Rc<dyn Criterion>,
    pub min_samples: usize,
    pub timeout: Nanos,
    pub skip_time: Nanos,
    pub run_once: bool,
    pub skip_batched: bool,
    pub blocking_kernel: bool,
    pub blocking_timeout: Nanos,
    pub launch_timeout: Nanos,
    /// A sample is throttled below this share of the default clock.
    pub throttle_threshold: f64,
    pub throttle_recovery: Nanos,
    pub counters: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            criterion: Rc::new(Median::default()),
            min_samples: 10,
            timeout: Nanos::secs(5),
            skip_time: Nanos::ZERO,
            run_once: false,
            skip_batched: false,
            blocking_kernel: true,
            blocking_timeout: Nanos::secs(2),
            launch_timeout: Nanos::secs(60),
            throttle_threshold: 0.75,
            throttle_recovery: Nanos::millis(50),
            counters: false,
        }
    }
}
