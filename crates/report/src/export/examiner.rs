//! A run as the logs that cuda_scheduling_examiner's plotting scripts read.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use analysis::trace::TaskRecords;
use anyhow::{Context, Result};
use itertools::Itertools;
use model::Nanos;
use model::facts::KernelFacts;
use model::rows::{BlockRow, JobRow};
use model::run::Run;
use records::RunFolder;
use serde_json::{Value, json};

fn seconds(time: Nanos) -> f64 {
    time.0 as f64 / 1e9
}

/// `None` unless every block was recorded, since the scripts take that for granted. The last
/// argument has when the kernel before was launched, and when all before had ended.
fn kernel(
    records: &TaskRecords,
    facts: &KernelFacts,
    job: &JobRow,
    blocks: impl Iterator<Item = BlockRow>,
    (launched, ended): &mut (Nanos, Nanos),
) -> Option<Value> {
    let count = |sides: [u32; 3]| sides.map(u64::from).iter().product::<u64>();
    let of_job = blocks
        .filter(|block| block.job == job.job)
        .sorted_by_key(|block| block.block)
        .collect_vec();
    *launched =
        if facts.after_sync { Nanos::max(*launched, *ended) } else { *launched } + facts.delay_ns;
    *ended = of_job.iter().map(|block| records.at(block.end)).fold(*ended, Nanos::max);
    let launch = seconds(*launched);
    let times = of_job.iter().flat_map(|block| [block.start, block.end]);
    (of_job.len() as u64 == count(facts.blocks)).then(|| {
        json!({
            "kernel_name": facts.label.as_ref().unwrap_or(&records.task.name),
            "block_count": of_job.len(),
            "thread_count": count(facts.threads),
            "shared_memory": facts.shared_bytes,
            "cuda_launch_times": [launch, launch, seconds(job.done - records.trial.start)],
            "block_times": times.map(|stamp| seconds(records.at(stamp))).collect_vec(),
            "block_smids": of_job.iter().map(|block| block.sm).collect_vec(),
        })
    })
}

/// `times` is written as it is read, since a task may have millions of jobs.
fn log(
    run: &Run,
    scenario: &str,
    records: &TaskRecords,
    index: usize,
    out: &mut impl Write,
) -> Result<()> {
    let (task, start) = (records.task, records.trial.start);
    let gpu = run.devices.iter().find(|gpu| Some(gpu.id) == task.facts.gpu).or(run.devices.first());
    let heading = json!({
        "scenario_name": scenario,
        "benchmark_name": task.kind,
        "label": task.name,
        "max_resident_threads": gpu.map_or(0, |gpu| gpu.sms * gpu.threads_per_sm),
        "release_time": seconds(task.release_ns),
        "PID": task.facts.pid,
        "TID": index,
    });
    write!(out, r#"{},"times":[{{}}"#, heading.to_string().trim_end_matches('}'))?;
    // Runs from before each kernel had facts of its own have the task's geometry.
    let only = task.facts.blocks.zip(task.facts.threads).filter(|_| task.facts.kernels.is_empty());
    let only =
        only.map(|(blocks, threads)| KernelFacts { blocks, threads, ..KernelFacts::default() });
    // Only within one step do the blocks come in the order of their jobs.
    let mut steps = Vec::new();
    for facts in task.facts.kernels.iter().chain(&only) {
        steps.push((
            facts,
            records.rows::<BlockRow>()?.filter(|block| block.step == facts.step).peekable(),
        ));
    }
    for job in records.jobs()?.filter(|job| (job.finished && job.failure.is_none()) || task.endless)
    {
        // A line of progress can arrive before its job is taken up.
        let issue = job.issue.unwrap_or(job.release).min(job.done);
        let span = [issue, job.done].map(|time| seconds(time - start));
        let [before, after] = span.map(|time| [time, time]);
        let host = json!({ "copy_in_times": before, "execute_times": span, "copy_out_times": after, "cpu_times": span });
        let mut before = (issue - start, Nanos::ZERO);
        let kernels = steps.iter_mut().filter_map(|(facts, blocks)| {
            kernel(
                records,
                facts,
                &job,
                blocks.peeking_take_while(|block| block.job <= job.job),
                &mut before,
            )
        });
        [host].into_iter().chain(kernels).try_for_each(|entry| write!(out, ",\n{entry}"))?;
    }
    Ok(writeln!(out, "\n]}}")?)
}

/// Writes `TRIAL-TASK.json` for each task of each trial.
pub fn write(run: &Run, folder: &RunFolder, out: &Path) -> Result<()> {
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    let experiment = &run.experiment;
    for (number, trial) in run.trials.iter().enumerate() {
        // The scripts draw together the logs whose scenario has one name.
        let parts = [
            experiment.description.as_ref().unwrap_or(&experiment.name).clone(),
            experiment.points[trial.point].params.to_string(),
            if trial.solo { "alone".into() } else { String::new() },
            if run.trials.len() > 1 { format!("trial {number}") } else { String::new() },
        ];
        let scenario = parts.iter().filter(|part| !part.is_empty()).join("; ");
        for (index, records) in TaskRecords::all(folder, number, trial)?.iter().enumerate() {
            let path = out.join(format!("{number}-{index}.json"));
            let write = || {
                let mut file = BufWriter::new(File::create(&path)?);
                log(run, &scenario, records, index, &mut file).and_then(|()| Ok(file.flush()?))
            };
            write().with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}
