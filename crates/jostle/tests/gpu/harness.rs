//! `jostle bench` and `jostle tune`, and the library's examples.

use model::Nanos;
use model::bench::{Measurement, Row, Standing};

use crate::support::{COPY_ARGS, Lab, examples};

const SAXPY: &str =
    "--arg u32=1048576 --arg f32=0.5 --arg buffer=4MiB,fill=random_f32 --arg buffer=4MiB";

fn alone(row: &Row) -> &Measurement {
    row.alone.as_ref().unwrap_or_else(|| panic!("{row:?} was not measured"))
}

fn standings(rows: &[Row], wanted: Standing) -> impl Iterator<Item = u32> {
    let candidates =
        rows.iter().filter_map(|row| row.candidate).filter(move |own| own.standing == Some(wanted));
    candidates.map(|own| own.blocks[0] * own.threads[0])
}

#[test]
#[ignore = "needs a GPU"]
fn every_example_measures_what_it_says() {
    let run = Lab::new().harness("example").expect(0);
    let rows = run.bench().rows;
    let of = |name: &str| rows.iter().filter(|row| row.benchmark == name).collect::<Vec<_>>();
    for name in ["summaries", "timer", "own-stream", "criterion"] {
        let net = alone(of(name)[0]).net_ns.unwrap();
        assert!((Nanos(9_000)..Nanos(11_500)).contains(&net), "{name}: {net}");
    }
    assert!((0.1..1.0).contains(&alone(of("throughput")[0]).peak_share.unwrap()));
    assert_eq!(
        of("skip").iter().map(|row| row.skipped.is_some()).collect::<Vec<_>>(),
        [true, false, true]
    );
    assert_eq!(of("tune")[0].candidate.unwrap().rank, Some(1));
    for row in of("counters") {
        assert_eq!(
            (row.counters.len(), row.counters["load_efficiency"]),
            (5, 100.0),
            "{}",
            run.stdout
        );
    }
    let deadlock =
        Lab::new().harness("example -b synchronises -a declared=[no,yes] --blocking-timeout 100ms");
    assert!(
        deadlock.expect_error(1, &["deadlock", "synchronises()"]).bench().rows[1].alone.is_some()
    );
}

#[test]
#[ignore = "needs a GPU"]
fn every_kind_can_be_measured() {
    let mut lab = Lab::new();
    let kinds = [
        "spin work=100us launch=graph",
        "compute -a unit=[fp32,tensor]",
        "mandelbrot width=256",
        "copy size=1MiB direction=to -a pinned=[true,false] -a batch=[1,8]",
        "sequence steps=[{kind='matmul',width=128},{kind='sync'},{kind='memset',size='1MiB'}]",
        "matmul --run-once",
    ];
    for kind in kinds {
        let rows = lab.harness(&format!("bench {kind}")).expect(0).bench().rows;
        assert!(
            rows.iter().all(|row| alone(row).time_ns.p50 > Nanos::micros(5)),
            "{kind}: {rows:?}"
        );
    }
    let rows = lab
        .harness("bench memory size=1MiB blocks=2x threads=128 repeats=2 --samples 3")
        .expect(0)
        .bench()
        .rows;
    let sequential =
        rows.iter().filter(|row| row.params.0["pattern"] == "sequential" && row.skipped.is_none());
    let bytes: Vec<_> = sequential
        .map(|row| alone(row).accesses.unwrap() * row.params.0["item"].as_u64().unwrap())
        .collect();
    assert_eq!(bytes, [2 << 20; 26]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_users_kernel_is_checked_tuned_and_survived() {
    let mut lab = Lab::new();
    let kernel = |body: &str| {
        format!(
            "extern \"C\" __global__ void k(unsigned n, float a, const float *x, float *y) {{
               unsigned i = blockIdx.x * blockDim.x + threadIdx.x; {body} }}"
        )
    };
    lab.write("once.cu", &kernel("if (i < n) y[i] += a * x[i];"));
    lab.harness(&format!("bench once.cu entry=kk {SAXPY}"))
        .expect_error(2, &["no kernel `kk`", "it has k"]);
    lab.harness("bench once.cu entry=k --arg u64=1").expect_error(2, &["[4, 4, 8, 8]", "[8]"]);
    let swapped = SAXPY.replacen("u32", "f32", 1);
    lab.harness(&format!("bench once.cu entry=k {swapped}"))
        .expect_error(2, &["argument 1 is an integer"]);
    let rows = lab.harness(&format!("tune once.cu entry=k {SAXPY}")).expect(0).bench().rows;
    assert!(
        standings(&rows, Standing::Ranked)
            .chain(standings(&rows, Standing::Dropped))
            .all(|threads| threads >= 1 << 20)
    );
    assert!(
        standings(&rows, Standing::ChangesOutput).max().is_some_and(|threads| threads < 1 << 20)
    );

    lab.write("hangs.cu", &kernel("while (blockDim.x == 64 && *(volatile float *)y == 0) {}"));
    let hung = lab.harness(&format!(
        "bench hangs.cu entry=k {SAXPY} -a threads=[64,32] --launch-timeout 200ms"
    ));
    assert!(hung.expect_error(1, &["--launch-timeout"]).bench().rows[1].alone.is_some());

    lab.write("faults.cu", &kernel("if (blockDim.x == 64) y[1ull << 40] = a;"));
    let swept = lab
        .harness(&format!("bench faults.cu entry=k {SAXPY} -a threads=[32,64,8192,[1,1,65],1024]"));
    let rows = swept.expect_error(1, &["ILLEGAL_ADDRESS"]).bench().rows;
    let ends: Vec<_> =
        rows.iter().map(|row| (row.failed.is_some(), row.skipped.is_some())).collect();
    assert_eq!(ends, [(false, false), (true, false), (false, true), (false, true), (false, false)]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_neighbour_slows_the_measurement_under_every_way_of_sharing() {
    let mut lab = Lab::new();
    lab.write(
        "hog.toml",
        "duration = '1s'\ntask = [{ name = 'hog', kind = 'memory', op = 'copy', size = '1GiB' }]",
    );
    for sharing in ["timeslice", "streams", "mps", "green --set hog.sms=64"] {
        let beside = format!("--beside hog.toml --set sharing={sharing} --timeout 200ms");
        let run = lab
            .harness(&format!(
                "bench plain.ptx entry=move_4 {COPY_ARGS} -a threads=[128,256] {beside}"
            ))
            .expect(0);
        for slowdown in run.bench().rows.iter().map(|row| row.slowdown.unwrap()) {
            let seen = if sharing == "timeslice" { slowdown.host.unwrap() } else { slowdown.p50 };
            assert!(seen > 1.2, "{}", run.stdout);
        }
        crate::support::wait_for("the daemon to quit", || crate::support::mps_folders().is_empty());
    }
    let tuned = lab
        .harness("tune matmul width=256 --beside hog.toml --set sharing=streams --timeout 200ms")
        .expect(0);
    assert!(tuned.bench().rows[0].slowdown.unwrap().p50 > 1.0, "{}", tuned.stdout);
}

#[test]
#[ignore = "needs a GPU"]
fn the_manuals_kernel_is_benchmarked_and_tuned_by_its_commands() {
    let (lab, manual) = (Lab::new(), include_str!("../../../../docs/harness.md"));
    let blocks = |language| examples(manual, language);
    lab.write("scale.cu", blocks("cuda").next().unwrap());
    let script = blocks("sh").collect::<String>().replace("\\\n", "").replace('\'', "");
    let printed: Vec<_> = script
        .lines()
        .filter(|line| line.starts_with("jostle"))
        .map(|line| lab.call(line).expect(0).stdout)
        .collect();
    println!("{}", printed.concat());
    assert!(
        printed[0].contains("of peak")
            && printed[1].contains("the best is")
            && printed[2].contains("slowdown")
    );
}
