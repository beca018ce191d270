//! `jostle bench`, and the library's examples. The stand-in's events read a clock that only work
//! moves, on which a launch takes 2 us, so its figures are exact.

use model::Nanos;
use model::bench::Bench;
use model::bench::{Measurement, Method, Row, SampleRow};
use model::header::Status;
use model::run::Run;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::sharing::with_mps;
use crate::support::{Ended, Lab, wait_for};
use crate::{no_gpu, standin};

/// The stand-in's blocking kernel waits for this process, which a busy machine may hold up.
pub(crate) const QUICK: &str = "--samples 12 --blocking-timeout 60s --timeout 60s";

fn waits(lab: &mut Lab, options: &str) -> Ended {
    lab.harness(&format!("bench plain.ptx entry=wait_for --arg u64=ns {QUICK} {options}"))
}

fn alone(row: &Row) -> &Measurement {
    row.alone.as_ref().unwrap_or_else(|| panic!("{row:?} was not measured"))
}

fn samples(run: &Ended) -> Vec<SampleRow> {
    let mut samples = Vec::new();
    run.folder.read_samples(|sample| samples.push(sample)).unwrap();
    samples
}

fn logging(lab: Lab) -> Lab {
    let log = lab.path("launches");
    lab.env("STANDIN_LOG", log.to_str().unwrap())
}

#[test]
fn axes_are_crossed_on_each_device_and_every_output_holds_the_same_rows() {
    let mut lab = standin("");
    let outputs = "--csv rows.csv --json rows.json --markdown rows.md --samples-csv all.csv";
    let load = "elements=1000 read_per_element=6KB bytes_written=2MB";
    let run = waits(
        &mut lab,
        &format!("{load} -a ns=[198000,398000] -a threads[pow2]=[5:6] -d all {outputs}"),
    )
    .expect(0);
    let bench = run.bench();
    assert_eq!(
        (bench.header.status, bench.rows.len(), bench.devices.len()),
        (Status::Complete, 8, 2)
    );
    assert_eq!(json!(bench.rows[5].params), json!({"ns": 198_000, "threads": 64}));
    assert_eq!(bench.rows[5].device, bench.devices[1].facts.id);

    let first = alone(&bench.rows[0]);
    assert_eq!(
        (first.time_ns.p50, first.net_ns, first.batched_ns),
        (Nanos(200_000), Some(Nanos(198_000)), Some(Nanos(200_000)))
    );
    assert_eq!((first.method, first.samples, first.sm_clock_mhz), (Method::Cold, 12, Some(1000)));
    assert_eq!(
        (first.elements_per_s, first.bytes_per_s, first.peak_share),
        (Some(5e6), Some(4e10), Some(0.04))
    );

    let read = |name| std::fs::read_to_string(lab.path(name)).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&read("rows.json")).unwrap(), json!(bench));
    assert!(run.stdout.starts_with(&read("rows.md")) && run.stdout.contains("| 200.0 us |"));
    assert_eq!(lab.call(&format!("jostle report run{}", 1)).expect(0).stdout, read("rows.md"));
    let column = |file, name| {
        let text = read(file);
        let place =
            text.lines().next().unwrap().split(',').position(|column| column == name).unwrap();
        text.lines()
            .skip(1)
            .map(|line| line.split(',').nth(place).unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(column("rows.csv", "alone.time_ns.p50")[1..3], ["200000", "400000"]);
    assert_eq!(column("all.csv", "warm_up").iter().filter(|flag| *flag == "true").count(), 8);
    assert_eq!(column("all.csv", "params.ns").len(), 8 * 13);
}

#[test]
fn each_example_gives_what_its_feature_promises() {
    let names = [
        "axes",
        "types",
        "summaries",
        "skip",
        "synchronises",
        "timer",
        "own-stream",
        "counters",
        "cpu",
    ];
    let mut lab = standin("");
    let run = lab
        .harness(&format!(
            "example -b {} {QUICK} -a Item=[f64,u8] --skip-batched",
            names.join(" -b ")
        ))
        .expect(0);
    let rows = run.bench().rows;
    let of = |name: &str| rows.iter().filter(|row| row.benchmark == name).collect::<Vec<_>>();
    assert_eq!(
        of("axes").iter().map(|row| alone(row).net_ns.unwrap().0).collect::<Vec<_>>(),
        [2_500, 10_000].repeat(4)
    );
    assert_eq!(
        of("types").iter().map(|row| row.load.elements.unwrap()).collect::<Vec<_>>(),
        [1 << 17, 1 << 20]
    );
    assert_eq!(of("summaries")[0].summaries["nominal cycles"].round(), 12_000.0);
    assert!(
        of("skip")[0].skipped.as_ref().unwrap().contains("whole warps")
            && of("skip")[1].alone.is_some()
    );
    assert_eq!(alone(of("synchronises")[0]).method, Method::Unblocked);
    assert_eq!(
        [of("timer"), of("own-stream")].map(|rows| alone(rows[0]).time_ns.max.0),
        [12_000; 2]
    );
    assert_eq!(alone(of("cpu")[0]).method, Method::Cpu);
    if testbench::counters::available().is_err() {
        assert!(of("counters")[0].counters.is_empty() && of("counters")[0].alone.is_some());
        assert!(run.stdout.contains("there are no counters: CUPTI"), "{}", run.stdout);
    }

    let own_rule = lab
        .harness("example -b criterion --blocking-timeout 60s --timeout 60s")
        .expect(0)
        .bench()
        .rows;
    assert_eq!(alone(&own_rule[0]).criterion, "NoNewWorst(50)");
    assert!((51..60).contains(&alone(&own_rule[0]).samples));
    let deadlock = lab.harness(
        "example -b synchronises -a declared=[no,yes] --blocking-timeout 50ms --samples 1",
    );
    assert!(
        deadlock.expect_error(1, &["deadlock", "synchronises()"]).bench().rows[1].alone.is_some()
    );
}

#[test]
fn work_on_the_cpu_needs_no_gpu() {
    let mut lab = no_gpu();
    let spun = lab
        .harness("bench spin -d cpu -a time=[100,200]us --samples 5 --timeout 60s")
        .expect(0)
        .bench()
        .rows;
    assert!(alone(&spun[1]).time_ns.min >= Nanos::micros(200) && alone(&spun[1]).samples == 5);
    let swept =
        lab.harness("bench memory size=64KiB repeats=3 -d cpu --run-once").expect(0).bench().rows;
    assert_eq!((swept.len(), swept.iter().filter(|row| row.skipped.is_some()).count()), (60, 18));
    assert_eq!((alone(&swept[0]).accesses, alone(&swept[0]).warmed_up), (Some(3 << 14), false));
    let small = lab.harness("bench memory -d cpu -a size=[64B,4KiB] pattern=chase op=read item=8 --run-once --counters").expect(0);
    assert!(
        small.bench().rows[0].skipped.is_some()
            && small.stdout.contains("no counters for work on the CPU")
    );
    lab.harness("example -b cpu --samples 3").expect(0);
    let listed = lab.harness("bench memory --list").expect(0).stdout;
    assert!(listed.contains("No GPU") && listed.contains("memory: 480 configurations"), "{listed}");
    lab.harness("bench matmul").expect_error(1, &["NVIDIA driver"]);
}

#[test]
fn bad_input_is_refused_before_any_launch_and_leaves_no_folder() {
    let mut lab = logging(standin(""));
    lab.write("bad.toml", "[[bench]]\nkind = 'matmul'\naxes = { widht = [1] }\n");
    lab.write("run.toml", "duration = '1s'");
    let cases = [
        ("bench plain.ptx entry=missing", "no kernel `missing`"),
        (
            "tune plain.ptx entry=move_4 --arg u32=1",
            "takes arguments of [8, 8, 8] bytes, and `args` gives [4]",
        ),
        ("bench plain.ptx --arg u64=1", "`entry` is missing"),
        (
            "bench plain.ptx entry=wait_for --arg u64=ns",
            "--arg u64=ns: \"ns\" is not a value of u64",
        ),
        ("bench nothing.cu entry=k", "there is no file"),
        ("bench matmull", "expected one of"),
        ("bench matmul widht=4", "the nearest is `width`"),
        ("bench matmul -a widht=4", "the nearest is `width`"),
        ("bench matmul -a width=[4,0]", "-a width=[4,0]: `width`: expected a whole number"),
        ("bench matmul -a width=4 -a width=8", "twice"),
        ("bench matmul width=4 width=8", "twice"),
        ("bench matmul period=1ms", "unknown key `period`"),
        ("bench matmul -a width=[1:999] -a threads=[1:999]", "more than 100000"),
        ("bench spin -d cpu threads=64", "`threads` has no effect"),
        ("bench matmul -a read_per_element=[1B,2B]", "`elements` is not given"),
        ("bench memory pattern=chase op=write", "a chase only reads"),
        (
            "bench plain.ptx entry=wait_for --arg f64=1",
            "argument 1 is an integer or a pointer, and `args` gives a float",
        ),
        ("tune matmul --run-once", "cannot rank"),
        ("tune matmul --shapes -a threads=32", "keep one"),
        ("tune matmul -a threads=32 -a threads=64", "twice"),
        ("bench monitor", "no job to time"),
        ("bench bad.toml", "bad.toml:3:19: unknown key `widht`"),
        ("bench run.toml", "no [[bench]]"),
        ("bench matmul --max-noise 1 --samples 5", "two stopping rules"),
        ("bench matmul --csv nowhere/a.csv", "a folder that exists"),
        ("bench matmul --beside sharing", "--set sharing=VALUE"),
        ("tune compute", "the same work in any geometry"),
        ("tune matmul -a threads=many", "-a threads=many: `threads`: expected a number"),
        ("example -b axis", "the nearest is `axes`"),
        ("example -a Item=i8", "not compiled in"),
    ];
    for (line, cause) in cases {
        assert!(!lab.harness(line).expect_error(2, &[cause]).folder.path().exists(), "{line}");
    }
    assert!(lab.harness("bench matmul -a width=[1:").expect(2).stderr.contains("never closed"));
    assert!(!lab.path("launches").exists());
}

#[test]
fn the_options_decide_what_is_launched() {
    let mut lab = logging(standin("")).env("CUDA_MODULE_LOADING", "LAZY");
    let once = waits(&mut lab, "-a ns=5 --run-once").expect(0).bench().rows;
    assert_eq!((alone(&once[0]).method, alone(&once[0]).net_ns), (Method::Once, None));
    assert_eq!(std::fs::read_to_string(lab.path("launches")).unwrap(), "timer_steps\nwait_for\n");

    let rows =
        waits(&mut lab, "-a ns=[1000,9000] --skip-time 10us --skip-batched").expect(0).bench().rows;
    assert!(rows[0].skipped.as_ref().unwrap().contains("under the skip time"));
    assert_eq!((alone(&rows[1]).batched_ns, alone(&rows[1]).converged), (None, true));
    let cut = lab
        .harness(
            "bench spin iterations=1000000 --samples 9999999 --timeout 20ms --no-blocking-kernel",
        )
        .expect(0);
    assert!(!alone(&cut.bench().rows[0]).converged && cut.stdout.contains("cut short"));

    let mut lab = lab.env("CUDA_LAUNCH_BLOCKING", "1");
    waits(&mut lab, "-a ns=5").expect_error(1, &["CUDA_LAUNCH_BLOCKING"]);
    waits(&mut lab, "-a ns=5000000 --no-blocking-kernel").expect(0);
}

#[test]
fn a_gpu_that_sits_at_58_percent_gives_flagged_figures_in_bounded_time() {
    let run =
        waits(&mut standin("slow"), "-a ns=[1000000:9000000:1000000] --throttle-recovery 200ms");
    // A pause after every sample would take over three minutes.
    assert!(
        run.took.as_secs() < 60
            && run.stdout.contains("all throttled")
            && !run.stdout.contains("NaN")
    );
    for row in run.expect(0).bench().rows {
        let own = alone(&row);
        assert_eq!(
            (own.samples, own.throttled_samples, own.throttled, own.sm_clock_mhz),
            (12, 12, true, Some(580))
        );
    }
}

#[test]
fn throttled_samples_are_kept_and_left_out_of_the_figures() {
    let mut lab = standin("throttles");
    let run = waits(&mut lab, "-a ns=5000000 --throttle-recovery 0").expect(0);
    let own = run.bench().rows.remove(0).alone.unwrap();
    assert_eq!(
        (own.samples, own.throttled_samples, own.throttled, own.sm_clock_mhz),
        (12, 4, false, Some(1000))
    );
    assert_eq!(own.throttle_reasons.unwrap(), ["power cap"]);
    assert_eq!(samples(&run).iter().filter(|sample| sample.throttled).count(), 4);
    let unflagged = waits(&mut lab, "-a ns=5000000 --throttle-threshold 50").expect(0);
    assert!(samples(&unflagged).iter().all(|sample| !sample.throttled));
}

#[test]
fn a_fault_fails_its_configuration_alone() {
    let run = waits(&mut standin(""), "-a ns=[100,666,300] -a threads=[32,64] --skip-batched");
    let run = run.expect_error(1, &["2 configurations failed", "ILLEGAL_ADDRESS"]);
    let rows = run.bench().rows;
    let nets: Vec<_> = rows
        .iter()
        .map(|row| row.alone.as_ref().and_then(|own| own.net_ns).map(|net| net.0))
        .collect();
    assert_eq!(nets, [Some(100), Some(100), None, None, Some(300), Some(300)]);
    assert_eq!(samples(&run).iter().filter(|sample| sample.row == 5).count(), 13);
}

#[test]
fn a_kernel_that_never_ends_is_left_on_a_signal_or_in_time_and_earlier_rows_are_kept() {
    let mut lab = standin("");
    let line = format!(
        "bench plain.ptx entry=wait_for --arg u64=ns -a ns=[5,667,7] {QUICK} --skip-batched --csv rows.csv"
    );
    let running = lab.start_harness(&line);
    wait_for("a row", || {
        records::RunFolder::at(&running.folder)
            .load::<Bench>()
            .is_ok_and(|bench| bench.rows.len() == 1)
    });
    running.signal(Signal::SIGINT);
    let bench = running.wait().expect(130).bench();
    assert_eq!((bench.header.status, bench.rows.len()), (Status::Interrupted, 1));
    assert_eq!(std::fs::read_to_string(lab.path("rows.csv")).unwrap().lines().count(), 2);

    let hung =
        lab.harness(&format!("{line} --launch-timeout 3s")).expect_error(1, &["--launch-timeout"]);
    let ends: Vec<_> =
        hung.bench().rows.iter().map(|row| (row.alone.is_some(), row.failed.is_some())).collect();
    assert_eq!(ends, [(true, false), (false, true), (true, false)]);
}

#[test]
fn a_copy_has_no_net_time_and_only_one_within_the_device_has_a_share_of_its_peak() {
    let line = format!("bench copy size=1MB -a direction=[to,local] {QUICK} --skip-batched");
    let rows = standin("").harness(&line).expect(0).bench().rows;
    let figures = rows
        .iter()
        .map(alone)
        .map(|own| (own.net_ns, own.bytes_per_s.map(f64::round), own.peak_share.is_some()));
    assert_eq!(figures.collect::<Vec<_>>(), [(None, Some(1e11), false), (None, Some(2e11), true)]);
}

/// Measures two configurations, and checks that the neighbour worked during each. They have many
/// samples, since a busy machine can start a neighbour a few samples late.
fn assert_neighbour_works(lab: &mut Lab, beside: &str) {
    lab.write("timeline", "");
    let line = "bench plain.ptx entry=wait_for --arg u64=ns -a ns=[5,6] --skip-batched \
                --samples 2000 --blocking-timeout 60s --timeout 60s";
    let run = lab.harness(&format!("{line} --beside {beside}")).expect(0);
    if let Some(folder) = neighbours_folder(&run) {
        for trial in 0..2 {
            let mut jobs = 0;
            folder.read(trial, 0, |_: model::rows::JobRow| jobs += 1).unwrap();
            assert!(jobs > 0, "{beside}: the neighbour ran no job in trial {trial}");
        }
    }
    let timeline = std::fs::read_to_string(lab.path("timeline")).unwrap();
    let overlaps = |after_launch: &&str| {
        after_launch.split_once("end monitor").unwrap().0.contains("launch wait_for")
    };
    let monitors = timeline.split("launch monitor").skip(1).filter(overlaps).count();
    assert_eq!(monitors, if beside.starts_with("gpu") { 2 } else { 0 }, "{beside}");
}

#[test]
fn neighbours_in_the_harnesss_process_are_drained_and_keep_step() {
    let mut lab = standin("").env("STANDIN_TIMELINE", "timeline");
    lab.write("lockstep", "mine");
    lab.write("busy.toml", "sharing = 'streams'\nduration = '1s'\ntask = [{ name = 'a', kind = 'spin', iterations = 1, period = '5us' }]");
    // It leaves a backlog of more rows than a ring holds.
    lab.harness("bench spin time=1ms --beside busy.toml --samples 1500 --skip-batched").expect(0);

    lab.write("timeline", "");
    lab.write(
        "step.toml",
        "sharing = 'streams'\nduration = '1s'
        task = [{ name = 'a', kind = 'matmul', lockstep = true },
                { name = 'b', kind = 'spin', time = '20ms', lockstep = true, device = 'cpu' }]",
    );
    let run = lab
        .harness("bench spin time=1ms --beside step.toml --samples 200 --skip-batched")
        .expect(0);
    let slow_jobs =
        neighbours_folder(&run).unwrap().read(0, 0, |_: model::rows::JobRow| {}).unwrap();
    let timeline = std::fs::read_to_string(lab.path("timeline")).unwrap();
    let quick_jobs = timeline.matches("launch matmul").count() as u64;
    assert!(slow_jobs > 1 && quick_jobs.abs_diff(slow_jobs) <= 3, "{quick_jobs} and {slow_jobs}");
    assert_eq!(std::fs::read_to_string(lab.path("lockstep")).unwrap(), "mine");
}

/// The records of the neighbours that ran in processes of their own.
fn neighbours_folder(run: &Ended) -> Option<records::RunFolder> {
    let paths = std::fs::read_dir(run.folder.path()).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| records::RunFolder::at(&path)).find(|folder| folder.load::<Run>().is_ok())
}

#[test]
fn neighbours_run_through_each_measurement_and_share_as_the_experiment_says() {
    let mut lab = with_mps("").env("STANDIN_TIMELINE", "timeline");
    lab.write("cpu.toml", "duration = '1ms'\ndevice = 'cpu'\ntask = [{ name = 'a', kind = 'spin', time = '1ms', period = '5ms' }]");
    lab.write(
        "gpu.toml",
        "duration = '1ms'\ntask = [{ name = 'b', kind = 'monitor', release = '0' }]",
    );
    for (beside, apart) in [
        ("cpu.toml", true),
        ("gpu.toml", true),
        ("gpu.toml --set sharing=mps", true),
        ("gpu.toml --set sharing=streams", false),
    ] {
        let run =
            waits(&mut lab, &format!("-a ns=[5,6] --skip-batched --beside {beside}")).expect(0);
        assert!(
            run.bench().rows.iter().all(|row| row.slowdown.unwrap().p50 == 1.0
                && row.beside.as_ref().unwrap().samples == 12)
        );
        assert_neighbour_works(&mut lab, beside);
        let own = neighbours_folder(&run).map(|folder| folder.load::<Run>().unwrap());
        assert_eq!(own.is_some(), apart, "{beside}");
        for own in own.iter() {
            assert_eq!((own.header.status, own.trials.len()), (Status::Complete, 2));
            assert!(
                own.trials
                    .iter()
                    .all(|trial| trial.complete
                        && trial.tasks[0].facts.mps == beside.contains("mps"))
            );
        }
    }
    assert!(std::fs::read_to_string(lab.path("requests")).unwrap().ends_with("quit\n"));
    waits(&mut lab, "-a ns=5 --beside cpu.toml --set a.jobs=3")
        .expect_error(2, &["`a` has a fixed number of jobs"]);
    let mut lab = lab.env("STANDIN_FAULT", "mps-unreachable");
    waits(&mut lab, "-a ns=5 --beside gpu.toml --set sharing=mps")
        .expect_error(1, &["could not become an MPS client"]);
}
