//! Choosing the finding that a run's page leads with.

use analysis::{Measured, Statistic, Summary, TaskSummary};
use model::Nanos;

use crate::findings::{deadlines, others, slowdown, telling_ratio, turns};
use crate::format::{TOO_FEW, statistic};

/// A slowdown under this is less news than a missed deadline.
const NOTABLE: f64 = 1.1;

/// From the least to the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    Response,
    Wait,
    ScheduledResponse,
    SlightSlowdown,
    Misses,
    Slowdown,
    /// A greater share than alone.
    NewMisses,
}

/// What could be said of a task, each with its size among news of that sort.
fn news(point: &Measured, name: &str, task: &TaskSummary) -> [Option<(News, f64, String)>; 4] {
    let (jobs, alone) = (task.jobs.as_ref().filter(|_| !task.open_ended), task.alone.as_deref());
    let slowed = task.slowdown.as_ref().and_then(|own| {
        let ratio = telling_ratio(own).map(|(_, ratio)| ratio).or(own.throughput)?;
        let sort = if ratio < NOTABLE { News::SlightSlowdown } else { News::Slowdown };
        Some((sort, ratio, slowdown(name, task, &others(point, task))?))
    });
    let missed = jobs.and_then(|jobs| {
        let misses = jobs.deadline_misses.filter(|&misses| misses > 0)?;
        let words = deadlines(name, jobs, alone)?;
        let more = jobs.missed_share()?
            - alone.and_then(|alone| alone.jobs.as_ref()?.missed_share()).unwrap_or(1.0);
        Some(match &slowed {
            _ if more <= 0.0 => (News::Misses, misses as f64, words),
            Some((News::Slowdown, _, slowed)) => {
                (News::NewMisses, more, format!("{slowed} {words}"))
            }
            _ => (News::NewMisses, more, words),
        })
    });
    let waited = task
        .turns
        .as_ref()
        .filter(|own| task.jobs.is_none() && own.running_ns > Nanos::ZERO)
        .and_then(|own| {
            let gap = own.gap_ns.get(Statistic::P50).map_or(0.0, Nanos::as_secs);
            Some((News::Wait, gap, turns(name, task)?))
        });
    let took = jobs.and_then(|jobs| {
        let response = jobs.response_ns.as_ref();
        let [median, worst] = [Statistic::P50, Statistic::Max]
            .map(|which| statistic(response, which).replace(TOO_FEW, ""));
        let words = format!("The jobs of {name} took {median} (median), and {worst} at worst.");
        let sort = if jobs.scheduled { News::ScheduledResponse } else { News::Response };
        Some((sort, response?.get(Statistic::Max)?.as_secs(), words))
    });
    [slowed, missed, waited, took]
}

pub(super) fn headline(summary: &Summary) -> String {
    let all = summary.points.iter().flat_map(|point| {
        let tasks = point.pooled.tasks.iter();
        tasks
            .flat_map(|(name, task)| news(&point.pooled, name, task))
            .flatten()
            .map(move |own| (point, own))
    });
    match all.max_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))) {
        Some((point, (.., words))) if point.params.0.is_empty() => words,
        Some((point, (.., words))) => {
            format!("{}, where {}.", words.trim_end_matches('.'), point.params)
        }
        None => "No job or interval was recorded.".into(),
    }
}
