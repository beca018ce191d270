//! The answer that a run's page and its text lead with.

use analysis::{Measured, PointSummary, Statistic, Summary, TaskSummary};
use itertools::Itertools;
use model::Nanos;
use model::run::Run;

use crate::findings::{deadlines, others, slowdown, starvation, telling_ratio, turns};
use crate::format::{TOO_FEW, statistic};
use crate::{ranking, verdicts};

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
        let (which, ratio) = telling_ratio(own)?;
        let is_notable =
            task.is_starved() || (ratio.value >= NOTABLE && !own.within_noise.contains(&which));
        let sort = if is_notable { News::Slowdown } else { News::SlightSlowdown };
        Some((sort, ratio.value, slowdown(name, task, &others(point, task))?))
    });
    let missed = jobs.and_then(|jobs| {
        let misses = jobs.deadline_misses.filter(|&misses| misses > 0)?;
        let words = deadlines(name, jobs, alone)?;
        let more = jobs.miss_ratio?
            - alone.and_then(|alone| alone.jobs.as_ref()?.miss_ratio).unwrap_or(1.0);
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

/// The greatest news of any task at any point.
fn greatest_news(summary: &Summary) -> String {
    let all = summary.points.iter().flat_map(|point| {
        point.pooled.tasks.iter().flat_map(move |(name, task)| {
            news(&point.pooled, name, task).into_iter().flatten().map(move |own| (point, name, own))
        })
    });
    let greatest = all.max_by(|(.., a), (.., b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let Some((PointSummary { params, pooled, .. }, name, (.., words))) = greatest else {
        return "No job or interval was recorded.".into();
    };
    let place = (!params.0.is_empty()).then(|| format!("Where {params}:"));
    place.into_iter().chain([words]).chain(starvation(name, &pooled.tasks[name])).join(" ")
}

/// How many points of a sweep fail, or how many expectations of a single point.
fn failures(summary: &Summary) -> Option<String> {
    let (points, expectations) = (summary.points.len(), summary.expectations.len());
    let failing =
        (0..points).filter(|&point| !verdicts::failed_at(summary, point).is_empty()).count();
    let failed = summary.expectations.iter().filter(|verdict| !verdict.passed).count();
    match () {
        () if points > 1 && failing > 0 => {
            Some(format!("An expectation fails at {failing} of {points} points."))
        }
        () if failed > 0 => Some(format!("{failed} of {expectations} expectations failed.")),
        () => (points > 1 && expectations > 0).then(|| "No point fails an expectation.".into()),
    }
}

pub(crate) fn headline(run: &Run, summary: &Summary) -> String {
    // The points of a claim and of its control are no rivals, so they are not ranked.
    if summary.expectations.iter().any(|verdict| verdict.control_failed.is_some()) {
        let passed = summary.expectations.iter().filter(|verdict| verdict.passed).count();
        return format!("{passed} of {} expectations passed.", summary.expectations.len());
    }
    let answer = ranking::best_and_worst(run, summary).unwrap_or_else(|| greatest_news(summary));
    [answer].into_iter().chain(failures(summary)).join(" ")
}
