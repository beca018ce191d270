//! What one trial looked like over time, small enough to draw however long it was.

mod activity;
mod downsample;
mod job_order;
mod worst;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use model::rows::{BlockRow, JobRow, PageRow};
use model::run::Recording;
use model::{HostTime, Nanos};

pub use activity::{SpanKind, TaskRecords};
use downsample::Downsampler;
pub use downsample::{Group, Span, length};
use worst::Overlaps;
pub use worst::{Parts, WorstJob};

use crate::LatencyPriority;

/// The slowest jobs that are explained for a task, and the tasks that have any explained.
const WORST_JOBS: usize = 5;
const WORST_TASKS: usize = 8;
/// A trial with no more spans than this is drawn whole.
const MAX_SPANS_DRAWN_WHOLE: usize = 200;
/// Steps across a close-up of blocks or pages.
const BINS: usize = 512;

pub struct Lane {
    pub task: usize,
    pub evidence: SpanKind,
    pub whole: Vec<Group>,
    /// The groups that reach into the close-up.
    pub close: Vec<Group>,
}

/// The slowest job, or else the longest gap, of the tasks that matter most.
#[derive(Clone, Copy)]
pub struct Focus {
    pub task: usize,
    pub span: Span,
    pub is_job: bool,
}

pub struct Trace {
    pub lanes: Vec<Lane>,
    /// The slowest jobs, task by task, with each task's slowest first.
    pub worst: Vec<WorstJob>,
    pub whole: Span,
    pub focus: Option<Focus>,
    /// The window around the focus, or the whole trial if that can be read as it is.
    pub close_up: Span,
}

impl Trace {
    /// `limit` is how many spans a lane keeps exactly.
    pub fn read(tasks: &[TaskRecords], limit: usize) -> Result<Self> {
        let (mut responses, mut watched) = (BTreeMap::new(), Vec::new());
        let has_responses = |records: &TaskRecords| {
            !records.task.endless && records.task.records != Recording::Progress
        };
        for (index, records) in
            tasks.iter().enumerate().filter(|(_, records)| has_responses(records))
        {
            let (mut lane, mut slowest, start) =
                (Downsampler::new(limit), Vec::new(), records.trial.start);
            let mut scheduled = !records.task.open_ended;
            records.read_jobs(|job| {
                worst::keep_if_slow(&mut slowest, job, WORST_JOBS);
                scheduled &= job.scheduled;
                if scheduled && let Some(span) = response_of(&job, start) {
                    lane.add(span);
                }
            })?;
            let interest = LatencyPriority { victim: records.task.victim, scheduled };
            let longest = slowest
                .first()
                .filter(|_| !records.task.open_ended)
                .map(|job| job.done - job.release);
            watched.extend(longest.map(|longest| (interest, longest, index, slowest)));
            responses.extend(scheduled.then_some((index, lane.groups)));
        }
        watched.sort_by_key(|&(interest, longest, ..)| Reverse((interest, longest)));
        if watched.first().is_some_and(|(interest, ..)| interest.matters()) {
            watched.retain(|(interest, ..)| interest.matters());
        }
        let mut worst = Vec::new();
        for (_, _, index, slowest) in watched.into_iter().take(WORST_TASKS) {
            worst.extend(slowest.into_iter().map(|job| WorstJob::new(index, job, &tasks[index])));
        }
        let order = worst.iter().map(|job| job.task).dedup().collect_vec();

        worst.sort_by_key(|job| job.span.0);
        let mut lanes = Vec::new();
        for (task, records) in tasks.iter().enumerate() {
            let (mut lane, mut overlaps) =
                (Downsampler::new(limit), Overlaps::new(&mut worst, task));
            records.activity(|span| {
                lane.add(span);
                overlaps.add(span);
            })?;
            let evidence = records.evidence()?;
            overlaps.finish(evidence);
            let both = [
                responses.remove(&task).map(|whole| (SpanKind::Response, whole)),
                Some((evidence, lane.groups)),
            ];
            lanes.extend(both.into_iter().flatten().map(|(evidence, whole)| Lane {
                task,
                evidence,
                whole,
                close: Vec::new(),
            }));
        }
        worst.sort_by_key(|job| {
            (order.iter().position(|&task| task == job.task), Reverse(length(job.span)))
        });

        let totals = lanes.iter().filter_map(|lane| Group::of_all(&lane.whole)).collect_vec();
        let whole = (
            Nanos::ZERO,
            totals.iter().map(|all| all.span.1).max().unwrap_or_default().max(Nanos(1)),
        );
        let gaps = lanes.iter().filter_map(|lane| {
            let span = Group::of_all(&lane.whole)?.gap;
            (length(span) > Nanos::ZERO).then_some(Focus { task: lane.task, span, is_job: false })
        });
        let focus = gaps
            .chain(worst.first().map(|job| Focus { task: job.task, span: job.span, is_job: true }))
            .max_by_key(|own| (tasks[own.task].task.victim, own.is_job, length(own.span)));
        let close_up = match focus.filter(|_| {
            totals.iter().map(|all| all.count).sum::<u64>() > MAX_SPANS_DRAWN_WHOLE as u64
        }) {
            Some(Focus { span, .. }) => {
                let margin = (length(span) * 2).max(Nanos::micros(1));
                ((span.0 - margin).max(whole.0), (span.1 + margin).min(whole.1))
            }
            None => whole,
        };
        for lane in &mut lanes {
            lane.close = close_up_of(lane, &tasks[lane.task], close_up)?;
        }
        Ok(Self { lanes, worst, whole, focus, close_up })
    }
}

/// A job that failed has no response, and must not be drawn as a quick one.
fn response_of(job: &JobRow, start: HostTime) -> Option<Span> {
    job.failure.is_none().then(|| (job.release - start, job.done - start))
}

fn close_up_of(lane: &Lane, records: &TaskRecords, (from, to): Span) -> Result<Vec<Group>> {
    let mut close = Downsampler::new(MAX_SPANS_DRAWN_WHOLE * 2);
    let mut add = |span: Span| {
        if span.1 >= from && span.0 <= to {
            close.add(span);
        }
    };
    let start = records.trial.start;
    match lane.evidence {
        _ if lane.whole.iter().all(|group| group.count == 1) => {
            lane.whole.iter().for_each(|group| add(group.span))
        }
        SpanKind::Response => records
            .read_jobs(|job| response_of(&job, start).into_iter().for_each(&mut add))
            .map(drop)?,
        _ => records.activity(add)?,
    }
    Ok(close.groups)
}

/// Which of [`BINS`] equal steps across `window` holds `time`, or is nearest to it.
fn bin(time: Nanos, window: Span) -> usize {
    (((time - window.0).0 as f64 / length(window).0.max(1) as f64 * BINS as f64) as usize)
        .min(BINS - 1)
}

fn edge(bin: usize, window: Span) -> Nanos {
    window.0 + Nanos((length(window).0 as f64 * bin as f64 / BINS as f64) as i64)
}

/// A task's blocks within a window.
pub struct Occupancy {
    /// Each SM, and a stretch in which it held any of them. Even the shortest block shows, and
    /// long jobs that run back to back have a stretch each.
    pub stretches: Vec<(u32, Span)>,
    /// The longest block of the whole trial.
    pub longest: (u32, Span),
}

/// Empties the last step of a job that the next one follows at once, if it has steps to spare.
fn separate_jobs(jobs: &mut [Option<u64>; BINS]) {
    const SHORTEST: usize = 4;
    for next in SHORTEST..BINS {
        let job = jobs[next - 1];
        if jobs[next] > job && jobs[next - SHORTEST..next].iter().all(|&earlier| earlier == job) {
            jobs[next - 1] = None;
        }
    }
}

impl Occupancy {
    /// `None` if it recorded no block. There are about `limit` stretches at most.
    pub fn read(records: &TaskRecords, window: Span, limit: usize) -> Result<Option<Self>> {
        let (mut held, mut longest) = (BTreeMap::new(), None::<(u32, Span)>);
        records.read(|block: BlockRow| {
            let span = (records.at(block.start), records.at(block.end));
            longest = longest
                .filter(|&(_, kept)| length(kept) >= length(span))
                .or(Some((block.sm, span)));
            if span.1 >= window.0 && span.0 <= window.1 && span.0 <= span.1 {
                let bins = held.entry(block.sm).or_insert([None; BINS]);
                for latest_job in &mut bins[bin(span.0, window)..=bin(span.1, window)] {
                    *latest_job = Option::max(*latest_job, Some(block.job));
                }
            }
        })?;
        held.values_mut().for_each(separate_jobs);
        // Stretches closer than `bridge` steps become one.
        let stretches = |bridge: usize| {
            let of_sm = |(&sm, bins): (&u32, &[Option<u64>; BINS])| {
                let steps = bins.iter().positions(Option::is_some).map(|bin| (bin, bin + 1));
                let joined = steps
                    .coalesce(|a, b| if b.0 - a.1 < bridge { Ok((a.0, b.1)) } else { Err((a, b)) });
                joined.map(|(from, to)| (sm, (edge(from, window), edge(to, window)))).collect_vec()
            };
            held.iter().flat_map(of_sm).collect_vec()
        };
        let fitting = (0..=BINS.ilog2())
            .map(|power| stretches(1 << power))
            .find_or_last(|found| found.len() <= limit);
        Ok(longest.zip(fitting).map(|(longest, stretches)| Self { stretches, longest }))
    }
}

/// How many of a watched copy's pages had arrived at each step of `window`, since its start.
pub fn pages_arrived(records: &TaskRecords, window: Span) -> Result<Vec<(Nanos, u64)>> {
    let mut counts = [0; BINS];
    records.read(|page: PageRow| {
        let time = records.arrival(&page).map(|time| time - records.trial.start);
        time.filter(|time| (window.0..=window.1).contains(time))
            .inspect(|&time| counts[bin(time, window)] += 1);
    })?;
    let mut total = 0;
    let arrived = counts.iter().enumerate().map(|(bin, count)| {
        total += count;
        (edge(bin + 1, window), total)
    });
    Ok([(window.0, 0)].into_iter().chain(arrived).collect())
}
