//! What the card does under each way of sharing it.

use model::rows::{IntervalRow, JobRow};
use orchestrator::{Plan, Source};
use testbench::Context;

use crate::support::Lab;

pub(crate) fn facts(lab: &mut Lab) {
    let run = lab.run(
        "sharing = 'mps'\nduration = '1s'\ntask = [{ name = 'm', kind = 'monitor', count = 2 }]",
        "",
    );
    let [first, second] = [0, 1].map(|task| run.rows::<IntervalRow>(0, task));
    let overlap = first[0].end.min(second[0].end) - first[0].start.max(second[0].start);
    println!(
        "two monitors under MPS: {} gaps; they overlap for {overlap}",
        first.len() + second.len() - 2
    );

    let run = lab.run("task = [{ name = 'c', kind = 'copy', size = '2GiB', direction = 'from', watch = 'cpu', jobs = 1, count = 2 }]", "");
    let [slice, gap] =
        ["slice_ns", "gap_ns"].map(|key| run.figure(&format!("0/tasks/c-0/{key}/p50")));
    println!("two processes copying from the GPU: turns of {slice} ns, pauses of {gap} ns");

    // Released 0.1 ms apart, so that each has queued its kernels before the next begins.
    let steps = ["{ kind = 'spin', time = '10ms', threads = 32 }"; 4].join(", ");
    let task = |task| {
        format!(
            "[[task]]\nname = 's-{task}'\nkind = 'sequence'\njobs = 1\nrelease = '{task}00us'\nsteps = [{steps}]\n"
        )
    };
    let sweep = "sharing = 'streams'\nsweep = { s-0.env.CUDA_DEVICE_MAX_CONNECTIONS = [8, 16] }\n";
    let run = lab.run(&(sweep.to_owned() + &(0..10).map(task).collect::<String>()), "");
    for (point, connections) in [8, 16].into_iter().enumerate() {
        let delays: Vec<_> = (0..10)
            .map(|task| run.figure(&format!("{point}/tasks/s-{task}/start_delay_ns/max")) / 1e6)
            .collect();
        println!(
            "ten streams of four 10 ms kernels, {connections} connections: they start {delays:.1?} ms late"
        );
    }

    let run = lab
        .run("sharing = 'green'\ntask = [{ name = 'a', kind = 'matmul', sms = 20, jobs = 1 }]", "");
    println!("a green context asked for 20 SMs gets {}", run.figure("0/tasks/a/sms"));
    println!("stream priorities {:?}", run.record().devices[0].stream_priorities);
}

/// One job for each unit, in this process, so that a profiler can watch it.
pub(crate) fn pipelines(_: &mut Lab) {
    let text = "task = [{ name = 'c', kind = 'compute', jobs = 1, iterations = 1000 }]
        sweep = { c.unit = ['fp32', 'fp64', 'int', 'sfu', 'tensor', 'shared'] }";
    run_here(&instruments::device::open("0".parse().unwrap()).unwrap().unwrap(), text);
}

/// Runs the one task of each point in this process, and prints how long its first job took.
pub(crate) fn run_here(context: &Context, text: &str) {
    let plan = Plan::new(&Source::from_text("here", text), &[]).unwrap();
    for (point, task) in plan.points.iter().filter_map(|point| Some((point, point.tasks.first()?)))
    {
        let (spec, mut jobs) = (task.spec.clone(), Vec::<JobRow>::new());
        let mut tasks = instruments::Standalone::new(point.duration);
        tasks.add(&spec, Some(context.clone())).unwrap();
        tasks
            .run(model::Nanos::ZERO, &Default::default(), |_, rows| {
                jobs.extend(&rows.jobs);
                Ok(std::ops::ControlFlow::Continue(()))
            })
            .unwrap();
        let took = jobs.first().and_then(|job| Some(job.device_end? - job.device_start?));
        println!(
            "{}: {}",
            spec.kind.describe(),
            took.map_or("done".into(), |took| took.to_string())
        );
    }
}
