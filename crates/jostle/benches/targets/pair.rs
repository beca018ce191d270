//! Unedited programs: how well a partition protects one, what the preloaded library costs it, and how
//! long a sweep of slow starters takes.

use std::time::Instant;

use crate::percentile;
use crate::support::Lab;

const MEASURING_SECONDS: f64 = 24.0;
const EXPERIMENT: &str = "duration = '3s'
    [[task]]\nname = 'service'\nkind = 'command'\nargv = ['python3', 'pair.py', 'service']
    protocol = true\nperiod = '8ms'\njitter = '1ms'\ndeadline = '2ms'
    [[task]]\nname = 'training'\nkind = 'command'\nargv = ['python3', 'pair.py', 'training']
    protocol = true
    [variant]
    'service alone' = { training.count = 0 }
    'training alone' = { service.count = 0 }
    timeslice = {}
    mps = { sharing = 'mps' }
    'mps, priority' = { sharing = 'mps', service.priority = 'high' }
    'mps, cap' = { sharing = 'mps', training.sms = '75%' }
    'green, 16' = { sharing = 'green', service.sms = 16 }
    'green, 32' = { sharing = 'green', service.sms = 32 }";

fn sweep(lab: &mut Lab, options: &str) {
    lab.write("pair.py", include_str!("pair/pair.py"));
    let began = Instant::now();
    let run = lab.run(EXPERIMENT, options);
    let wall = began.elapsed().as_secs_f64();
    print!("{}", run.stdout);
    let [sliced, green] =
        [2, 7].map(|point| run.figure(&format!("{point}/tasks/service/response_ns/p99")));
    let [alone, kept] =
        [1, 7].map(|point| run.figure(&format!("{point}/tasks/training/jobs_per_s")));
    println!(
        "p99 with 32 SMs is {:.2} of time slicing's, with {:.1}% of training kept; {wall:.1} s, {:.1} s of it not measuring",
        green / sliced,
        100.0 * kept / alone,
        wall - MEASURING_SECONDS
    );
}

pub(crate) fn started_ahead(lab: &mut Lab) {
    sweep(lab, "");
}

pub(crate) fn started_in_turn(lab: &mut Lab) {
    sweep(lab, "--set service.start_ahead=false --set training.start_ahead=false");
}

/// Processes differ by more than the library could cost, so many take turns.
pub(crate) fn preload_cost(lab: &mut Lab) {
    const ROUNDS: usize = 9;
    let any = "task = [{ name = 'a', kind = 'spin', iterations = 1, jobs = 1 }]";
    let sms = lab.run(any, "").record().devices[0].sms;
    let program = "import cupy, time
x = cupy.ones(32)
def each_us():
    began = time.perf_counter()
    for _ in range(2000):
        cupy.negative(x, x)
    cupy.cuda.Stream.null.synchronize()
    return (time.perf_counter() - began) / 2000 * 1e6
print(min(each_us() for _ in range(40)))";
    let time = |confined: bool| {
        let mut command = match confined {
            true => lab.command(&format!("jostle exec --sms 0..{sms} -- python3")),
            false => std::process::Command::new("python3"),
        };
        let output = command.args(["-c", program]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().parse::<f64>().unwrap()
    };
    let (plain, confined): (Vec<_>, Vec<_>) =
        (0..ROUNDS).map(|_| (time(false), time(true))).unzip();
    println!("us for each launch, plain: {plain:.3?}\nconfined: {confined:.3?}");
    let [plain, confined] = [plain, confined].map(|own| percentile(own, 0.5));
    println!(
        "medians: {plain:.3} us plain, {confined:.3} us confined, {:+.2}%",
        100.0 * (confined / plain - 1.0)
    );
}
