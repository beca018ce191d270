//! How hard Jostle can push, and how soon it answers.

use crate::percentile;
use crate::support::Lab;

pub(crate) fn wall_time(lab: &mut Lab) {
    let task = |release| {
        format!(
            "[[task]]\nname = 'at {release}'\nkind = 'spin'\ntime = '1ms'\njobs = 1\nrelease = '{release}ms'\n"
        )
    };
    let text = [0, 67, 133, 200].map(task).concat();
    for sharing in ["streams", "timeslice"] {
        let times: Vec<_> = (0..5)
            .map(|_| lab.run(&text, &format!("--set sharing={sharing}")).took.as_secs_f64())
            .collect();
        println!(
            "four 1 ms kernels over 0.2 s, {sharing}: median {:.3} s of {times:.3?}",
            percentile(times.clone(), 0.5)
        );
    }
}

pub(crate) fn copies(lab: &mut Lab) {
    let small = "duration = '300ms'\ntask = [{ name = 'c', kind = 'copy' }]
        sweep = { 'c.size' = ['4KiB', '64KiB'], 'c.batch' = [1, 1024] }";
    let large = "task = [{ name = 'c', kind = 'copy', size = '512MiB', jobs = 50 }]\nsweep = { 'c.direction' = ['to', 'from'] }";
    for text in [small, large] {
        let run = lab.run(text, "");
        for (number, point) in run.record().experiment.points.iter().enumerate() {
            println!(
                "{}: {:.2} GB/s",
                point.params,
                run.figure(&format!("{number}/tasks/c/bytes_per_s")) / 1e9
            );
        }
    }
    let lines = lab.call("copy_contender 131072 50 to").expect(0).stdout;
    let millis = lines
        .lines()
        .map(|line| line.split_once(' ').unwrap().1.trim_end_matches("ms").parse().unwrap());
    println!(
        "copy_contender 131072 50 to: {:.2} GB/s",
        (512 << 20) as f64 / 1e6 / percentile(millis.collect(), 0.5)
    );
}

pub(crate) fn memory(lab: &mut Lab) {
    let copy = lab.run(
        "task = [{ name = 'c', kind = 'copy', size = '4GiB', direction = 'local', jobs = 50 }]",
        "",
    );
    println!(
        "the driver's copy of 4 GiB, read and written: {:.0} GB/s",
        2.0 * copy.figure("0/tasks/c/bytes_per_s") / 1e9
    );
    let text = "duration = '200ms'\ntask = [{ name = 'm', kind = 'memory' }]
        sweep = { m.size = ['4GiB', '300MB'], m.op = ['read', 'write', 'copy'], m.item = [16, 4] }";
    let run = lab.run(text, "");
    for (number, point) in run.record().experiment.points.iter().enumerate() {
        println!(
            "{}: {:.0} GB/s",
            point.params,
            run.figure(&format!("{number}/tasks/m/bytes_per_s")) / 1e9
        );
    }
}

pub(crate) fn launches(lab: &mut Lab) {
    // The difference of two runs leaves out the start-up that both pay.
    let [few, many] =
        [1_000, 501_000].map(|samples| lab.call(&format!("measure_launch_oh {samples}")).expect(0));
    let samples: Vec<f64> = many.stdout.lines().map(|line| line.parse().unwrap()).collect();
    let [p50, p99] = [0.5, 0.99].map(|share| percentile(samples.clone(), share));
    println!(
        "measure_launch_oh: {:.0} samples/s; p50 {p50} ns, p99 {p99} ns",
        500_000.0 / (many.took - few.took).as_secs_f64()
    );
    let starts =
        (0..5).map(|_| lab.call("measure_startup_oh").expect(0).stdout.trim().parse().unwrap());
    println!("measure_startup_oh: median {:.0} ms", percentile(starts.collect(), 0.5) / 1e6);
}
