//! Which point of a sweep is best for the task that matters most, and which is worst.

use std::cmp::Ordering;

use analysis::Statistic::{P50, P90, P99};
use analysis::metrics::{Direction, GAP, MISS_RATIO, Metric, RESPONSE, throughput_of};
use analysis::{Estimate, PointSummary, Summary, TaskSummary, differ};
use itertools::Itertools;
use model::run::{Recording, Run};

use crate::findings::{self, baseline_of};
use crate::format::estimate;

/// How the task fared at one point. The worst of its copies stands for the rest.
#[derive(Clone, Copy)]
struct RankedPoint<'a> {
    point: &'a PointSummary,
    name: &'a str,
    task: &'a TaskSummary,
    value: Estimate,
}

impl RankedPoint<'_> {
    /// From the best to the worst: by starvation, then by missed deadlines, and then by `metric`.
    fn cmp(&self, other: &Self, metric: Metric) -> Ordering {
        let badness = |Self { task, value, .. }: &Self| {
            let jobs = task.jobs.as_ref();
            let sign = if metric.direction == Direction::HigherIsBetter { -1.0 } else { 1.0 };
            let misses = jobs.and_then(|jobs| jobs.miss_ratio).unwrap_or(0.0);
            (task.is_starved(), misses, sign * value.value)
        };
        badness(self).partial_cmp(&badness(other)).unwrap_or(Ordering::Equal)
    }

    /// Whether the two differ by more than noise.
    fn differs_from(&self, other: &Self, metric: Metric) -> bool {
        let differs_in = |metric: Metric| {
            let [own, theirs] = [self, other].map(|entry| metric.of_task_or_zero(entry.task));
            own.zip(theirs).is_some_and(|(own, theirs)| differ(metric, own, theirs))
        };
        self.task.is_starved() != other.task.is_starved()
            || differs_in(metric)
            || differs_in(MISS_RATIO)
    }

    fn baseline(&self, metric: Metric) -> Option<String> {
        let alone = metric.alone().of_task(self.task)?;
        Some(format!("{} {}", estimate(alone, metric.unit), baseline_of(self.task)))
    }

    /// Such as `where sharing = "mps", with a response p99 of 2.1 ms (106 us alone on the whole GPU)`.
    fn describe(&self, metric: Metric) -> String {
        let value = match metric.of_task(self.task) {
            Some(value) => format!("a {} of {}", metric.words(), estimate(value, metric.unit)),
            None => "no gap".into(),
        };
        let baseline = self.baseline(metric).map(|baseline| format!(" ({baseline})"));
        let misses = self.task.jobs.as_ref().and_then(|jobs| {
            let misses = jobs.deadline_misses.filter(|&misses| misses > 0)?;
            Some(format!(" and {misses} of {} deadlines missed", jobs.deadlines?))
        });
        let (baseline, misses) = (baseline.unwrap_or_default(), misses.unwrap_or_default());
        format!("where {}, with {value}{baseline}{misses}", self.point.params)
    }
}

fn tasks(summary: &Summary) -> impl Iterator<Item = &TaskSummary> + Clone {
    summary.points.iter().flat_map(|point| point.pooled.tasks.values())
}

/// The task that the file asks about: the first that an expectation names, or else the first of
/// those whose latency matters most.
fn subject<'a>(run: &Run, summary: &'a Summary) -> Option<&'a TaskSummary> {
    let groups = summary
        .points
        .iter()
        .flat_map(|point| point.pooled.tasks.values().map(|task| &task.group).dedup());
    let points_with = groups.counts();
    let measurable = tasks(summary).filter(|task| {
        points_with[&task.group] > 1 && (task.jobs.is_some() || task.turns.is_some())
    });
    let expected = run.experiment.expectations.iter().find_map(|expected| {
        measurable.clone().find(|task| Some(&task.group) == expected.task.as_ref())
    });
    let rank = |task: &&TaskSummary| {
        (task.interest(), task.records == Recording::Turns, task.jobs.is_some())
    };
    expected.or_else(|| measurable.min_by_key(|task| std::cmp::Reverse(rank(task))))
}

/// For a task that the clock releases, the highest percentile that has enough samples at every point.
fn metric_for(subject: &TaskSummary, summary: &Summary) -> Metric {
    let has_samples = |metric: &Metric| {
        let copies = tasks(summary).filter(|task| task.group == subject.group);
        copies.filter_map(|task| metric.of_task(task)).all(|value| !value.too_few)
    };
    match &subject.jobs {
        Some(jobs) if jobs.scheduled => [P99, P90]
            .map(|percentile| RESPONSE.at(percentile))
            .into_iter()
            .find(has_samples)
            .unwrap_or(RESPONSE.at(P50)),
        None if subject.records == Recording::Turns => GAP.at(P50),
        _ => throughput_of(subject),
    }
}

/// `None` if fewer than two points can be ranked.
pub(crate) fn best_and_worst(run: &Run, summary: &Summary) -> Option<String> {
    let subject = subject(run, summary)?;
    let (name, metric) = (&subject.group, metric_for(subject, summary));
    let ranked = summary.points.iter().filter_map(|point| {
        let copies = point.pooled.tasks.iter().filter(|(_, task)| task.group == *name);
        let entries = copies.filter_map(|(name, task)| {
            Some(RankedPoint { point, name, task, value: metric.of_task_or_zero(task)? })
        });
        entries.max_by(|a, b| a.cmp(b, metric))
    });
    let ranked = ranked.sorted_by(|a, b| a.cmp(b, metric)).collect_vec();
    let [best, .., worst] = &ranked[..] else { return None };

    let mut sentences = vec![format!(
        "{name} fared best {}, and worst {}.",
        best.describe(metric),
        worst.describe(metric)
    )];
    if !best.differs_from(worst, metric) {
        sentences.push("That difference cannot be told from noise.".into());
    } else if !best.differs_from(&ranked[1], metric) {
        sentences.push(format!(
            "The next best, {}, cannot be told from the best.",
            ranked[1].describe(metric)
        ));
    }
    // A solo run on a part of the GPU hides what giving up the rest costs.
    if [best, worst].iter().all(|entry| entry.task.sms_are.is_some())
        && let Some(whole) = ranked.iter().find(|entry| entry.task.sms_are.is_none())
        && let Some(baseline) = whole.baseline(metric)
    {
        sentences.push(format!("Where {}, it had {baseline}.", whole.point.params));
    }
    if subject.records == Recording::Turns {
        sentences.extend(
            findings::turns(worst.name, worst.task)
                .map(|turns| format!("At the worst point, {turns}")),
        );
    }
    let missed = ranked
        .iter()
        .filter(|entry| MISS_RATIO.of_task(entry.task).is_some_and(|ratio| ratio.value > 0.0));
    let missed = Some(missed.count()).filter(|&count| count > 0);
    sentences.extend(
        missed.map(|count| format!("It missed deadlines at {count} of {} points.", ranked.len())),
    );
    Some(sentences.join(" "))
}
