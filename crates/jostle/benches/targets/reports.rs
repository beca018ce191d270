//! How fast a large run is reported on, and how often a comparison is right.

use std::fs;

use model::rows::{BlockRow, IntervalRow, JobRow};
use model::{HostTime, Nanos};
use nix::sys::resource::{UsageWho, getrusage};
use records::TaskWriter;

use crate::support::{Ended, Lab};

const RECORDS: u64 = 10_000_000;
/// As many as a fifth of a second holds at 100,000 records a second.
const BATCH: u64 = 20_000;

/// Replaces a short run's records with ten million made-up ones, 10 us apart, each of its own length.
fn inflate(run: &Ended, with_jobs: bool, with_blocks: bool) {
    let mut record = run.record();
    let trial = &mut record.trials[0];
    fs::remove_dir_all(run.folder.path().join("records")).unwrap();
    let (tasks, start) = (trial.tasks.len() as u64, trial.start);
    let each = RECORDS / tasks / (1 + u64::from(with_jobs) + u64::from(with_blocks));
    for (task, place) in trial.tasks.iter_mut().zip(0..) {
        let mut writer = TaskWriter::new(&run.folder, 0, place as usize).unwrap();
        for index in 0..each {
            let release = start + Nanos::micros(10) * (index * tasks + place);
            let done = release + Nanos(3000 + (index.wrapping_mul(0x9E37_79B9) % 6000) as i64);
            let [from, to] = [release + Nanos(900), done - Nanos(700)].map(HostTime::as_cpu_stamp);
            let (rows, stamps) = (
                &mut writer.pending,
                JobRow {
                    device_start: Some(from),
                    device_end: Some(to),
                    ..JobRow::released(index, release)
                },
            );
            rows.jobs.extend(with_jobs.then_some(JobRow {
                issue: Some(release),
                done,
                finished: true,
                ..stamps
            }));
            rows.blocks.extend(with_blocks.then_some(BlockRow {
                job: index,
                step: 0,
                block: 0,
                sm: index as u32 % 132,
                start: from,
                end: to,
            }));
            rows.intervals.push(IntervalRow {
                index,
                start: from,
                end: to,
                first: with_jobs,
                last: with_jobs,
            });
            if (index + 1) % BATCH == 0 {
                writer.flush().unwrap();
            }
        }
        let outcome = task.outcome.as_mut().unwrap();
        [outcome.job_rows, outcome.interval_rows, _] = writer.finish().unwrap();
        outcome.ended = start + Nanos::micros(10) * (each * tasks);
    }
    trial.tables = run.folder.tables(0);
    run.folder.save(&record).unwrap();
    // The page that is measured must be the new one.
    run.folder.discard_reports();
}

/// It needs no GPU.
pub(crate) fn ten_million(lab: &mut Lab) {
    let experiment = |task: &str| {
        format!(
            "device = 'cpu'\nduration = '10ms'\ntask = [{{ name = 'a', count = 2, cpu = 0, {task} }}]"
        )
    };
    let periodic = "kind = 'spin', time = '1us', period = '1ms'";
    for (what, task, jobs, blocks) in [
        ("intervals", "kind = 'monitor'", false, false),
        ("jobs and intervals", periodic, true, false),
        ("those and blocks", periodic, true, true),
    ] {
        let run = lab.run(&experiment(task), "");
        inflate(&run, jobs, blocks);
        let name = run.folder.path().file_name().unwrap().display();
        let took = ["report", "export --csv tables", "export --perfetto trace"].map(|command| {
            lab.call(&format!("jostle {command} {name}")).expect(0).took.as_secs_f64()
        });
        println!(
            "ten million {what}: report {:.2} s, HTML {:.2} MB; CSV {:.2} s; Perfetto {:.2} s; the most memory so far {} MiB",
            took[0],
            fs::metadata(run.folder.path().join("report.html")).unwrap().len() as f64 / 1e6,
            took[1],
            took[2],
            getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() >> 10
        );
        fs::remove_dir_all(run.folder.path())
            .and_then(|()| fs::remove_dir_all(lab.path("tables")))
            .unwrap();
    }
}

/// Each of 20 results against the next of the same work, and against one of 5% more.
pub(crate) fn comparisons(lab: &mut Lab) {
    let periodic = "duration = '400ms'
        task = [{ name = 'a', kind = 'spin', period = '5ms', deadline = '1ms', victim = true }, { name = 'hog', kind = 'spin' }]";
    let back_to_back = "duration = '200ms'\nsharing = 'streams'
        task = [{ name = 'a', kind = 'compute' }, { name = 'upload', kind = 'copy', size = '4MiB' }]";
    for (what, experiment, iterations) in
        [("periodic", periodic, 20_000), ("back to back", back_to_back, 200), ("bench", "", 200)]
    {
        let mut measure = |iterations: u64| match experiment {
            "" => lab
                .harness(&format!("bench compute iterations={iterations} --skip-batched"))
                .expect(0),
            _ => lab.run(experiment, &format!("--set a.iterations={iterations}")),
        };
        let all: Vec<_> =
            (0..41).map(|place| measure(iterations + place % 2 * iterations / 20)).collect();
        let verdicts = |[a, b]: [usize; 2]| {
            let [a, b] =
                [a, b].map(|place| all[place].folder.path().file_name().unwrap().display());
            lab.call(&format!("jostle compare {a} {b}")).expect(0).stdout
        };
        let count = |apart: usize, calm: &str| {
            (0..40)
                .step_by(2)
                .filter(|&place| !verdicts([place, place + apart]).contains(calm))
                .count()
        };
        println!(
            "{what}: {} of 20 repeats called changed; {} of 20 changes of 5% caught",
            count(2, ": 0 worse, 0 better"),
            count(1, ": 0 worse")
        );
    }
}
