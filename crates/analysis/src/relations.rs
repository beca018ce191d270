//! Orderings and overlaps between the tasks of one trial.

use anyhow::Result;
use itertools::Itertools;
use model::Nanos;
use model::expect::{Edge, Moment, Relation};
use model::rows::{BlockRow, JobRow};

use crate::trace::{Span, TaskRecords, length};

/// A task, or all its copies.
fn named<'a>(tasks: &'a [TaskRecords], name: &'a str) -> impl Iterator<Item = &'a TaskRecords<'a>> {
    tasks.iter().filter(move |records| records.task.name == name || records.task.group == name)
}

/// Hands `take` its blocks if it recorded them, or else its stamped jobs, or else its activity.
fn spans(records: &TaskRecords, mut take: impl FnMut(Span)) -> Result<()> {
    if records.read(|block: BlockRow| take((records.at(block.start), records.at(block.end))))? > 0 {
        return Ok(());
    }
    let mut stamped =
        records.rows::<JobRow>()?.filter_map(|job| job.device_start.zip(job.device_end)).peekable();
    if stamped.peek().is_none() {
        return records.activity(take);
    }
    stamped.for_each(|(start, end)| take((records.at(start), records.at(end))));
    Ok(())
}

fn time_of(tasks: &[TaskRecords], Moment { task, edge }: &Moment) -> Result<Option<Nanos>> {
    let mut found: Option<Nanos> = None;
    for records in named(tasks, task) {
        // What the trial's end cut short has no last start, and no end.
        let (jobs, finished) = records.rows::<JobRow>()?.fold((0, 0), |(all, finished), job| {
            (all + 1, finished + u64::from(job.finished && job.failure.is_none()))
        });
        if matches!(edge, Edge::LastStart | Edge::End)
            && finished < records.task.planned_jobs.unwrap_or(jobs)
        {
            return Ok(None);
        }
        spans(records, |(start, end)| {
            let (time, pick): (_, fn(_, _) -> _) = match edge {
                Edge::Start => (start, Nanos::min),
                Edge::LastStart => (start, Nanos::max),
                Edge::FirstEnd => (end, Nanos::min),
                Edge::End => (end, Nanos::max),
            };
            found = Some(found.map_or(time, |found| pick(found, time)));
        })?;
    }
    Ok(found)
}

/// When a task or any of its copies was at work, in order and with no two spans touching.
fn at_work(tasks: &[TaskRecords], name: &str) -> Result<Vec<Span>> {
    let mut all = Vec::new();
    named(tasks, name).try_for_each(|records| records.activity(|span| all.push(span)))?;
    let joined = all
        .into_iter()
        .sorted()
        .coalesce(|a, b| if b.0 <= a.1 { Ok((a.0, a.1.max(b.1))) } else { Err((a, b)) });
    Ok(joined.collect())
}

fn overlap(a: &[Span], b: &[Span]) -> Nanos {
    let (mut sum, mut reached) = (Nanos::ZERO, Nanos(i64::MIN));
    for &(from, to) in a.iter().merge(b) {
        sum += length((from, to.min(reached))).max(Nanos::ZERO);
        reached = reached.max(to);
    }
    sum
}

/// `None` if a task has no record of it.
pub(crate) fn measure(relation: &Relation, tasks: &[TaskRecords]) -> Result<Option<Nanos>> {
    Ok(match relation {
        Relation::Order([first, second]) => {
            time_of(tasks, first)?.zip(time_of(tasks, second)?).map(length)
        }
        Relation::Overlap([a, b]) => {
            let (a, b) = (at_work(tasks, a)?, at_work(tasks, b)?);
            (!a.is_empty() && !b.is_empty()).then(|| overlap(&a, &b))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overlap_is_the_time_in_both() {
        let spans = |all: &[(i64, i64)]| {
            all.iter().map(|&(from, to)| (Nanos(from), Nanos(to))).collect_vec()
        };
        let long = spans(&[(0, 100), (200, 300)]);
        assert_eq!(overlap(&long, &spans(&[(10, 20), (90, 210), (290, 400)])), Nanos(40));
        assert_eq!(overlap(&long, &spans(&[(100, 200)])), Nanos::ZERO);
    }
}
