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
