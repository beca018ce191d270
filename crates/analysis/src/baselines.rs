//! What a task at one point of a sweep is held against, to say how much of its throughput it kept.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use model::run::{Point, Recording, Run};

use crate::metrics::throughput_of;
use crate::{Estimate, PointSummary, Summary, TaskSummary};

/// A task's keys that say how it shares the GPU, and not what work it does.
const SHARING_KEYS: [&str; 2] = ["sms", "priority"];

/// The same work, measured with no other task.
#[derive(Clone, Copy)]
pub struct Baseline<'a> {
    pub point: &'a PointSummary,
    /// The task at that point, with its copies pooled.
    pub task: &'a TaskSummary,
    /// The baseline is the task's solo run at that point, and not the point itself.
    pub is_solo_run: bool,
}

impl<'a> Baseline<'a> {
    pub fn measured(self) -> &'a TaskSummary {
        self.task.alone.as_deref().filter(|_| self.is_solo_run).unwrap_or(self.task)
    }

    /// The throughput of `task` as a share of the baseline's. A solo run is of one copy, so it is
    /// held against the mean of the copies.
    pub fn share_kept(self, task: &TaskSummary) -> Option<Estimate> {
        let metric = throughput_of(task);
        let mut whole = metric.of_task(self.measured()).filter(|whole| whole.value > 0.0)?;
        if self.is_solo_run {
            whole.value *= task.copies.unwrap_or(1) as f64;
        }
        Some(metric.of_task(task)?.over(whole))
    }
}

/// The settings of a point that bear on `task` once no other task runs, apart from how it shares the GPU.
fn work_of(point: &Point, task: &TaskSummary) -> String {
    let server = task.server.as_ref().map(|server| &server.group);
    let bears = |key: &str| {
        let own = [&task.group]
            .into_iter()
            .chain(server)
            .find_map(|name| key.strip_prefix(name.as_str())?.strip_prefix('.'));
        match own {
            Some(own) => !SHARING_KEYS.contains(&own),
            // Where no settings were stored, what a variant changes is not known.
            None if key == "variant" => point.settings.is_empty(),
            None => key != "sharing" && !key.contains('.'),
        }
    };
    let values: BTreeMap<_, _> =
        point.params.0.iter().chain(&point.settings).filter(|(key, _)| bears(key)).collect();
    let pair =
        |(key, value): (&String, _)| format!("{key}={}", settings::canonical_value(key, value));
    values.into_iter().map(pair).join(" ")
}

/// A job's size can follow the number of SMs that it runs on.
fn has_equal_jobs(a: &TaskSummary, b: &TaskSummary) -> bool {
    a.records != Recording::Iterations
        || a.sms == b.sms
        || (a.blocks, a.iterations) == (b.blocks, b.iterations)
}

/// The baseline of the task `group` at each point, where it has one.
///
/// That is a victim's solo run, or else a point at which the task ran with no other. One on the whole
/// GPU comes first, since one on a part hides what giving up the rest costs.
pub fn baselines<'a>(run: &Run, summary: &'a Summary, group: &str) -> Vec<Option<Baseline<'a>>> {
    let points = run.experiment.points.iter().zip(&summary.points).map(|(planned, point)| {
        let task = point.pooled.task_or_group(group)?;
        let is_solo_run = task.alone.is_some();
        let own = Baseline { point, task, is_solo_run };
        let is_baseline = is_solo_run || point.pooled.has_only(task);
        Some(((&point.host, work_of(planned, task)), own, is_baseline))
    });
    let points = points.collect_vec();
    let mut candidates = HashMap::<_, Vec<_>>::new();
    for (work, own, _) in points.iter().flatten().filter(|(.., is_baseline)| *is_baseline) {
        candidates.entry(work).or_default().push(*own);
    }
    let baseline = |(work, own, is_baseline): &(_, Baseline<'a>, bool)| {
        let others = candidates.get(work)?.iter().copied();
        let all = is_baseline.then_some(*own).into_iter().chain(others);
        all.filter(|other| has_equal_jobs(own.task, other.task))
            .find_or_first(|other| other.task.part_of_gpu().is_none())
    };
    points.iter().map(|point| baseline(point.as_ref()?)).collect()
}
