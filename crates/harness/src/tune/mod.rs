//! Searching for a kernel's best launch geometry.

mod judge;
mod race;
mod space;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use model::Nanos;
use model::bench::{Candidate, Measurement, Row, SampleRow, Standing};
use testbench::{Buffer, Geometry};

use crate::measure::Meter;
use crate::series::Series;
use crate::state::skip_if_short;
use crate::{Halt, State, Work};
use judge::Judge;
pub use space::Space;
pub use workloads::gpu::Blocks;

/// The best few also get their counters, and their time alone if the search was beside others.
const PODIUM: usize = 5;
const MOST_FAILURES: usize = 50;

/// Work whose geometry can change. Its buffers must not have been worked on yet.
pub trait Tunable: Work {
    /// Gives later launches this geometry, or fails as [`Kernel::fit`](testbench::Kernel::fit) does.
    fn reshape(&mut self, geometry: &Geometry) -> Result<()>;

    /// All that it may write.
    fn buffers(&self) -> Vec<&Buffer>;

    /// Forgets any state other than its buffers.
    fn rewind(&mut self) -> Result<()> {
        Ok(())
    }
}

struct Entrant {
    geometry: Geometry,
    candidate: Candidate,
    row: Row,
    samples: Vec<SampleRow>,
}

impl Entrant {
    /// Makes it the geometry that runs, and that takes the blame if a launch faults or hangs.
    fn enter(&self, meter: &Meter, work: &mut dyn Tunable) -> Result<()> {
        meter.watchdog.trying(Some(Candidate { standing: None, rank: None, ..self.candidate }));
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
        let (mut field, excluded) = self.qualify(work, space)?;
        let mut meter = self.meter()?;
        field[0].enter(&meter, work)?;
        skip_if_short(meter.settings, || meter.sample(work))?;
        let overhead = meter.overhead()?;

        let mut searched = self.contest(work, space.exhaustive, &mut field, overhead);
        // What a signal cut short is ranked as far as it got.
        let interrupted =
            |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Halt::Signal(_)));
        if searched.as_ref().is_err_and(|error| !interrupted(error)) {
            return searched;
        }
        rank(&mut field);
        for entrant in field.iter_mut().take_while(|entrant| entrant.is_ranked()).take(PODIUM) {
            searched = searched.and_then(|()| self.look_closer(work, entrant, overhead));
        }
        if searched.as_ref().err().is_none_or(interrupted) {
            let found = |Entrant { candidate, row, samples, .. }| {
                (Row { candidate: Some(candidate), ..row }, samples)
            };
            self.found = field.into_iter().chain(excluded).map(found).collect();
        }
        searched
    }

    /// Launches each legal geometry once. Returns those that may be ranked, and the rest.
    fn qualify(
        &mut self,
        work: &mut dyn Tunable,
        space: &Space,
    ) -> Result<(Vec<Entrant>, Vec<Entrant>)> {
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
        let judge = space.check_output.then(|| Judge::new(&meter, work)).transpose()?;
        let (mut field, mut excluded, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        for geometry @ Geometry { blocks, threads, .. } in space.geometries(sms) {
            if failed.contains(&(blocks, threads)) {
                continue;
            }
            let candidate =
                Candidate { blocks, threads, reference: false, standing: None, rank: None };
            let mut entrant =
                Entrant { geometry, candidate, row: row.clone(), samples: Vec::new() };
            if let Err(error) = entrant.enter(&meter, work) {
                let Some(testbench::Error::Unfit(reason)) = error.downcast_ref() else {
                    return Err(error);
                };
                entrant.row.skipped = Some(reason.clone());
                excluded.push(entrant);
                continue;
            }
            match &judge {
                Some(judge) => outputs.push(judge.output(&mut meter, work)?),
                None => meter.warm_up(work, &mut Series::default())?,
            }
            field.push(entrant);
        }

        let is_given = |entrant: &Entrant| space.agrees_with_reference(&entrant.geometry, sms);
        let Some(first) = field.iter().position(is_given) else {
            let which = if field.is_empty() {
                "no geometry can run"
            } else {
                "the geometry given cannot run"
            };
            let reason = excluded
                .iter()
                .filter(|entrant| is_given(entrant))
                .find_map(|entrant| entrant.row.skipped.as_deref());
            bail!("{which}: {}", reason.unwrap_or("it faulted or hung"));
        };
        let Some(judge) = judge else { return Ok((field, excluded)) };
        field[first].enter(&meter, work)?;
        ensure!(
            judge.output(&mut meter, work)? == outputs[first],
            "its output differs from one launch to the next, as when floats are added atomically, \
             so geometries cannot be checked against each other: pass --skip-check"
        );
        let voters = field.iter().zip(&outputs).filter(|(entrant, _)| is_given(entrant));
        let reference = judge::elect(
            &voters.map(|(entrant, output)| (entrant.geometry, output)).collect_vec(),
            &judge.untouched,
        )?;
        let right = &outputs[field
            .iter()
            .position(|entrant| entrant.geometry == reference)
            .expect("it was elected from these")];
        for (entrant, output) in field.iter_mut().zip(&outputs) {
            entrant.candidate.reference = entrant.geometry == reference;
            entrant.candidate.standing = (output != right).then_some(Standing::ChangesOutput);
        }
        excluded.extend(field.extract_if(.., |entrant| entrant.candidate.standing.is_some()));
        Ok((field, excluded))
    }

    /// Measures the field. However that ends, those that were sampled have their figures.
    fn contest(
        &mut self,
        work: &mut dyn Tunable,
        exhaustive: bool,
        field: &mut Vec<Entrant>,
        overhead: Option<Nanos>,
    ) -> Result<()> {
        let contended = self.neighbours.is_some();
        let (mut series, mut live) =
            (field.iter().map(|_| Series::default()).collect_vec(), (0..field.len()).collect_vec());
        let measured = self.in_company(|state| {
            let mut meter = state.meter()?;
            if exhaustive {
                return field.iter().zip(&mut series).try_for_each(|(entrant, series)| {
                    entrant.enter(&meter, work).and_then(|()| meter.complete(work, series))
                });
            }
            race::race(&mut series, &mut live, meter.settings, meter.resolution(), |place| {
                field[place].enter(&meter, work).and_then(|()| meter.sample(work))
            })
        });

        let meter = self.meter()?;
        let sampled = field
            .iter_mut()
            .zip(series)
            .enumerate()
            .filter(|(_, (_, series))| !series.times().is_empty());
        for (place, (entrant, series)) in sampled {
            let side = if contended { &mut entrant.row.beside } else { &mut entrant.row.alone };
            *side = Some(Measurement {
                warmed_up: true,
                ..meter.summarise(&series, overhead.filter(|_| !contended))
            });
            entrant.samples = series
                .samples
                .into_iter()
                .map(|sample| SampleRow { beside: contended, ..sample })
                .collect();
            entrant.candidate.standing = Some(if live.binary_search(&place).is_ok() {
                Standing::Ranked
            } else {
                Standing::Dropped
            });
        }
        field.retain(|entrant| entrant.candidate.standing.is_some());
        measured
    }

    fn look_closer(
        &mut self,
        work: &mut dyn Tunable,
        entrant: &mut Entrant,
        overhead: Option<Nanos>,
    ) -> Result<()> {
        let mut meter = self.meter()?;
        entrant.enter(&meter, work)?;
        if entrant.row.alone.is_none() {
            let mut series = Series::default();
            meter.warm_up(work, &mut series)?;
            meter.complete(work, &mut series)?;
            entrant.row.alone = Some(meter.summarise(&series, overhead));
            entrant.samples.extend(series.samples);
        }
        entrant.row.counters = self.counters(work)?;
        Ok(())
    }
}

/// Sorts those that lasted before those that were dropped, and each by time.
fn rank(field: &mut [Entrant]) {
    let times = |entrant: &Entrant| entrant.row.headline().expect("it has been measured").time_ns;
    field.sort_by_key(|entrant| (!entrant.is_ranked(), times(entrant).p50));
    let ranks =
        race::ranks(&field.iter().filter(|entrant| entrant.is_ranked()).map(times).collect_vec());
    field.iter_mut().zip(ranks).for_each(|(entrant, rank)| entrant.candidate.rank = Some(rank));
}
