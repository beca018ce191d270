//! From a scenario of cuda_scheduling_examiner to the text of an experiment file.

mod actions;
mod plugins;
mod scenario;
mod steps;
mod table;
mod unique_keys;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use scenario::{Benchmark, Scenario};
use table::{TableBuilder, seconds};

struct Task {
    label: String,
    keys: TableBuilder,
    on_gpu: bool,
    device: u32,
    inherited: InheritedSettings,
}

/// The settings that a benchmark inherits from the `task_host` plugins that it is nested in.
#[derive(Clone, Copy, Default)]
struct InheritedSettings {
    process: usize,
    release: f64,
    mps_percentage: Option<f64>,
}

#[derive(Default)]
struct Tasks {
    all: Vec<Task>,
    processes: usize,
    has_lockstep: bool,
}

impl Tasks {
    fn add_scenario(&mut self, scenario: &Scenario, inherited: InheritedSettings) -> Result<()> {
        ensure!(!scenario.benchmarks.is_empty(), "there are no benchmarks");
        ensure!(
            !(scenario.sync_every_iteration && self.has_lockstep),
            "only one host can have `sync_every_iteration`, since an experiment has one `lockstep`"
        );
        self.has_lockstep |= scenario.sync_every_iteration;
        scenario.benchmarks.iter().enumerate().try_for_each(|(place, benchmark)| {
            self.add(scenario, benchmark, inherited).with_context(|| format!("benchmarks[{place}]"))
        })
    }

    fn add(
        &mut self,
        scenario: &Scenario,
        benchmark: &Benchmark,
        mut inherited: InheritedSettings,
    ) -> Result<()> {
        inherited.release += benchmark.release_time;
        if scenario.use_processes {
            self.processes += 1;
            inherited.process = self.processes;
            inherited.mps_percentage = benchmark.mps_thread_percentage.or(inherited.mps_percentage);
        }
        let plugin =
            Path::new(&benchmark.filename).file_stem().unwrap_or_default().to_string_lossy();
        let jobs = benchmark.max_iterations.unwrap_or(scenario.max_iterations);
        if plugin == "task_host" {
            ensure!(jobs == 1, "a nested host runs once: set `max_iterations` within it");
            return scenario::read(&benchmark.additional_info)
                .and_then(|nested| self.add_scenario(&nested, inherited))
                .context("additional_info");
        }

        let (work, on_gpu) = (plugins::work(&plugin, benchmark)?, !plugins::is_on_cpu(&plugin));
        // The examiner makes a stream that the null stream does not block if it is given a priority.
        let priority = benchmark
            .stream_priority
            .filter(|&priority| priority <= 0 && on_gpu && !work.0.contains_key("stream"));
        let max_time = benchmark.max_time.unwrap_or(scenario.max_time);
        let core = benchmark.cpu_core.map(toml::Value::from);
        let keys = work
            .with_optional("priority", priority)
            .with_optional("stream", priority.map(|_| "independent"))
            .with_optional("release", seconds(inherited.release))
            .with_optional("jobs", (jobs > 0).then_some(jobs))
            .with_optional("until", seconds(max_time).and(seconds(inherited.release + max_time)))
            .with_optional("queue_ahead", (jobs != 1 && on_gpu).then_some(false))
            .with_optional("lockstep", scenario.sync_every_iteration.then_some(true))
            .with_optional("cpu", scenario.pin_cpus.then(|| "auto".into()).or(core));
        let label = benchmark.label.as_deref().map(str::trim).filter(|label| !label.is_empty());
        self.all.push(Task {
            label: label.unwrap_or(&plugin).into(),
            keys,
            on_gpu,
            device: scenario.cuda_device,
            inherited,
        });
        Ok(())
    }
}

/// Translates the text of a scenario. Whether the result can run is for a plan to say.
pub fn import(text: &str) -> Result<String> {
    let (scenario, mut tasks) = (scenario::parse(text)?, Tasks::default());
    tasks.add_scenario(&scenario, InheritedSettings::default())?;
    let tasks = tasks.all;

    let on_gpu = || tasks.iter().filter(|task| task.on_gpu);
    let in_process = on_gpu().map(|task| task.inherited.process).counts();
    let sharing = match in_process.len() {
        0 => None,
        _ if on_gpu().any(|task| task.inherited.mps_percentage.is_some()) => Some("mps"),
        1 => Some("streams"),
        _ => Some("timeslice"),
    };
    let mut file = TableBuilder::default()
        .with("description", scenario.name)
        .with_optional("device", sharing.map(|_| scenario.cuda_device))
        .with_optional("sharing", sharing)
        .lines();

    let (mut names, mut numbers) = (HashSet::new(), HashMap::new());
    for Task { label, keys, on_gpu, device, inherited, .. } in tasks {
        let mut candidates = [label.clone()]
            .into_iter()
            .chain(numbers.entry(label.clone()).or_insert(2..).map(|n| format!("{label} ({n})")));
        let shares_process =
            on_gpu && sharing != Some("streams") && in_process[&inherited.process] > 1;
        let cap = inherited.mps_percentage.filter(|&percentage| percentage < 100.0 && on_gpu);
        let task = TableBuilder::default()
            .with_optional("name", candidates.find(|name| names.insert(name.clone())))
            .with_all(keys)
            .with_optional("device", (device != scenario.cuda_device).then_some(device))
            .with_optional("device", (!on_gpu).then_some("cpu"))
            .with_optional("process", shares_process.then(|| format!("host {}", inherited.process)))
            .with_optional("sms", cap.map(|percentage| format!("{percentage}%")));
        file += &format!("\n[[task]]\n{}", task.lines());
    }
    Ok(file)
}
