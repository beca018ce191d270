use model::Nanos;
use model::rows::{BlockRow, JobRow, PageRow};

use crate::support::{Ended, Lab};

/// Set-up checks each of these kinds' results against the host's, and fails the run if one is wrong.
fn assert_all_verified(run: &Ended, trials: usize) {
    let record = run.record();
    assert_eq!(record.trials.len(), trials);
    for trial in &record.trials {
        assert!(trial.tasks[0].facts.verified, "{}", record.experiment.points[trial.point].params);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn memory_makes_and_counts_the_right_accesses_in_every_combination() {
    let mut lab = Lab::new();
    let text = "task = [{ name = 'm', kind = 'memory', size = '1000KiB', jobs = 2 }]
        [sweep]
        m.pattern = ['sequential', 'random', 'chase', 'hotspot']
        m.op = ['read', 'write', 'copy', 'cas', 'add']
        m.item = [4, 8, 16]";
    let run = lab.run(text, "");
    assert_all_verified(&run, 3 * 13 + 3);
    assert!(
        run.rows::<JobRow>(0, 0)
            .iter()
            .all(|job| job.work == Some(256_000) && job.cycles.is_some())
    );

    let text = "task = [{ name = 'm', kind = 'memory', op = 'add', size = '0.01xL2', accesses = 300_007, jobs = 1, threads = [10, 10] }]
        sweep = { m.tile = [1, 7, 32], m.aligned = [true, false], m.location = ['device', 'pinned'] }";
    assert_all_verified(&lab.run(text, ""), 12);
}

#[test]
#[ignore = "needs a GPU"]
fn a_chase_is_slower_beyond_the_l2_and_slower_again_across_the_bus() {
    let mut lab = Lab::new();
    let text = "task = [{ name = 'm', kind = 'memory', pattern = 'chase', blocks = 1, threads = 1, accesses = 2000, jobs = 5 }]";
    let mut hop = |options| lab.run(text, options).figure("0/tasks/m/response_ns/p50") / 2000.0;
    let hops =
        ["--set m.size=64KiB", "--set m.size=8xL2", "--set m.size=2xL2 --set m.location=pinned"]
            .map(&mut hop);
    assert!(hops[0] * 1.3 < hops[1] && hops[1] * 1.3 < hops[2], "{hops:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn matmul_and_mandelbrot_are_right_in_any_geometry_and_as_graphs() {
    let text = "task = [{ name = 'a', jobs = 2 }]
        [sweep]
        a.kind = ['matmul', 'mandelbrot']
        a.width = [1, 333]
        a.blocks = ['1x', [7, 2, 3]]
        a.launch = ['direct', 'graph']";
    assert_all_verified(&Lab::new().run(text, ""), 16);
}

#[test]
#[ignore = "needs a GPU"]
fn every_compute_unit_calibrates_to_its_work() {
    let text = "task = [{ name = 'c', kind = 'compute', work = '3ms', jobs = 3 }]
        sweep = { c.unit = ['fp32', 'fp64', 'int', 'sfu', 'tensor', 'shared'], c.ilp = [1, 8], c.launch = ['direct', 'graph'] }";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    for trial in 0..24 {
        let job = run.rows::<JobRow>(trial, 0)[1];
        let took = job.device_end.unwrap() - job.device_start.unwrap();
        assert!((took.as_millis() / 3.0 - 1.0).abs() < 0.05, "point {trial} took {took}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn long_kernels_of_every_kind_stop_at_the_end_of_the_point() {
    let text = "duration = '100ms'
        task = [{ name = 'a', kind = 'compute', unit = 'tensor', iterations = 1_000_000_000 },
                { name = 'b', kind = 'memory', accesses = 1_000_000_000_000, blocks = '2x' },
                { name = 'c', kind = 'memory', accesses = 1_000_000_000_000 },
                { name = 'd', kind = 'matmul', width = 2048, blocks = 1, threads = 32 }]";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    assert_eq!(
        ["a", "b", "c", "d"].map(|task| run.figure(&format!("0/tasks/{task}/unfinished_jobs"))),
        [1.0; 4]
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_sequence_runs_its_steps_in_order_with_its_delay() {
    let text = "[[task]]\nname = 's'\nkind = 'sequence'\njobs = 3\nsteps = [
        { kind = 'spin', time = '1ms', record_blocks = true }, { kind = 'copy', size = '1MiB' },
        { kind = 'memset', size = '1MiB' }, { kind = 'alloc', size = '1MiB' }, { kind = 'sync' },
        { kind = 'delay', time = '5ms' }, { kind = 'free' }, { kind = 'sync', scope = 'device' },
        { kind = 'matmul', width = 16, record_blocks = true }]";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    let blocks = run.rows::<BlockRow>(0, 0);
    for job in run.rows::<JobRow>(0, 0) {
        let [first, last] = [0, 8].map(|step| {
            blocks.iter().find(|block| (block.job, block.step) == (job.job, step)).unwrap()
        });
        assert!(last.start - first.end >= Nanos::millis(5));
        assert_eq!((job.device_start, job.device_end), (Some(first.start), Some(last.end)));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_page_of_a_watched_copy_arrives_within_its_job() {
    let text = "task = [{ name = 'c', kind = 'copy', size = '10MB', jobs = 3 }]
        sweep = { c.direction = ['to', 'local', 'from'], c.watch = ['gpu', 'cpu'] }";
    let mut lab = Lab::new();
    let run = lab.run(text, "");
    let beside_the_null_stream = "sharing = 'streams'\ntimeout = '5s'
        task = [{ name = 'c', kind = 'copy', size = '64KiB', watch = 'gpu', jobs = 500 }, { name = 'n', kind = 'spin', iterations = 1, stream = 'null' }]";
    lab.run(beside_the_null_stream, "");
    let trials = run.record().trials;
    assert_eq!(trials.len(), 3);
    assert!(trials[0].tasks[0].facts.numa_node.is_some());
    for (number, trial) in trials.iter().enumerate() {
        let (jobs, pages) = (run.rows::<JobRow>(number, 0), run.rows::<PageRow>(number, 0));
        assert_eq!(pages.len(), 3 * 2442);
        for page in pages {
            let arrived = page
                .seen_by_cpu
                .unwrap_or_else(|| trial.clocks[0].to_host(page.seen_by_gpu.unwrap()));
            let job = jobs[page.job as usize];
            assert!(
                job.issue.unwrap() < arrived && arrived < job.done + Nanos::micros(20),
                "{page:?} in {job:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_users_kernel_runs_and_each_mistake_in_it_is_named() {
    let mut lab = Lab::new();
    lab.write("saxpy.cu", include_str!("../../../../examples/kernel/saxpy.cu"));
    let text = include_str!("../../../../examples/kernel/saxpy.toml");
    let short = "--set duration=100ms";
    assert!(lab.run(text, short).figure("0/tasks/mine/slowdown/p50") > 1.0);

    lab.write("broken.cu", "extern \"C\" __global__ void saxpy() { oops; }");
    lab.write(
        "broken.ptx",
        ".version 6.3\n.target sm_60\n.address_size 64\n.entry saxpy() { oops; }",
    );
    lab.write(
        "empty.ptx",
        ".version 6.3\n.target sm_60\n.address_size 64\n.entry saxpy() { ret; }",
    );
    lab.run(
        text,
        &format!("{short} --set mine.file=empty.ptx --set mine.args=[] --set mine.launch=graph"),
    );
    let mistakes = [
        ("mine.entry=daxpy", "has no kernel `daxpy`; it has saxpy"),
        ("mine.args=[{u32=1}]", "takes arguments of [4, 4, 8, 8] bytes, and `args` gives [4]"),
        ("mine.file=broken.cu", "\"oops\" is undefined"),
        ("mine.file=broken.ptx", "oops"),
        ("mine.args=[{u32=1},{f32=1},{buffer='1000GiB'},{u64=0}]", "no room for"),
        ("mine.args=[{u32=1},{f32=1},{u64=0},{u64=0}]", "CUDA_ERROR_ILLEGAL_ADDRESS"),
    ];
    for (option, cause) in mistakes {
        lab.start(text, &format!("--set {option}")).wait().expect_error(1, &["task `mine`", cause]);
    }
}
