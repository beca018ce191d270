//! Finding the number of iterations that takes a given time alone.

use anyhow::{Context, Result};
use model::Nanos;

use crate::workload::{JobOutcome, Workload, run_one_job};

/// Longer work is scaled up from a probe of this length, which is short enough to run undisturbed.
const LONGEST_PROBE: Nanos = Nanos::millis(2);

/// The best of several jobs, by the device's own clock: a disturbance only ever adds time.
fn time(work: &mut dyn Workload, iterations: u64) -> Result<f64> {
    work.set_iterations(iterations)?;
    let mut best = u64::MAX;
    for _ in 0..5 {
        let completion = run_one_job(work)?;
        let report = completion
            .report
            .filter(|_| completion.outcome == JobOutcome::Finished)
            .context("calibration was cut short")?;
        best = best.min(report.end - report.start);
    }
    Ok(best.max(1) as f64)
}

/// The iterations with which a job takes `wanted`. Nothing else should be running.
pub(crate) fn calibrate(work: &mut dyn Workload, wanted: Nanos) -> Result<u64> {
    let fixed = time(work, 0)?;
    let (mut iterations, mut took) = (64, time(work, 64)?);
    // A job's time is a fixed part, and a part that grows with the iterations. The step is capped
    // because a short probe on a coarse clock says little.
    let scale = |iterations: u64, took: f64, target: Nanos| {
        iterations as f64 * (target.0 as f64 - fixed).max(0.0) / (took - fixed).max(1.0)
    };
    for _ in 0..6 {
        let next = scale(iterations, took, wanted.min(LONGEST_PROBE))
            .clamp(1.0, iterations as f64 * 64.0) as u64;
        if next.abs_diff(iterations) <= iterations / 100 {
            break;
        }
        (iterations, took) = (next, time(work, next)?);
    }
    work.reset()?;
    Ok((scale(iterations, took, wanted).round() as u64).max(1))
}

#[cfg(test)]
mod tests {
    use kernels::abi::Report;
    use model::{GpuTime, HostTime};

    use super::*;
    use crate::workload::{Completion, JobId};

    /// 700 ns, and 17 for each iteration; every third job is preempted.
    #[derive(Default)]
    struct Disturbed {
        iterations: u64,
        jobs: u64,
    }

    impl Workload for Disturbed {
        fn submit(&mut self, _: JobId, _: Option<GpuTime>) -> Result<()> {
            self.jobs += 1;
            Ok(())
        }
        fn poll(&mut self, _: HostTime, _: Option<HostTime>) -> Result<Option<Completion>> {
            let end = 700
                + 17 * self.iterations
                + if self.jobs.is_multiple_of(3) { 2_000_000 } else { 0 };
            let report = Report { end, ..Report::default() };
            Ok(Some(Completion::reported(JobId::default(), HostTime(0), Some(report))))
        }
        fn warm_up(&mut self) -> Result<bool> {
            Ok(false)
        }
        fn reset(&mut self) -> Result<()> {
            Ok(())
        }
        fn set_iterations(&mut self, iterations: u64) -> Result<()> {
            self.iterations = iterations;
            Ok(())
        }
    }

    #[test]
    fn short_and_long_work_come_out_right_despite_disturbance() {
        for iterations in [100, 11_724, 5_000_000_000] {
            let mut work = Disturbed::default();
            assert_eq!(
                calibrate(&mut work, Nanos(700 + 17 * iterations as i64)).unwrap(),
                iterations
            );
        }
    }
}
