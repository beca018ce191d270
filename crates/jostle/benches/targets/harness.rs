//! How soon the harness answers, and how right it is.

use model::bench::{Row, SampleRow, Standing};

use crate::percentile;
use crate::support::{COPY_ARGS, Lab};

const TEN: &str = "
[[bench]]
kind = 'kernel'
file = 'plain.ptx'
entry = 'wait_for'
args = [{ u64 = 'ns' }]
blocks = 1
threads = 1
axes = { ns = [0, 10_000, 100_000, 1_000_000] }

[[bench]]
kind = 'kernel'
file = 'plain.ptx'
entry = 'move_4'
args = [{ buffer = '64MiB' }, { buffer = '64MiB' }, { u64 = 16_777_216 }]
axes = { blocks = [132, 1056, 8448], threads = [128, 1024] }
";

fn median(row: &Row) -> i64 {
    row.headline().unwrap().time_ns.p50.0
}

pub(crate) fn ten_configurations(lab: &mut Lab) {
    lab.write("ten.toml", TEN);
    for options in ["", "--skip-batched"] {
        let runs: Vec<_> =
            (0..5).map(|_| lab.harness(&format!("bench ten.toml {options}")).expect(0)).collect();
        let times: Vec<_> = runs.iter().map(|run| run.took.as_secs_f64()).collect();
        println!(
            "ten configurations {options}: median {:.3} s of {times:.3?}",
            percentile(times.clone(), 0.5)
        );
        let readings = runs.iter().map(|run| run.bench().rows.remove(1).alone.unwrap());
        let readings: Vec<_> =
            readings.map(|own| (own.time_ns.p50.0, own.net_ns.unwrap().0)).collect();
        println!("  the 10 us kernel, raw and net ns: {readings:?}");
        println!(
            "  every median: {:?}",
            runs[0].bench().rows.iter().map(median).collect::<Vec<_>>()
        );
    }
}

/// How often the default interval holds the median of many measurements, pooled.
pub(crate) fn coverage(lab: &mut Lab) {
    const REPEATS: usize = 100;
    let kernels = [
        "plain.ptx entry=wait_for blocks=1 threads=1 --arg u64=10000".to_owned(),
        format!("plain.ptx entry=move_4 blocks=1056 {COPY_ARGS}"),
        "matmul width=1024".into(),
    ];
    for kernel in kernels {
        // Elements change nothing but the rates, so this repeats the whole measurement, set-up and all.
        let run = lab
            .harness(&format!("bench {kernel} -a elements=[1:{REPEATS}] --skip-batched"))
            .expect(0);
        let mut pooled = Vec::new();
        let timed = |sample: SampleRow| pooled.extend((!sample.warm_up).then_some(sample.time_ns));
        run.folder.read_samples(timed).unwrap();
        let (count, truth) = (pooled.len(), analysis::median::of(pooled));
        let times: Vec<_> =
            run.bench().rows.iter().map(|row| row.headline().unwrap().time_ns).collect();
        let covered =
            times.iter().filter(|own| (own.p50_low..=own.p50_high).contains(&truth)).count();
        let widths =
            times.iter().map(|own| (own.p50_high.unwrap() - own.p50_low.unwrap()).0 as f64);
        println!(
            "{kernel}: {covered} of {REPEATS} intervals cover {:#}, the median of all {count} samples; median width {} ns",
            truth.unwrap(),
            percentile(widths.collect(), 0.5)
        );
    }
}

pub(crate) fn tuner(lab: &mut Lab) {
    lab.write("stencil.cu", include_str!("../../../../examples/kernel/stencil.cu"));
    lab.write("stencil.toml", include_str!("../../../../examples/kernel/stencil.toml"));
    let subjects = [
        format!("plain.ptx entry=move_4 {COPY_ARGS}"),
        "mandelbrot".into(),
        "stencil.toml --shapes -a blocks=[8x,512x]".into(),
    ];
    for subject in subjects {
        let [all, raced] =
            ["--exhaustive", ""].map(|how| lab.harness(&format!("tune {subject} {how}")).expect(0));
        let (measured, found) = (all.bench().rows, raced.bench().rows);
        let geometry = |row: &Row| row.candidate.map(|own| (own.blocks, own.threads));
        let winner = measured.iter().find(|row| geometry(row) == geometry(&found[0])).unwrap();
        let lasted =
            found.iter().filter(|row| row.candidate.unwrap().standing == Some(Standing::Ranked));
        println!(
            "{subject}: {} geometries, {} lasted; {:.2} s raced, {:.2} s exhaustive, where the race's winner takes {} ns and the best {} ns",
            measured.len(),
            lasted.count(),
            raced.took.as_secs_f64(),
            all.took.as_secs_f64(),
            median(winner),
            median(&measured[0]),
        );
    }
}
