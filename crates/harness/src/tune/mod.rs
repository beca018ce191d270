//! Searching for a kernel's best launch geometry.

mod race;
mod space;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use model::bench::{Candidate, Measurement, Row, SampleRow, Standing};
use testbench::{Buffer, Geometry, Location};

use crate::digest::Digest;
use crate::measure::Meter;
use crate::series::Series;
use crate::work::drive;
use crate::{State, Work};
pub use space::Space;
pub use workloads::gpu::Blocks;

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
    row: Row,
    samples: Vec<SampleRow>,
}

impl Entrant {
    fn candidate(&mut self) -> &mut Candidate {
        self.row.candidate.as_mut().expect("every entrant has one")
    }
}

/// Runs a geometry on the buffers as they first were, and hashes what it leaves in them.
struct Judge {
    digest: Digest,
    originals: Vec<Buffer>,
}

impl Judge {
    fn new(meter: &Meter, work: &dyn Tunable) -> Result<Self> {
        let context = &meter.rig.context;
        let keep = |buffer: &Buffer| -> Result<Buffer> {
            ensure!(
                buffer.location() != Location::Pageable,
                "a kernel cannot reach pageable memory"
            );
            let original = Buffer::unfilled(context, Location::Device, buffer.size())?;
            meter.stream.copy(&original, buffer)?;
            Ok(original)
        };
        Ok(Self {
            digest: Digest::new(context)?,
            originals: work.buffers().into_iter().map(keep).try_collect()?,
        })
    }

    fn output(&self, meter: &mut Meter, work: &mut dyn Tunable) -> Result<Vec<u64>> {
        meter.guarded(1, |_, stream| {
            work.rewind()?;
            work.buffers()
                .iter()
                .zip(&self.originals)
                .try_for_each(|(buffer, original)| stream.copy(buffer, original))?;
            drive(work, stream, |issue| issue())?;
            stream.synchronize()?;
            let hashes = work.buffers().into_iter().map(|buffer| self.digest.of(buffer, stream));
            hashes.chain(work.account()?.accesses.map(Ok)).collect()
        })
    }
}

impl State<'_> {
    /// Ranks the geometries of `space`, beside the neighbours if there are any.
    pub fn tune(&mut self, work: &mut dyn Tunable, space: &Space) -> Result<()> {
        ensure!(!self.settings.run_once, "one launch of each geometry cannot rank them");
        let mut trying = None;
        let searched = self.search(work, space, &mut trying);
        let error = match searched {
            Ok(entrants) => {
                self.found =
                    entrants.into_iter().map(|entrant| (entrant.row, entrant.samples)).collect();
                return Ok(());
            }
            Err(error) => error,
        };
        // A new process takes the search up again, and finds this row.
        if let Some(geometry) =
            trying.filter(|_| error.downcast_ref().is_some_and(testbench::Error::is_fault))
        {
            let row = Row { failed: Some(format!("{error:#}")), ..self.entrant(geometry).row };
            self.found.push((row, Vec::new()));
        }
        Err(error)
    }

    fn entrant(&self, geometry @ Geometry { blocks, threads, .. }: Geometry) -> Entrant {
        let candidate =
            Some(Candidate { blocks, threads, reference: false, standing: None, rank: None });
        Entrant { geometry, row: Row { candidate, ..self.row.clone() }, samples: Vec::new() }
    }

    /// The rows in their final order. `trying` is kept at the geometry that is running.
    fn search(
        &mut self,
        work: &mut dyn Tunable,
        space: &Space,
        trying: &mut Option<Geometry>,
    ) -> Result<Vec<Entrant>> {
        let (mut field, excluded) = self.qualify(work, space, trying)?;
        let contended = self.neighbours.is_some();
        let (series, lasted) = self.in_company(|state| {
            let mut meter = state.meter()?;
            let mut series = field.iter().map(|_| Series::default()).collect_vec();
            if space.exhaustive {
                for (entrant, series) in field.iter().zip(&mut series) {
                    work.reshape(trying.insert(entrant.geometry))?;
                    meter.complete(work, series)?;
                }
                return Ok((series, vec![true; field.len()]));
            }
            let lasted =
                race::race(&mut series, meter.settings.timeout, meter.resolution(), |place| {
                    work.reshape(trying.insert(field[place].geometry))?;
                    meter.sample(work)
                })?;
            Ok((series, lasted))
        })?;

        let mut meter = self.meter()?;
        let overhead = meter.overhead()?;
        for ((entrant, series), lasted) in field.iter_mut().zip(series).zip(lasted) {
            let measured = meter.summarise(&series, overhead.filter(|_| !contended));
            let criterion =
                if space.exhaustive { measured.criterion.clone() } else { "Race".into() };
            let side = if contended { &mut entrant.row.beside } else { &mut entrant.row.alone };
            *side = Some(Measurement { warmed_up: true, criterion, ..measured });
            entrant.samples = series
                .samples
                .into_iter()
                .map(|sample| SampleRow { beside: contended, ..sample })
                .collect();
            entrant.candidate().standing =
                Some(if lasted { Standing::Ranked } else { Standing::Dropped });
        }

        let times =
            |entrant: &Entrant| entrant.row.headline().expect("it was just measured").time_ns;
        let is_ranked = |entrant: &Entrant| {
            entrant.row.candidate.is_some_and(|own| own.standing == Some(Standing::Ranked))
        };
        field.sort_by_key(|entrant| (!is_ranked(entrant), times(entrant).p50));
        let ranks = race::ranks(
            &field.iter().filter(|entrant| is_ranked(entrant)).map(times).collect_vec(),
        );
        for (entrant, rank) in field.iter_mut().zip(ranks) {
            entrant.candidate().rank = Some(rank);
        }
        // The slowdown of the best few.
        for entrant in
            field.iter_mut().take_while(|entrant| contended && is_ranked(entrant)).take(5)
        {
            let mut series = Series::default();
            work.reshape(trying.insert(entrant.geometry))?;
            meter.warm_up(work, &mut series)?;
            meter.complete(work, &mut series)?;
            entrant.row.alone = Some(meter.summarise(&series, overhead));
            entrant.samples.extend(series.samples);
        }
        field.extend(excluded);
        Ok(field)
    }

    /// Launches each legal geometry once. Returns those that may be ranked, and the rest.
    fn qualify(
        &mut self,
        work: &mut dyn Tunable,
        space: &Space,
        trying: &mut Option<Geometry>,
    ) -> Result<(Vec<Entrant>, Vec<Entrant>)> {
        let faulted = self.earlier.iter().filter(|row| row.configuration == self.row.configuration);
        let faulted = faulted
            .filter_map(|row| row.candidate.map(|own| (own.blocks, own.threads)))
            .collect_vec();
        let geometries = space.geometries(self.context()?.sms()?).into_iter();
        let geometries =
            geometries.filter(|geometry| !faulted.contains(&(geometry.blocks, geometry.threads)));
        let entrants = geometries.map(|geometry| self.entrant(geometry)).collect_vec();
        const MOST_FAULTS: usize = 50;
        ensure!(
            faulted.len() < MOST_FAULTS,
            "{MOST_FAULTS} geometries faulted: check its arguments, or narrow the search with -a"
        );

        let mut meter = self.meter()?;
        let judge = space.check_output.then(|| Judge::new(&meter, work)).transpose()?;
        let (mut field, mut excluded, mut right) = (Vec::new(), Vec::new(), None);
        for mut entrant in entrants {
            if let Err(error) = work.reshape(trying.insert(entrant.geometry)) {
                let Some(testbench::Error::IllegalGeometry(reason)) = error.downcast_ref() else {
                    return Err(error);
                };
                entrant.row.skipped = Some(reason.clone());
                excluded.push(entrant);
                continue;
            }
            let Some(judge) = &judge else {
                meter.warm_up(work, &mut Series::default())?;
                field.push(entrant);
                continue;
            };
            let output = judge.output(&mut meter, work)?;
            if right.is_none() {
                ensure!(
                    judge.output(&mut meter, work)? == output,
                    "its output differs from one launch to the next, as when floats are added atomically, \
                     so geometries cannot be checked against each other: pass --skip-check"
                );
                entrant.candidate().reference = true;
            }
            if *right.get_or_insert_with(|| output.clone()) == output {
                field.push(entrant);
            } else {
                entrant.candidate().standing = Some(Standing::ChangesOutput);
                excluded.push(entrant);
            }
        }
        match excluded.first().and_then(|entrant| entrant.row.skipped.as_ref()) {
            _ if !field.is_empty() => Ok((field, excluded)),
            Some(reason) => bail!("no geometry can run: {reason}"),
            None => bail!("no geometry ran without a fault"),
        }
    }
}
