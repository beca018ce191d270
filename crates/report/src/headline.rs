//! The answer that a run's page and its text lead with.

use analysis::metrics::Unit;
use analysis::{Measured, PointSummary, Statistic, Summary, TaskSummary};
use itertools::Itertools;
use model::Nanos;
use model::run::{Recording, Run};

use crate::findings::{self, deadlines, others, reported_ratio, slowdown, starvation, turns};
use crate::format::{TOO_FEW, quantity, statistic};
use crate::{ranking, verdicts};

/// A slowdown under this ranks below a missed deadline.
const NOTABLE: f64 = 1.1;

/// The kinds of finding that can be the headline, from the lowest priority to the highest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Progress,
    Response,
    Wait,
    ScheduledResponse,
    SlightSlowdown,
    Misses,
    Slowdown,
    /// A greater share of deadlines was missed than alone.
    NewMisses,
    FailedJobs,
}

/// The findings about a task. Each has a size, which ranks it among those of its priority.
fn candidates(
    point: &Measured,
    name: &str,
    task: &TaskSummary,
) -> [Option<(Priority, f64, String)>; 6] {
    let (jobs, alone) = (task.jobs.as_ref().filter(|_| !task.open_ended), task.alone.as_deref());
    let slowed = task.slowdown.as_ref().and_then(|ratios| {
        let (which, ratio) = reported_ratio(task)?;
        let is_notable =
            task.is_starved() || (ratio.value >= NOTABLE && !ratios.within_noise.contains(&which));
        let priority = if is_notable { Priority::Slowdown } else { Priority::SlightSlowdown };
        Some((priority, ratio.value, slowdown(name, task, &others(point, task))?))
    });
    let missed = jobs.and_then(|jobs| {
        let misses = jobs.deadline_misses.filter(|&misses| misses > 0)?;
        let words = deadlines(name, jobs, alone)?;
        let more = jobs.miss_ratio?
            - alone.and_then(|alone| alone.jobs.as_ref()?.miss_ratio).unwrap_or(1.0);
        Some(match &slowed {
            _ if more <= 0.0 => (Priority::Misses, misses as f64, words),
            Some((Priority::Slowdown, _, slowed)) => {
                (Priority::NewMisses, more, format!("{slowed} {words}"))
            }
            _ => (Priority::NewMisses, more, words),
        })
    });
    let waited = task
        .turns
        .as_ref()
        .filter(|turns| task.jobs.is_none() && turns.running_ns > Nanos::ZERO)
        .and_then(|recorded| {
            let gap = recorded.gap_ns.get(Statistic::P50).map_or(0.0, Nanos::as_secs);
            Some((Priority::Wait, gap, turns(name, task)?))
        });
    let responded = jobs.and_then(|jobs| {
        let response = jobs.response_ns.as_ref();
        let [median, worst] = [Statistic::P50, Statistic::Max]
            .map(|which| statistic(response, which).replace(TOO_FEW, ""));
        let words = format!("The jobs of {name} took {median} (median), and {worst} at worst.");
        let priority =
            if jobs.scheduled { Priority::ScheduledResponse } else { Priority::Response };
        Some((priority, response?.get(Statistic::Max)?.as_secs(), words))
    });
    let failed = jobs.and_then(|jobs| {
        Some((Priority::FailedJobs, jobs.failure_ratio?, findings::failures(name, task)?))
    });
    let progressed =
        task.jobs.as_ref().filter(|_| task.records == Recording::Progress).and_then(|jobs| {
            Some(match jobs.jobs_per_s {
                Some(rate) => (
                    Priority::Progress,
                    rate,
                    format!("{name} ran at {}.", quantity(rate, Unit::JobsPerS)),
                ),
                // A victim that shows no progress has no slowdown, but must not pass for unharmed.
                None if task.victim => (Priority::Slowdown, f64::INFINITY, starvation(name, task)?),
                None => (Priority::Progress, 0.0, starvation(name, task)?),
            })
        });
    [slowed, missed, waited, responded, failed, progressed]
}

/// The highest-ranked finding about any task at any point.
fn top_finding(summary: &Summary) -> String {
    let all = summary.points.iter().flat_map(|point| {
        point.pooled.tasks.iter().flat_map(move |(name, task)| {
            candidates(&point.pooled, name, task)
                .into_iter()
                .flatten()
                .map(move |finding| (point, name, finding))
        })
    });
    let top = all.max_by(|(.., a), (.., b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let Some((PointSummary { params, pooled, .. }, name, (.., words))) = top else {
        return "No job or interval was recorded.".into();
    };
    let location = (!params.0.is_empty()).then(|| format!("Where {params}:"));
    location
        .into_iter()
        .chain([words])
        .chain(starvation(name, &pooled.tasks[name]))
        .dedup()
        .join(" ")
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
    // The points of a claim and of its control are not alternatives, so they are not ranked.
    if summary.expectations.iter().any(|verdict| verdict.control_failed.is_some()) {
        let passed = summary.expectations.iter().filter(|verdict| verdict.passed).count();
        return format!("{passed} of {} expectations passed.", summary.expectations.len());
    }
    let answer = ranking::best_and_worst(run, summary).unwrap_or_else(|| top_finding(summary));
    [answer].into_iter().chain(failures(summary)).join(" ")
}
