//! Run folders made by hand. Each trial lasts a second unless a task says otherwise, and times are given in microseconds.

use std::path::Path;

use model::expect::Expectation;
use model::facts::{DeviceId, SmGrant};
use model::rows::{BlockRow, IntervalRow, JobRow, Rows};
use model::run::{Params, Point, Recording, Run, TaskOutcome, TaskRun, Trial};
use model::{GpuTime, HostTime, Nanos};
use records::{RunFolder, TaskWriter};
use serde_json::{Value, json};

use crate::support::Lab;

const LENGTH: i64 = 1_000_000;
const SPIN: (&str, Recording) = ("spin", Recording::Iterations);
const MONITOR: (&str, Recording) = ("monitor", Recording::Turns);

#[derive(Clone, Default)]
pub(crate) struct Made {
    pub(crate) task: TaskRun,
    pub(crate) jobs: Vec<JobRow>,
    intervals: Vec<IntervalRow>,
    blocks: Vec<BlockRow>,
    alone: Option<Box<Made>>,
    end: Option<i64>,
}

impl Made {
    /// Gives it one block, from the trial's start.
    pub(crate) fn with_block(mut self, device: u16, sm: u32, took: i64) -> Self {
        self.task.facts.gpu = Some(DeviceId::Ordinal(device));
        self.blocks.push(BlockRow { job: 0, step: 0, block: 0, sm, start: gpu(0), end: gpu(took) });
        self
    }

    /// Puts it on the whole of GPU 0, or on so many SMs of its own.
    pub(crate) fn on_gpu(mut self, sms: Option<u32>) -> Self {
        let facts = &mut self.task.facts;
        (facts.gpu, facts.sms, facts.sms_are) =
            (Some(DeviceId::Ordinal(0)), sms, sms.map(|_| SmGrant::Own));
        self
    }

    /// `count` copies of it.
    pub(crate) fn copies(self, count: usize) -> Vec<Self> {
        let copy = |number| {
            let name = format!("{}-{number}", self.task.group);
            Self { task: TaskRun { name, ..self.task.clone() }, ..self.clone() }
        };
        (0..count).map(copy).collect()
    }

    pub(crate) fn victim(mut self, mut alone: Self) -> Self {
        (self.task.victim, alone.task.victim) = (true, true);
        Self { alone: Some(alone.into()), ..self }
    }
}

fn host(micros: i64) -> HostTime {
    HostTime(micros * 1_000)
}

fn gpu(micros: i64) -> GpuTime {
    GpuTime(micros as u64 * 1_000)
}

fn named(name: &str, (kind, records): (&str, Recording)) -> TaskRun {
    TaskRun {
        records,
        name: name.into(),
        group: name.into(),
        kind: kind.into(),
        ..TaskRun::default()
    }
}

fn job(job: i64, release: i64, took: i64) -> JobRow {
    let (done, finished) = (host((release + took).min(LENGTH)), release + took <= LENGTH);
    JobRow {
        issue: Some(host(release)),
        done,
        finished,
        ..JobRow::released(job as u64, host(release))
    }
}

/// `count` evenly spaced jobs with a deadline of 4 ms, each of which takes what `took` gives for it.
pub(crate) fn periodic(name: &str, count: i64, took: impl Fn(i64) -> i64) -> Made {
    let jobs = (0..count).map(|place| job(place, place * LENGTH / count, took(place))).collect();
    let task = TaskRun { deadline_ns: Some(Nanos::millis(4)), ..named(name, SPIN) };
    Made { task, jobs, ..Made::default() }
}

pub(crate) fn back_to_back(name: &str, took: i64) -> Made {
    let releases = (0..).zip((0..LENGTH).step_by(took as usize));
    let jobs =
        releases.map(|(place, release)| JobRow { scheduled: false, ..job(place, release, took) });
    Made { task: named(name, SPIN), jobs: jobs.collect(), ..Made::default() }
}

/// Jobs that are served in turn until `end`, each for what `took` gives. They are released with this
/// `period`, which is their deadline too, or else back to back.
pub(crate) fn queued(name: &str, period: Option<i64>, took: impl Fn(i64) -> i64, end: i64) -> Made {
    let mut free = 0;
    let jobs = (0..).map_while(|place| {
        let release =
            Some(period.map_or(free, |period| place * period)).filter(|&own| own < end)?;
        let (start, held_up) = (free.max(release), free > release);
        free = start + took(place);
        Some(JobRow {
            issue: (start < end).then(|| host(start)),
            done: host(free.min(end)),
            finished: free <= end,
            scheduled: period.is_some(),
            held_up,
            ..JobRow::released(place as u64, host(release))
        })
    });
    let task = TaskRun { deadline_ns: period.map(Nanos::micros), ..named(name, SPIN) };
    Made { task, jobs: jobs.collect(), end: Some(end), ..Made::default() }
}

/// Ten seconds of requests to the task `server`, with a deadline of 500 ms. `reply` gives how long each
/// takes, and why it fails if it does. A reply's first byte comes after 1 ms.
pub(crate) fn requests(
    name: &str,
    releases: impl IntoIterator<Item = i64>,
    reply: impl Fn(i64) -> (i64, Option<u32>),
) -> Made {
    const END: i64 = 10 * LENGTH;
    let row = |(release, place): (i64, i64)| {
        let (took, failure) = reply(place);
        let finished = release + took <= END;
        JobRow {
            issue: Some(host(release)),
            done: host(END.min(release + took)),
            finished,
            first_byte: finished.then(|| host(release + took.min(1_000))),
            failure: failure.filter(|_| finished),
            ..JobRow::released(place as u64, host(release))
        }
    };
    let mut jobs =
        Vec::from_iter(releases.into_iter().take_while(|&own| own < END).zip(0..).map(row));
    jobs.sort_by_key(|job| (!job.finished, job.done, job.job));
    let task = TaskRun {
        deadline_ns: Some(Nanos::millis(500)),
        server: Some("server".into()),
        ..named(name, ("http", Recording::Requests))
    };
    Made { task, jobs, end: Some(END), ..Made::default() }
}

/// A program that runs for ten seconds, and records nothing.
pub(crate) fn program(name: &str) -> Made {
    let task = TaskRun { open_ended: true, ..named(name, ("command", Recording::Jobs)) };
    let jobs = vec![JobRow { scheduled: false, done: host(10 * LENGTH), ..job(0, 0, i64::MAX) }];
    Made { task, jobs, end: Some(10 * LENGTH), ..Made::default() }
}

/// A program that prints a line at each of `times`, for every `work` jobs.
pub(crate) fn progress(name: &str, times: impl IntoIterator<Item = i64>, work: u64) -> Made {
    let mut before = 0;
    let line = |(time, place): (i64, i64)| JobRow {
        scheduled: false,
        done: host(time),
        finished: true,
        work: (place > 0).then_some(work),
        ..job(place, std::mem::replace(&mut before, time), 0)
    };
    let mut made = program(name);
    (made.task.records, made.jobs) =
        (Recording::Progress, times.into_iter().zip(0..).map(line).collect());
    made
}

/// Adds an expectation on `metric` at every point, or over the point `baseline` at every other.
pub(crate) fn expect(
    folder: &RunFolder,
    metric: &str,
    min: Option<f64>,
    max: Option<f64>,
    baseline: Option<usize>,
) {
    let mut run = folder.load::<Run>().unwrap();
    let (task, path) = metric.split_once('.').unwrap();
    let points: Vec<_> =
        (0..run.experiment.points.len()).filter(|&own| Some(own) != baseline).collect();
    run.experiment.expectations.push(Expectation {
        metric: metric.into(),
        task: Some(task.into()),
        path: path.into(),
        min,
        max,
        claim: None,
        relation: None,
        controls: Vec::new(),
        baselines: points.iter().filter_map(|&point| Some((point, baseline?))).collect(),
        points,
    });
    folder.save(&run).unwrap();
}

/// It runs in each of `turns`.
pub(crate) fn monitor(name: &str, turns: impl IntoIterator<Item = (i64, i64)>) -> Made {
    let row = |((from, to), index)| IntervalRow {
        index,
        start: gpu(from),
        end: gpu(to),
        first: index == 0,
        last: false,
    };
    let mut task = TaskRun { endless: true, ..named(name, MONITOR) };
    (task.facts.threshold_ns, task.facts.core) = (Some(Nanos::micros(1)), Some(0));
    Made { task, intervals: turns.into_iter().zip(0..).map(row).collect(), ..Made::default() }
}

/// `points` are each one's swept values, and its tasks in each repeat.
pub(crate) fn record_sweep(
    lab: &Lab,
    name: &str,
    points: Vec<(Value, Vec<Vec<Made>>)>,
) -> RunFolder {
    let like = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/deadline");
    let mut run = RunFolder::at(&like).load::<Run>().unwrap();
    let (folder, like) = (RunFolder::create(&lab.path(name)).unwrap(), run.trials.remove(0));
    (run.trials, run.experiment.points) = (Vec::new(), Vec::new());
    for (point, (params, repeats)) in points.into_iter().enumerate() {
        let params = Params(serde_json::from_value(params).unwrap());
        run.experiment.points.push(Point { params, ..Point::default() });
        for (tasks, repeat) in repeats.into_iter().zip(0..) {
            let with_server = |victim: &Made| {
                let alone = victim.alone.as_deref()?;
                let own = tasks.iter().filter_map(|other| match &other.task.name {
                    name if *name == victim.task.name => Some(alone.clone()),
                    name => (Some(name) == victim.task.server.as_ref()).then(|| other.clone()),
                });
                Some((true, own.collect()))
            };
            let solos = tasks.iter().filter_map(with_server);
            for (solo, tasks) in [(false, tasks.clone())].into_iter().chain(solos) {
                let write = |(index, made): (usize, Made)| {
                    let mut writer = TaskWriter::new(&folder, run.trials.len(), index).unwrap();
                    let Made { task, jobs, intervals, blocks, end, .. } = made;
                    writer.pending = Rows { jobs, intervals, blocks, ..Rows::default() };
                    let [job_rows, interval_rows, page_rows] = writer.finish().unwrap();
                    let outcome = TaskOutcome {
                        ended: host(end.unwrap_or(LENGTH)),
                        dropped_records: 0,
                        job_rows,
                        interval_rows,
                        page_rows,
                    };
                    TaskRun { outcome: Some(outcome), ..task }
                };
                let tasks: Vec<_> = tasks.into_iter().enumerate().map(write).collect();
                let gpus = tasks.iter().filter_map(|task| task.facts.gpu);
                let clocks = gpus.map(|gpu| (gpu, model::clock::ClockMap::IDENTITY)).collect();
                run.trials.push(Trial {
                    point,
                    repeat,
                    solo,
                    start: host(0),
                    clocks,
                    tasks,
                    ..like.clone()
                });
            }
        }
    }
    folder.save(&run).unwrap();
    folder
}

pub(crate) fn record(lab: &Lab, name: &str, tasks: Vec<Made>) -> RunFolder {
    record_sweep(lab, name, vec![(json!({}), vec![tasks])])
}
