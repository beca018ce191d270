//! The samples of one measurement, and the statistics drawn from them.

use analysis::median;
use anyhow::Result;
use model::Nanos;
use model::bench::{Measurement, Method, SampleRow, Times};
use testbench::time::now;

use crate::Settings;
use crate::criteria::Progress;

#[derive(Default)]
pub(crate) struct Series {
    /// Every launch, warm-ups included.
    pub(crate) samples: Vec<SampleRow>,
    /// The times of all but the warm-ups: first those that were not throttled, then those that were.
    times: [Vec<Nanos>; 2],
    pub(crate) spent: Nanos,
    pub(crate) converged: bool,
}

impl Series {
    pub(crate) fn warm_up(&mut self, sample: SampleRow) {
        self.samples.push(SampleRow { warm_up: true, ..sample });
    }

    pub(crate) fn take(&mut self, sample: impl FnOnce() -> Result<SampleRow>) -> Result<()> {
        let began = now();
        let sample = self.samples.push_mut(sample()?);
        self.times[usize::from(sample.throttled)].push(sample.time_ns);
        self.spent += now() - began;
        Ok(())
    }

    /// Whether there is nothing but throttled samples to go by.
    pub(crate) fn is_throttled(&self) -> bool {
        self.times[0].is_empty() && !self.times[1].is_empty()
    }

    /// The times that count: the unthrottled ones, if there are any.
    pub(crate) fn times(&self) -> &[Nanos] {
        &self.times[usize::from(self.is_throttled())]
    }

    pub(crate) fn progress(&self, resolution: Nanos) -> Progress<'_> {
        Progress { times: self.times(), spent: self.spent, resolution }
    }

    /// Samples until the stopping rule is met, or the time is up.
    pub(crate) fn complete(
        &mut self,
        settings: &Settings,
        resolution: Nanos,
        mut sample: impl FnMut() -> Result<SampleRow>,
    ) -> Result<()> {
        let (mut look, mut was_throttled) = (settings.min_samples, false);
        loop {
            self.take(&mut sample)?;
            // The first sample at full speed starts the count again.
            if std::mem::replace(&mut was_throttled, self.is_throttled()) != self.is_throttled() {
                look = settings.min_samples;
            }
            let count = self.times().len();
            if count >= look {
                self.converged = settings.criterion.is_met(&self.progress(resolution));
                look = settings.criterion.next_look(count);
            }
            if self.converged || settings.run_once || self.spent >= settings.timeout {
                return Ok(());
            }
        }
    }

    /// The mean of the times within `resolution` of their median. Readings alternate between two
    /// values about that far apart, and the median itself jumps from one to the other.
    pub(crate) fn smoothed_median(&self, resolution: Nanos) -> Nanos {
        let middle = median::of(self.times().iter().copied()).expect("there is a sample");
        let near = self.times().iter().filter(|&&time| (time - middle).0.abs() <= resolution.0);
        Nanos(median::mean_and_deviation(&near.copied().collect::<Vec<_>>()).0.round() as i64)
    }

    /// Summarises at least one sample. `overhead` is the [smoothed median](Self::smoothed_median) of no work at all.
    pub(crate) fn summarise(
        &self,
        method: Method,
        settings: &Settings,
        resolution: Nanos,
        overhead: Option<Nanos>,
    ) -> Measurement {
        let throttled = self.is_throttled();
        let timed = || self.samples.iter().filter(|sample| !sample.warm_up);
        let counted = || timed().filter(move |sample| sample.throttled == throttled);
        let reasons =
            timed().filter_map(|sample| sample.throttle_reasons).reduce(|all, one| all | one);
        let times = median::summarise(self.times());
        let time_ns = Times {
            p50_low: times.p50_low.map(|low| (low - resolution).max(Nanos::ZERO)),
            p50_high: times.p50_high.map(|high| high + resolution),
            ..times
        };
        Measurement {
            method,
            criterion: if settings.run_once {
                "Once".into()
            } else {
                format!("{:?}", settings.criterion)
            },
            converged: self.converged,
            warmed_up: self.samples.iter().any(|sample| sample.warm_up),
            samples: self.times().len(),
            throttled_samples: self.times[1].len(),
            throttled,
            time_ns,
            net_ns: overhead.map(|overhead| self.smoothed_median(resolution) - overhead),
            host_ns: median::of(counted().filter_map(|sample| sample.host_ns)),
            batched_ns: None,
            batched_throttled: None,
            sm_clock_mhz: median::of(counted().filter_map(|sample| sample.sm_clock_mhz)),
            throttle_reasons: reasons
                .map(|mask| model::rows::throttles(mask).map(String::from).collect()),
            accesses: median::of(counted().filter_map(|sample| sample.accesses)),
            cycles: median::of(counted().filter_map(|sample| sample.cycles)),
            elements_per_s: None,
            bytes_per_s: None,
            peak_share: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measure(mut is_throttled: impl FnMut(usize) -> bool) -> Measurement {
        let settings = Settings {
            criterion: std::rc::Rc::new(crate::criteria::Count(20)),
            ..Settings::default()
        };
        let (mut series, mut taken) = (Series::default(), 0);
        series.warm_up(SampleRow { time_ns: Nanos(9_999), ..SampleRow::default() });
        let sample = || {
            taken += 1;
            let throttled = is_throttled(taken);
            Ok(SampleRow {
                throttled,
                time_ns: Nanos(if throttled { 170 } else { 100 }),
                ..SampleRow::default()
            })
        };
        series.complete(&settings, Nanos(1), sample).unwrap();
        assert_eq!(series.samples.len(), taken + 1, "every sample is kept");
        series.summarise(Method::Cold, &settings, Nanos(1), Some(Nanos(30)))
    }

    #[test]
    fn readings_that_alternate_give_an_interval_over_both_and_a_net_time_between_them() {
        let mut series = Series::default();
        for time in [[12_600, 12_800].repeat(20), vec![90_000]].concat() {
            series.take(|| Ok(SampleRow { time_ns: Nanos(time), ..SampleRow::default() })).unwrap();
        }
        let found =
            series.summarise(Method::Cold, &Settings::default(), Nanos(250), Some(Nanos(2_700)));
        assert_eq!((found.time_ns.p50, found.net_ns), (Nanos(12_800), Some(Nanos(10_000))));
        assert_eq!(
            (found.time_ns.p50_low, found.time_ns.p50_high),
            (Some(Nanos(12_350)), Some(Nanos(13_050)))
        );
    }

    #[test]
    fn throttled_samples_count_only_when_there_are_no_others() {
        let some = measure(|taken| taken % 3 != 0);
        assert_eq!((some.samples, some.throttled_samples, some.throttled), (20, 40, false));
        assert_eq!((some.time_ns.max, some.net_ns), (Nanos(100), Some(Nanos(70))));
        let all = measure(|_| true);
        assert_eq!((all.samples, all.throttled_samples, all.throttled), (20, 20, true));
        assert_eq!((all.time_ns.p50, all.time_ns.max), (Nanos(170), Nanos(170)));
    }
}
