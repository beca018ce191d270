//! A run as a Perfetto trace: a track for each task and each SM, and counters for each GPU.
//!
//! The messages are those parts of Perfetto's `trace.proto` that are used, with its field numbers.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::io::Write;

use analysis::trace::{Span, TaskRecords};
use anyhow::Result;
use model::Nanos;
use model::rows::{BlockRow, TelemetryRow};
use model::run::{Recording, Run};
use prost::Message;
use records::RunFolder;

use crate::plots::trial::bar_meaning;

#[derive(Message)]
struct Packet {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    sequence: u32,
    #[prost(message, tag = "11")]
    event: Option<Event>,
    #[prost(message, tag = "60")]
    track: Option<Track>,
}

#[derive(Message)]
struct Track {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(uint64, optional, tag = "5")]
    parent: Option<u64>,
    #[prost(message, tag = "8")]
    counter: Option<()>,
}

#[derive(Message)]
struct Event {
    #[prost(message, repeated, tag = "4")]
    annotations: Vec<Annotation>,
    #[prost(int32, tag = "9")]
    kind: i32,
    #[prost(uint64, tag = "11")]
    track: u64,
    #[prost(string, tag = "23")]
    name: String,
    #[prost(double, optional, tag = "44")]
    value: Option<f64>,
}

#[derive(Message)]
struct Annotation {
    #[prost(int64, optional, tag = "4")]
    value: Option<i64>,
    #[prost(string, tag = "10")]
    name: String,
}

const BEGIN: i32 = 1;
const END: i32 = 2;
const COUNTER: i32 = 4;
const PACKET_FIELD: u32 = 1;

/// Slices on one track must not cross, so it has as many lanes as it needs. Perfetto draws those of
/// one name as one.
struct Lanes {
    name: String,
    parent: Option<u64>,
    /// When each lane is free, soonest first.
    free: BinaryHeap<Reverse<(Nanos, u64)>>,
}

impl Lanes {
    fn new(name: &str, parent: Option<u64>) -> Self {
        Self { name: name.into(), parent, free: BinaryHeap::new() }
    }
}

struct Writer<W> {
    out: W,
    buffer: Vec<u8>,
    tracks: u64,
    /// The host time at which the present trial started.
    start: Nanos,
}

impl<W: Write> Writer<W> {
    fn packet(&mut self, packet: Packet) -> Result<()> {
        self.buffer.clear();
        prost::encoding::message::encode(
            PACKET_FIELD,
            &Packet { sequence: 1, ..packet },
            &mut self.buffer,
        );
        Ok(self.out.write_all(&self.buffer)?)
    }

    fn track(&mut self, name: &str, parent: Option<u64>, counter: Option<()>) -> Result<u64> {
        self.tracks += 1;
        let track = Some(Track { uuid: self.tracks, name: name.into(), parent, counter });
        self.packet(Packet { track, ..Packet::default() }).map(|()| self.tracks)
    }

    fn event(&mut self, at: Nanos, event: Event) -> Result<()> {
        self.packet(Packet {
            timestamp: Some((self.start + at).unsigned()),
            event: Some(event),
            ..Packet::default()
        })
    }

    fn slice(
        &mut self,
        lanes: &mut Lanes,
        (from, to): Span,
        name: &str,
        numbers: &[(&str, i64)],
    ) -> Result<()> {
        let is_free = lanes.free.peek().is_some_and(|&Reverse((free, _))| free < self.start + from);
        let track = match is_free.then(|| lanes.free.pop()).flatten() {
            Some(Reverse((_, track))) => track,
            None => self.track(&lanes.name, lanes.parent, None)?,
        };
        lanes.free.push(Reverse((self.start + to, track)));
        let annotations = numbers
            .iter()
            .map(|&(name, value)| Annotation { name: name.into(), value: Some(value) })
            .collect();
        self.event(
            from,
            Event { kind: BEGIN, track, name: name.into(), annotations, value: None },
        )?;
        self.event(to.max(from), Event { kind: END, track, ..Event::default() })
    }

    fn task(&mut self, records: &TaskRecords, [jobs, activity]: &mut [Lanes; 2]) -> Result<()> {
        for job in records.jobs()?.filter(|_| !records.task.endless) {
            let span = (job.release - records.trial.start, job.done - records.trial.start);
            let name = match records.task.deadline_ns {
                _ if job.failure.is_some() => "failed job",
                _ if job.finished && records.task.records == Recording::Progress => {
                    "line of progress"
                }
                Some(deadline) if job.done - job.release > deadline => "missed job",
                _ if job.finished => "job",
                _ => "unfinished job",
            };
            let first_byte = job.first_byte.map(|time| ("first_byte_ns", (time - job.release).0));
            let failure = job.failure.map(|code| ("failure", code.into()));
            let numbers = [("job", job.job as i64)].into_iter().chain(first_byte).chain(failure);
            self.slice(jobs, span, name, &Vec::from_iter(numbers))?;
        }
        let (name, mut written) = (bar_meaning(records.evidence()?).0, Ok(()));
        records.activity(|span| {
            if written.is_ok() {
                written = self.slice(activity, span, name, &[]);
            }
        })?;
        written
    }
}

pub fn write(run: &Run, folder: &RunFolder, out: impl Write) -> Result<()> {
    let starts = run.starts();
    let mut writer = Writer { out, buffer: Vec::new(), tracks: 0, start: Nanos::ZERO };
    let (mut trials, mut tasks, mut sms, mut gpus) =
        (Lanes::new("trials", None), HashMap::new(), HashMap::new(), Vec::new());
    for gpu in &run.devices {
        let parent = Some(writer.track(&format!("{} {}", gpu.name, gpu.id), None, None)?);
        gpus.push((
            parent,
            [
                writer.track("SM clock (MHz)", parent, Some(()))?,
                writer.track("power (W)", parent, Some(()))?,
            ],
        ));
    }
    for (number, trial) in run.trials.iter().enumerate() {
        writer.start = Nanos(run.trials[0].start.0) + starts[number];
        let length = trial
            .tasks
            .iter()
            .filter_map(|task| task.outcome)
            .map(|outcome| outcome.ended - trial.start)
            .max();
        let name = format!(
            "{} {}",
            if trial.solo { "alone" } else { "together" },
            run.experiment.points[trial.point].params
        );
        writer.slice(
            &mut trials,
            (Nanos::ZERO, length.unwrap_or_default()),
            name.trim_end(),
            &[("trial", number as i64), ("repeat", trial.repeat.into())],
        )?;

        for records in TaskRecords::all(folder, number, trial)? {
            let name = &records.task.name;
            if !tasks.contains_key(name) {
                let parent = Some(writer.track(name, None, None)?);
                tasks.insert(name, ["jobs", "activity"].map(|lanes| Lanes::new(lanes, parent)));
            }
            writer.task(&records, tasks.get_mut(name).expect("it was just added"))?;
            let gpu = run
                .devices
                .iter()
                .position(|gpu| Some(gpu.id) == records.task.facts.gpu)
                .and_then(|index| gpus[index].0);
            for block in records.rows::<BlockRow>()? {
                let lanes = sms
                    .entry((gpu, block.sm))
                    .or_insert_with(|| Lanes::new(&format!("SM {:03}", block.sm), gpu));
                let numbers = [
                    ("job", block.job as i64),
                    ("step", block.step.into()),
                    ("block", block.block.into()),
                ];
                writer.slice(
                    lanes,
                    (records.at(block.start), records.at(block.end)),
                    name,
                    &numbers,
                )?;
            }
        }
        for (index, (_, counters)) in gpus.iter().enumerate() {
            for row in folder.rows::<TelemetryRow>(number, index)? {
                let values = [
                    row.sm_clock_mhz.map(f64::from),
                    row.power_mw.map(|milliwatts| f64::from(milliwatts) / 1e3),
                ];
                for (&track, value) in
                    counters.iter().zip(values).filter(|(_, value)| value.is_some())
                {
                    writer.event(
                        row.time - trial.start,
                        Event { kind: COUNTER, track, value, ..Event::default() },
                    )?;
                }
            }
        }
    }
    Ok(writer.out.flush()?)
}
