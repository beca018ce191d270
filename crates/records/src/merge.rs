//! Joining the shards of one sweep into one run folder.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use model::facts::{GpuFacts, Machine};
use model::header::{Header, Status};
use model::rows::TelemetryRow;
use model::run::{Experiment, Part, Point, Run, Trial};

use crate::{Row, RunFolder};

const MAX_PROBLEMS_SHOWN: usize = 20;

/// Shards that between them hold each point once.
pub struct Shards {
    all: Vec<(RunFolder, Run)>,
    points: Vec<Point>,
}

impl Shards {
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let open =
            |path: &Path| RunFolder::at(path).load::<Run>().map(|run| (RunFolder::at(path), run));
        let mut all: Vec<_> = paths.iter().map(AsRef::as_ref).map(open).try_collect()?;
        all.sort_by_key(|(_, run)| run.experiment.shard.map(|shard| shard.index));
        let (_, first) = all.first().context("there is nothing to merge")?;
        // Each pair, since a shard knows only the programs of its own points.
        for ((folder, first), (other, run)) in all.iter().tuple_combinations() {
            if let Some(cause) = run.differs_from(first) {
                bail!("{other} is no shard of the same experiment as {folder}: {cause}");
            }
        }
        check_devices(&all)?;

        let (points, problems): (Vec<_>, Vec<_>) = (0..first.experiment.points.len())
            .map(|index| merged_point(&all, index))
            .partition_result();
        let more = problems
            .len()
            .checked_sub(MAX_PROBLEMS_SHOWN + 1)
            .map(|more| format!("and {} more", more + 1));
        ensure!(
            problems.is_empty(),
            "{}",
            problems.iter().take(MAX_PROBLEMS_SHOWN).chain(&more).join("; ")
        );
        for (folder, run) in &all {
            if let Some(missing) = folder.missing_records(run) {
                bail!("cannot merge {folder}: {missing}");
            }
        }
        Ok(Self { all, points })
    }

    pub fn name(&self) -> &str {
        &self.all[0].1.experiment.name
    }

    /// Copies every trial into `out`, and leaves the shards as they are.
    pub fn merge_into(self, out: &RunFolder) -> Result<Run> {
        let first = self.all[0].1.clone();
        let mut merged = Run {
            header: Header { status: Status::Complete, error: None, ..first.header },
            experiment: Experiment { shard: None, points: self.points, ..first.experiment },
            devices: Vec::new(),
            trials: Vec::new(),
            parts: Vec::new(),
        };
        for (place, (folder, run)) in self.all.into_iter().enumerate() {
            let before = merged.trials.len();
            let parts =
                run.all_parts().into_iter().filter(|part| part.first_trial < run.trials.len());
            merged
                .parts
                .extend(parts.map(|part| Part { first_trial: before + part.first_trial, ..part }));
            let mut number = |gpu: &GpuFacts| {
                merged.devices.iter().position(|known| known.id == gpu.id).unwrap_or_else(|| {
                    merged.devices.push(gpu.clone());
                    merged.devices.len() - 1
                })
            };
            let names = run.devices.iter().map(&mut number).enumerate().map(|(then, now)| {
                [then, now].map(|gpu| format!("{gpu}.{}.arrows", TelemetryRow::TABLE))
            });
            let renamed = names.collect_vec();
            for trial in 0..run.trials.len() {
                copy_files(&folder.trial_path(trial), &out.trial_path(before + trial), &renamed)?;
            }
            if folder.mps_logs().exists() {
                copy_files(&folder.mps_logs(), &out.mps_logs().join(place.to_string()), &[])?;
            }
            merged.experiment.program_files.extend(run.experiment.program_files);
            let moved = |(trial, number)| Trial { tables: out.tables(number), ..trial };
            merged.trials.extend(run.trials.into_iter().zip(before..).map(moved));
        }
        out.save(&merged).map(|()| merged)
    }
}

/// A task must have had the same sort of device wherever the file names the same one, or else the
/// difference would pass for a swept key's effect.
fn check_devices(all: &[(RunFolder, Run)]) -> Result<()> {
    let mut firsts = HashMap::new();
    for (folder, run) in all {
        for (trial, task) in run.tasks() {
            let gpu = run.devices.iter().find(|gpu| Some(gpu.id) == task.facts.gpu);
            let Machine { cores, arch, .. } = &run.header.provenance.machine;
            let own =
                gpu.map_or_else(|| format!("{} {arch} cores", cores.len()), GpuFacts::setting);
            let params = &run.experiment.points[trial.point].params.0;
            let swept = params.get(&format!("{}.device", task.group)).or(params.get("device"));
            let (other, theirs) =
                firsts.entry((&task.group, swept)).or_insert((folder, own.clone()));
            ensure!(
                own == *theirs,
                "in {other}, `{}` ran on {theirs}, and in {folder} on {own}: their points cannot be set side by side",
                task.group
            );
        }
    }
    Ok(())
}

/// A point as the one shard that measured it has it, or else what is wrong.
fn merged_point(all: &[(RunFolder, Run)], index: usize) -> Result<Point, String> {
    let any = &all[0].1.experiment.points[index];
    let name = if any.params.0.is_empty() {
        "the only point".into()
    } else {
        format!("the point {}", any.params)
    };
    let owners =
        all.iter().filter(|(_, run)| !run.experiment.points[index].elsewhere).collect_vec();
    match owners[..] {
        // No shard would measure it.
        _ if any.trials.is_none() && !any.elsewhere => Ok(any.clone()),
        [] => Err(format!("{name} is missing: {}", any.skipped.as_deref().unwrap_or_default())),
        [(folder, run)] => {
            let own = &run.experiment.points[index];
            let done =
                run.trials.iter().filter(|trial| trial.point == index && trial.complete).count();
            match own.skipped.is_some() || Some(done) == own.trials {
                true => Ok(own.clone()),
                false => Err(format!("{name} is unfinished in {folder}, which needs --resume")),
            }
        }
        _ => Err(format!(
            "{name} is doubled, in {}",
            owners.iter().map(|(folder, _)| folder).join(" and ")
        )),
    }
}

/// `renamed` has old names, each with its new one.
fn copy_files(from: &Path, to: &Path, renamed: &[[String; 2]]) -> Result<()> {
    let copy = || {
        fs::create_dir_all(to)?;
        fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            let new = renamed
                .iter()
                .find(|[old, _]| name == **old)
                .map_or(name.clone(), |[_, new]| new.into());
            fs::copy(from.join(name), to.join(new)).map(drop)
        })
    };
    copy().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
