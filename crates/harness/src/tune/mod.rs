//! Searching for a kernel's best launch geometry.

mod output;
mod race;
mod space;
mod tunable;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use model::Nanos;
use model::bench::{Candidate, Measurement, Row, SampleRow, Standing};
use testbench::Geometry;

use crate::measure::Meter;
use crate::series::Series;
use crate::state::skip_if_short;
use crate::{Halt, State};
use output::OutputChecker;
pub use space::Space;
pub use tunable::Tunable;
pub use workloads::gpu::Blocks;

/// This many of the best also get their counters, and their time alone if the search was beside others.
const MEASURED_IN_DETAIL: usize = 5;
const MOST_FAILURES: usize = 50;

/// One geometry of a search, and what has been measured of it.
struct TunedGeometry {
    geometry: Geometry,
    candidate: Candidate,
    row: Row,
    samples: Vec<SampleRow>,
}

impl TunedGeometry {
    /// Makes it the geometry that runs, and that takes the blame if a launch faults or hangs.
    fn select(&self, meter: &Meter, work: &mut dyn Tunable) -> Result<()> {
        meter.watchdog.set_candidate(Some(Candidate {
            standing: None,
            rank: None,
            ..self.candidate
        }));
        work.reshape(&self.geometry)
    }

    fn is_ranked(&self) -> bool {
        self.candidate.standing == Some(Standing::Ranked)
    }
}

impl State<'_> {
    /// Ranks the geometries of `space`, beside the neighbours if there are any.
    pub fn tune(&mut self, work: &mut dyn Tunable, space: &Space) -> Result<()> {
        ensure!(!self.settings.run_once, "one launch of each geometry cannot rank them");
        let has_waves = space
            .blocks
            .iter()
            .chain(&space.reference.0)
            .any(|blocks| matches!(blocks, Blocks::Waves(_)));
        ensure!(
            !has_waves,
            "a search crosses grids with blocks, so give its grids as numbers or multiples of the SMs, not as waves"
        );
        let (mut geometries, excluded) = self.screen(work, space)?;
        let mut meter = self.meter()?;
        geometries[0].select(&meter, work)?;
        skip_if_short(meter.settings, || meter.sample(work))?;
        let overhead = meter.overhead()?;

        let mut searched = self.measure_all(work, space.exhaustive, &mut geometries, overhead);
        // What a signal cut short is ranked as far as it got.
        let interrupted =
            |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Halt::Signal(_)));
        if searched.as_ref().is_err_and(|error| !interrupted(error)) {
            return searched;
        }
        rank(&mut geometries);
        for tuned in
            geometries.iter_mut().take_while(|tuned| tuned.is_ranked()).take(MEASURED_IN_DETAIL)
        {
            searched = searched.and_then(|()| self.measure_in_detail(work, tuned, overhead));
        }
        if searched.as_ref().err().is_none_or(interrupted) {
            let found = |TunedGeometry { candidate, row, samples, .. }| {
                (Row { candidate: Some(candidate), ..row }, samples)
            };
            self.found = geometries.into_iter().chain(excluded).map(found).collect();
        }
        searched
    }

    /// Launches each legal geometry once. Returns those that may be ranked, and the rest.
    fn screen(
        &mut self,
        work: &mut dyn Tunable,
        space: &Space,
    ) -> Result<(Vec<TunedGeometry>, Vec<TunedGeometry>)> {
        let earlier = self.earlier.iter().filter(|row| row.configuration == self.row.configuration);
        let failed = earlier
            .filter_map(|row| row.candidate.map(|own| (own.blocks, own.threads)))
            .collect_vec();
        ensure!(
            failed.len() < MOST_FAILURES,
            "{MOST_FAILURES} geometries failed: check its arguments, or narrow the search with -a"
        );
        let (sms, row) = (self.context()?.sms()?, self.row.clone());

        let mut meter = self.meter()?;
        let checker = space.check_output.then(|| OutputChecker::new(&meter, work)).transpose()?;
        let (mut geometries, mut excluded, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        for geometry @ Geometry { blocks, threads, .. } in space.geometries(sms) {
            if failed.contains(&(blocks, threads)) {
                continue;
            }
            let candidate =
                Candidate { blocks, threads, reference: false, standing: None, rank: None };
            let mut tuned =
                TunedGeometry { geometry, candidate, row: row.clone(), samples: Vec::new() };
            if let Err(error) = tuned.select(&meter, work) {
                let Some(testbench::Error::Unfit(reason)) = error.downcast_ref() else {
                    return Err(error);
                };
                tuned.row.skipped = Some(reason.clone());
                excluded.push(tuned);
                continue;
            }
            match &checker {
                Some(checker) => outputs.push(checker.output(&mut meter, work)?),
                None => meter.warm_up(work, &mut Series::default())?,
            }
            geometries.push(tuned);
        }

        let is_given = |tuned: &TunedGeometry| space.agrees_with_reference(&tuned.geometry, sms);
        let Some(first) = geometries.iter().position(is_given) else {
            let which = if geometries.is_empty() {
                "no geometry can run"
            } else {
                "the geometry given cannot run"
            };
            let reason = excluded
                .iter()
                .filter(|tuned| is_given(tuned))
                .find_map(|tuned| tuned.row.skipped.as_deref());
            bail!("{which}: {}", reason.unwrap_or("it faulted or hung"));
        };
        let Some(checker) = checker else { return Ok((geometries, excluded)) };
        geometries[first].select(&meter, work)?;
        ensure!(
            checker.output(&mut meter, work)? == outputs[first],
            "its output differs from one launch to the next, as when floats are added atomically, \
             so geometries cannot be checked against each other: pass --skip-check"
        );
        let eligible = geometries.iter().zip(&outputs).filter(|(tuned, _)| is_given(tuned));
        let reference = output::majority_output(
            &eligible.map(|(tuned, output)| (tuned.geometry, output)).collect_vec(),
            &checker.untouched,
        )?;
        let right = &outputs[geometries
            .iter()
            .position(|tuned| tuned.geometry == reference)
            .expect("it was chosen from these")];
        for (tuned, output) in geometries.iter_mut().zip(&outputs) {
            tuned.candidate.reference = tuned.geometry == reference;
            tuned.candidate.standing = (output != right).then_some(Standing::ChangesOutput);
        }
        excluded.extend(geometries.extract_if(.., |tuned| tuned.candidate.standing.is_some()));
        Ok((geometries, excluded))
    }

    /// Measures the geometries. However that ends, each one that was sampled has its measurement.
    fn measure_all(
        &mut self,
        work: &mut dyn Tunable,
        exhaustive: bool,
        geometries: &mut Vec<TunedGeometry>,
        overhead: Option<Nanos>,
    ) -> Result<()> {
        let contended = self.neighbours.is_some();
        let (mut series, mut live) = (
            geometries.iter().map(|_| Series::default()).collect_vec(),
            (0..geometries.len()).collect_vec(),
        );
        let measured = self.beside_neighbours(|state| {
            let mut meter = state.meter()?;
            if exhaustive {
                return geometries.iter().zip(&mut series).try_for_each(|(tuned, series)| {
                    tuned.select(&meter, work).and_then(|()| meter.complete(work, series))
                });
            }
            race::race(&mut series, &mut live, meter.settings, meter.resolution(), |place| {
                geometries[place].select(&meter, work).and_then(|()| meter.sample(work))
            })
        });

        let meter = self.meter()?;
        let sampled = geometries
            .iter_mut()
            .zip(series)
            .enumerate()
            .filter(|(_, (_, series))| !series.times().is_empty());
        for (place, (tuned, series)) in sampled {
            let side = if contended { &mut tuned.row.beside } else { &mut tuned.row.alone };
            *side = Some(Measurement {
                warmed_up: true,
                ..meter.summarise(&series, overhead.filter(|_| !contended))
            });
            tuned.samples = series
                .samples
                .into_iter()
                .map(|sample| SampleRow { beside: contended, ..sample })
                .collect();
            tuned.candidate.standing = Some(if live.binary_search(&place).is_ok() {
                Standing::Ranked
            } else {
                Standing::Dropped
            });
        }
        geometries.retain(|tuned| tuned.candidate.standing.is_some());
        measured
    }

    /// Adds the counters, and the time alone if the search was beside neighbours.
    fn measure_in_detail(
        &mut self,
        work: &mut dyn Tunable,
        tuned: &mut TunedGeometry,
        overhead: Option<Nanos>,
    ) -> Result<()> {
        let mut meter = self.meter()?;
        tuned.select(&meter, work)?;
        if tuned.row.alone.is_none() {
            let mut series = Series::default();
            meter.warm_up(work, &mut series)?;
            meter.complete(work, &mut series)?;
            tuned.row.alone = Some(meter.summarise(&series, overhead));
            tuned.samples.extend(series.samples);
        }
        tuned.row.counters = self.counters(work)?;
        Ok(())
    }
}

/// Sorts the ranked geometries before the dropped ones, each by time, and gives the former their ranks.
fn rank(geometries: &mut [TunedGeometry]) {
    let times = |tuned: &TunedGeometry| tuned.row.headline().expect("it has been measured").time_ns;
    geometries.sort_by_key(|tuned| (!tuned.is_ranked(), times(tuned).p50));
    let ranks =
        race::ranks(&geometries.iter().filter(|tuned| tuned.is_ranked()).map(times).collect_vec());
    geometries.iter_mut().zip(ranks).for_each(|(tuned, rank)| tuned.candidate.rank = Some(rank));
}
