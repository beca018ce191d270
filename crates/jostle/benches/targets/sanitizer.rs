//! Launches for compute-sanitizer to watch. It may run kernels one by one, so all are in this process,
//! and the host has given its answers before each starts.

use kernels::{CLOCK, Family, HARNESS, PLAIN};
use testbench::{Args, Buffer, Context, Geometry, Location, Stream};

use crate::sharing::run_here;
use crate::support::Lab;

/// The geometries leave threads over.
const EXPERIMENTS: [&str; 4] = [
    "task = [{ name = 'a', kind = 'memory', size = '100KB', blocks = 3, threads = 100, jobs = 2, record_blocks = true }]
    sweep.a = { pattern = ['sequential', 'random', 'chase'], op = ['read', 'write', 'copy', 'cas', 'add'], item = [4, 8, 16], aligned = [false] }",
    "task = [{ name = 'a', kind = 'memory', size = '100KB', l1 = true, tile = 3, jobs = 1 }]
    sweep.a = { pattern = ['hotspot', 'chase'], item = [4, 8, 16] }",
    "task = [{ name = 'a', kind = 'compute', iterations = 2, blocks = 3, threads = 96, jobs = 2 }]
    sweep.a = { unit = ['fp32', 'fp64', 'int', 'sfu', 'tensor', 'shared'], ilp = [1, 2, 4, 8] }",
    "duration = '50ms'\ntask = [{ name = 'a' }]
    variant.spin.a = { kind = 'spin', iterations = 100, jobs = 2, blocks = 2, threads = 33, record_blocks = true }
    variant.matmul.a = { kind = 'matmul', width = 37, jobs = 2 }
    variant.mandelbrot.a = { kind = 'mandelbrot', width = 37, iterations = 20, jobs = 2 }
    variant.monitor.a = { kind = 'monitor' }
    variant.pages.a = { kind = 'copy', size = '1MB', watch = 'gpu', jobs = 1 }",
];
const SIZE: u64 = 4096;

fn open() -> (Context, [Buffer; 2]) {
    let context = instruments::device::open("0".parse().unwrap()).unwrap().unwrap();
    let mut buffers =
        [(); 2].map(|()| Buffer::new(&context, Location::Device, SIZE as usize).unwrap());
    buffers[0].fill(1).unwrap();
    (context, buffers)
}

fn launch(context: &Context, family: Family, entry: &str, threads: u32, args: &Args) {
    let (kernel, stream) = (context.kernel(family, entry).unwrap(), Stream::null(context).unwrap());
    let geometry = Geometry { threads: [threads, 1, 1], ..Geometry::ONE_THREAD };
    let ended = stream.launch(&kernel, &geometry, args).and_then(|()| stream.synchronize());
    println!("{entry}: {}", ended.map_or_else(|error| error.to_string(), |()| "done".into()));
}

fn words(words: &[u64]) -> Args {
    words.iter().fold(Args::default(), |args, &word| args.with(word))
}

pub(crate) fn every_kernel(_: &mut Lab) {
    let (context, buffers) = open();
    let [ones, out] = buffers.each_ref().map(Buffer::address);
    for (family, entry, threads, args) in [
        (CLOCK, "timer_steps", 1, words(&[out]).with(63u32)),
        (CLOCK, "exchange", 1, words(&[ones, out, SIZE / 128, 16, 1_000_000_000])),
        (CLOCK, "gate", 1, words(&[u64::MAX, 10_000])),
        (CLOCK, "longest_gap", 1, words(&[out, 10_000])),
        (CLOCK, "mark_sm", 64, words(&[out]).with(SIZE as u32 / 4)),
        (CLOCK, "signal", 1, words(&[out, 1])),
        (HARNESS, "hold", 1, words(&[ones, out, 10_000])),
        (HARNESS, "empty", 1, words(&[])),
        (HARNESS, "digest", 256, words(&[ones + 8, SIZE - 11, out])),
        (PLAIN, "wait_for", 1, words(&[10_000])),
        (PLAIN, "move_1", 100, words(&[ones, out, SIZE])),
        (PLAIN, "move_4", 100, words(&[ones, out, SIZE / 4])),
        (PLAIN, "move_8", 100, words(&[ones, out, SIZE / 8])),
        (PLAIN, "move_16", 100, words(&[ones, out, SIZE / 16])),
    ] {
        launch(&context, family, entry, threads, &args);
    }
    EXPERIMENTS.iter().for_each(|text| run_here(&context, text));
}

/// One item too many, which shows that the sanitizer is watching.
pub(crate) fn overrun(_: &mut Lab) {
    let (context, buffers) = open();
    let [ones, out] = buffers.each_ref().map(Buffer::address);
    launch(&context, PLAIN, "move_4", 100, &words(&[ones, out, SIZE / 4 + 1]));
}
