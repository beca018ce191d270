//! Which point of a sweep is best for the task that matters most, and which is worst.

use std::cmp::Ordering;

use analysis::Statistic::{P50, P90, P99};
use analysis::metrics::{
    Direction, FAILURE_RATIO, GAP, MISS_RATIO, Metric, RESPONSE, Unit, throughput_of,
};
use analysis::{PointSummary, Summary, TaskSummary, baselines, differ};
use itertools::Itertools;
use model::run::{Recording, Run};

use crate::findings::{self, baseline_of};
use crate::format::estimate;

/// The most tasks whose throughput the best point's sentence gives.
const MOST_OTHERS: usize = 2;

/// How the task fared at one point, with its copies pooled.
#[derive(Clone, Copy)]
struct RankedPoint<'a> {
    number: usize,
    point: &'a PointSummary,
    task: &'a TaskSummary,
    value: f64,
}

impl RankedPoint<'_> {
    /// Whether any job failed, and whether it was starved.
    fn shortfalls(&self) -> (bool, bool) {
        (self.task.has_failed_jobs(), self.task.is_starved())
    }

    /// From the best to the worst: by its shortfalls, then by missed deadlines, and then by `metric`.
    fn cmp(&self, other: &Self, metric: Metric) -> Ordering {
        let badness = |own: &Self| {
            let share = |metric: Metric| metric.of_task(own.task).map_or(0.0, |share| share.value);
            let sign = if metric.direction == Direction::HigherIsBetter { -1.0 } else { 1.0 };
            (own.shortfalls(), share(MISS_RATIO), share(FAILURE_RATIO), sign * own.value)
        };
        badness(self).partial_cmp(&badness(other)).unwrap_or(Ordering::Equal)
    }

    /// Whether the two differ by more than noise.
    fn differs_from(&self, other: &Self, metric: Metric) -> bool {
        let differs_in = |metric: Metric| {
            let [own, theirs] = [self, other].map(|entry| metric.of_task_or_zero(entry.task));
            own.zip(theirs).is_some_and(|(own, theirs)| differ(metric, own, theirs))
        };
        self.shortfalls() != other.shortfalls()
            || [metric, MISS_RATIO, FAILURE_RATIO].into_iter().any(differs_in)
    }

    fn baseline(&self, metric: Metric) -> Option<String> {
        let alone = metric.alone().of_task(self.task)?;
        let whose = if self.task.copies > Some(1) { " for one copy" } else { "" };
        Some(format!("{}{whose} {}", estimate(alone, metric.unit), baseline_of(self.task)))
    }

    /// Such as `a response p99 of 2.1 ms (106 us alone on the whole GPU)`.
    fn outcome(&self, metric: Metric) -> String {
        let value = match metric.of_task(self.task) {
            Some(value) => format!("a {} of {}", metric.words(), estimate(value, metric.unit)),
            None if self.task.jobs.is_some() => "too little progress to measure".into(),
            None => "no gap".into(),
        };
        let copies = self
            .task
            .copies
            .filter(|&copies| copies > 1)
            .map(|copies| format!(" over its {copies} copies"));
        let baseline = self.baseline(metric).map(|baseline| format!(" ({baseline})"));
        let jobs = self.task.jobs.as_ref();
        let misses = jobs.and_then(|jobs| {
            let misses = jobs.deadline_misses.filter(|&misses| misses > 0)?;
            Some(format!(" and {misses} of {} deadlines missed", jobs.deadlines?))
        });
        let failed = jobs.and_then(|jobs| {
            let failed = jobs.failed_jobs.filter(|&failed| failed > 0)?;
            Some(format!(" and {failed} of {} jobs failed", jobs.jobs))
        });
        [Some(value), copies, baseline, misses, failed].into_iter().flatten().collect()
    }

    fn describe(&self, metric: Metric) -> String {
        format!("where {}, with {}", self.point.params, self.outcome(metric))
    }

    /// Such as `, while train kept 61.0% of its throughput (41.2 jobs/s alone on the whole GPU)`.
    fn cost_to_others(&self, run: &Run, summary: &Summary) -> String {
        let pooled = &self.point.pooled;
        let others = pooled.contenders_of(self.task).filter_map(|name| pooled.task_or_group(name));
        let kept =
            others.filter(|other| other.is_back_to_back()).take(MOST_OTHERS).filter_map(|other| {
                let baseline = baselines(run, summary, &other.group)[self.number]?;
                let metric = throughput_of(other);
                Some(format!(
                    "{} kept {} of its throughput ({} {})",
                    other.group,
                    estimate(baseline.share_kept(other)?, Unit::Share),
                    estimate(metric.of_task(baseline.measured())?, metric.unit),
                    findings::name_baseline(baseline)
                ))
            });
        let kept = kept.collect_vec();
        if kept.is_empty() { String::new() } else { format!(", while {}", kept.join(" and ")) }
    }
}

fn tasks(summary: &Summary) -> impl Iterator<Item = &TaskSummary> + Clone {
    summary.points.iter().flat_map(|point| point.pooled.by_group())
}

/// The task that the file asks about: the first that an expectation names, or else the first of
/// those whose latency matters most.
fn subject<'a>(run: &Run, summary: &'a Summary) -> Option<&'a TaskSummary> {
    let points_with = tasks(summary).map(|task| &task.group).counts();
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
        let at_points = tasks(summary).filter(|task| task.group == subject.group);
        at_points.filter_map(|task| metric.of_task(task)).all(|value| !value.too_few)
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
    let measured = summary.points.iter().enumerate().filter_map(|(number, point)| {
        let task = point.pooled.task_or_group(name)?;
        // A program that was starved may show no throughput at all, and still has its place.
        let value = metric
            .of_task_or_zero(task)
            .map(|own| own.value)
            .or(task.is_starved().then_some(0.0))?;
        Some(RankedPoint { number, point, task, value })
    });
    let measured = measured.sorted_by(|a, b| a.cmp(b, metric)).collect_vec();
    if measured.len() < 2 {
        return None;
    }
    // Having no other task is a baseline and not a way of sharing, unless the whole sweep is so.
    let (alone, shared): (Vec<RankedPoint>, Vec<RankedPoint>) =
        measured.iter().partition(|entry| entry.point.pooled.has_only(entry.task));
    let (alone, ranked) = if shared.is_empty() { (shared, alone) } else { (alone, shared) };
    let (best, worst) = (ranked.first()?, ranked.last()?);

    let cost = best.cost_to_others(run, summary);
    let mut sentences = vec![match ranked.len() {
        1 => format!("Where {}, {name} had {}{cost}.", best.point.params, best.outcome(metric)),
        _ => format!(
            "{name} fared best {}{cost}, and worst {}.",
            best.describe(metric),
            worst.describe(metric)
        ),
    }];
    const NOISE: &str = "That difference cannot be told from noise.";
    if let Some(next) = ranked.get(1) {
        if !best.differs_from(worst, metric) {
            sentences.push(NOISE.into());
        } else if !best.differs_from(next, metric) {
            sentences.push(format!(
                "The next best, {}, cannot be told from the best.",
                next.describe(metric)
            ));
        }
    }
    let of_best = baselines(run, summary, name)[best.number];
    let is_of_best =
        |entry: &&RankedPoint| of_best.is_some_and(|own| std::ptr::eq(own.point, entry.point));
    if let Some(alone) = alone.iter().find_or_first(is_of_best) {
        sentences.push(format!(
            "With no other task, where {}, it had {}.",
            alone.point.params,
            alone.outcome(metric)
        ));
        if ranked.len() == 1 && !best.differs_from(alone, metric) {
            sentences.push(NOISE.into());
        }
    }
    // A solo run on a part of the GPU hides what giving up the rest costs.
    if [best, worst].iter().all(|entry| entry.task.part_of_gpu().is_some())
        && let Some(whole) = ranked.iter().find(|entry| entry.task.part_of_gpu().is_none())
        && let Some(baseline) = whole.baseline(metric)
    {
        sentences.push(format!("Where {}, it had {baseline}.", whole.point.params));
    }
    if subject.records == Recording::Turns {
        sentences.extend(
            findings::turns(name, worst.task).map(|turns| format!("At the worst point, {turns}")),
        );
    }
    let missed = ranked
        .iter()
        .filter(|entry| MISS_RATIO.of_task(entry.task).is_some_and(|ratio| ratio.value > 0.0));
    let missed = Some(missed.count()).filter(|&count| count > 0);
    let points = if alone.is_empty() { "points" } else { "points with other tasks" };
    sentences.extend(
        missed
            .filter(|_| ranked.len() > 1)
            .map(|count| format!("It missed deadlines at {count} of {} {points}.", ranked.len())),
    );
    Some(sentences.join(" "))
}
