//! The plugin `stream_action`, as a sequence.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::scenario::{Benchmark, Dimensions, read};
use crate::steps::{copy, delay, kernel, sequence};
use crate::table::{TableBuilder, bytes, nanos, words};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Actions {
    #[serde(default)]
    use_null_stream: bool,
    actions: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    r#type: String,
    parameters: Option<Value>,
    label: Option<String>,
    #[serde(default)]
    delay: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
enum Action {
    Kernel {
        r#type: Option<Spin>,
        duration: f64,
        #[serde(default)]
        shared_memory_size: u32,
        block_count: Option<Dimensions>,
        thread_count: Option<Dimensions>,
    },
    Malloc {
        #[serde(default)]
        host: bool,
        size: u64,
    },
    Free {
        #[serde(default)]
        host: bool,
    },
    Memset {
        r#async: Option<bool>,
        size: u64,
    },
    Memcpy {
        r#async: Option<bool>,
        size: u64,
        direction: Direction,
    },
    Synchronize {
        #[serde(default)]
        device: bool,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Spin {
    TimerSpin,
    CounterSpin,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Direction {
    DeviceToDevice,
    DeviceToHost,
    HostToDevice,
}

pub(crate) fn work(benchmark: &Benchmark) -> Result<TableBuilder> {
    let Actions { use_null_stream, actions } = read(&benchmark.additional_info)?;
    // `allocations` has each allocation not yet freed: its step, and whether it is in host memory.
    let (mut steps, mut allocations) = (Vec::new(), Vec::new());
    for (place, entry) in actions.into_iter().enumerate() {
        let action = json!({ entry.r#type: entry.parameters.unwrap_or(json!({})) });
        let blocking = |asynchronous| (asynchronous == Some(false)).then_some("null");
        steps.extend(delay(entry.delay));
        let mut wait = None;
        let step = match read(&action).with_context(|| format!("actions[{place}]"))? {
            Action::Kernel { r#type, duration, shared_memory_size, block_count, thread_count } => {
                let blocks = block_count.as_ref().or(benchmark.block_count.as_ref());
                let threads = thread_count.as_ref().or(benchmark.thread_count.as_ref());
                let spin = kernel("spin", blocks, threads)
                    .with_optional("shared", words(shared_memory_size));
                match r#type {
                    Some(Spin::CounterSpin) => spin.with("iterations", duration as i64),
                    Some(Spin::TimerSpin) | None => spin.with("time", nanos(duration)),
                }
            }
            Action::Malloc { host, size } => {
                allocations.push((steps.len(), host));
                TableBuilder::of_kind("alloc")
                    .with("size", bytes(size))
                    .with_optional("pinned", host.then_some(true))
            }
            Action::Free { host } => {
                let latest = allocations
                    .iter()
                    .rposition(|&(_, own)| own == host)
                    .map(|at| allocations.remove(at));
                TableBuilder::of_kind("free")
                    .with_optional("pinned", host.then_some(true))
                    .with_optional("spare", latest.is_none().then_some(true))
            }
            Action::Memset { r#async, size } => TableBuilder::of_kind("memset")
                .with("size", bytes(size))
                .with_optional("stream", blocking(r#async)),
            Action::Memcpy { r#async, size, direction } => {
                let direction = match direction {
                    Direction::DeviceToDevice => "local",
                    Direction::DeviceToHost => "from",
                    Direction::HostToDevice => "to",
                };
                // Within the device, even a blocking copy does not make the host wait.
                wait = blocking(r#async).filter(|_| direction != "local");
                copy(bytes(size), direction).with_optional("stream", blocking(r#async))
            }
            Action::Synchronize { device } => {
                TableBuilder::of_kind("sync").with_optional("scope", device.then_some("device"))
            }
        };
        steps.push(step.with_optional("label", entry.label));
        steps.extend(wait.map(|stream| TableBuilder::of_kind("sync").with("stream", stream)));
    }
    for (step, _) in allocations {
        steps[step].0.insert("keep".into(), true.into());
    }
    Ok(sequence(steps).with_optional("stream", use_null_stream.then_some("null")))
}
