//! Clock and power over a whole run.

use anyhow::Result;
use itertools::Itertools;
use model::rows::TelemetryRow;
use model::run::Run;
use records::RunFolder;

use super::ns;
use crate::chart::{Axis, Chart, Marks, Point, Quantity, Series};

/// The least and the greatest of each of a few hundred stretches, so that no dip or peak is lost.
fn thinned(points: &[Point]) -> Vec<Point> {
    let extremes = |stretch: &[Point]| {
        let (low, high) = stretch
            .iter()
            .copied()
            .minmax_by(|a, b| a.1.total_cmp(&b.1))
            .into_option()
            .expect("no chunk is empty");
        if low.0 < high.0 { [low, high] } else { [high, low] }
    };
    points.chunks(points.len().div_ceil(400).max(1)).flat_map(extremes).dedup().collect()
}

pub(crate) fn clock_and_power(run: &Run, folder: &RunFolder) -> Result<Vec<Chart>> {
    let (mut clocks, mut powers) = (Vec::new(), Vec::new());
    for gpu in 0..run.devices.len() {
        let (mut clock, mut power) = (Vec::new(), Vec::new());
        for (trial, start) in run.starts().into_iter().enumerate() {
            folder.read(trial, gpu, |row: TelemetryRow| {
                let at = ns(row.time - run.trials[trial].start + start).max(0.0);
                clock.extend(row.sm_clock_mhz.map(|mhz| (at, f64::from(mhz))));
                power.extend(row.power_mw.map(|milliwatts| (at, f64::from(milliwatts) / 1e3)));
            })?;
        }
        let name =
            if run.devices.len() > 1 { run.devices[gpu].id.to_string() } else { String::new() };
        clocks.push(Series::new(&name, gpu, Marks::Line(thinned(&clock))));
        powers.push(Series::new(&name, gpu, Marks::Line(thinned(&power))));
    }
    let charts = [("clock", "SM clock", "MHz", clocks), ("power", "power", "W", powers)]
        .into_iter()
        .filter_map(|(id, name, unit, series)| {
            let (x, y) = (
                Axis::linear("time since the first trial", Quantity::Time),
                Axis::linear(name, Quantity::Plain(unit)),
            );
            let chart =
                Chart::new(id.into(), format!("The GPU's {name} over the run"), x, y, series)?;
            Some(
                Chart { aspect: 0.33, ..chart }
                    .with_caption("From NVML. Nothing is sampled between trials.")
                    .with_caption(if run.parts.len() > 1 {
                        "The run's parts are laid end to end."
                    } else {
                        ""
                    }),
            )
        });
    Ok(charts.collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn thinning_keeps_a_lone_dip_and_a_lone_peak() {
        let mut points: Vec<_> = (0..100_000).map(|at| (f64::from(at), 1980.0)).collect();
        (points[31_337].1, points[31_338].1) = (900.0, 2100.0);
        let kept = super::thinned(&points);
        assert!(
            kept.len() <= 800 && kept.contains(&points[31_337]) && kept.contains(&points[31_338])
        );
    }
}
