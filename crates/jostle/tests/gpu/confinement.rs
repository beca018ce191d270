//! Unedited programs keep to their partitions. A hog fills every SM of the rest of the GPU, and an idle
//! task owns most of the SMs. A program that shares the hog's partition must then wait, unless it can escape.

use crate::support::Lab;

const FRAMEWORKS: [&str; 9] = [
    "eager",
    "short_graph",
    "long_graph",
    "training",
    "jax",
    "cupy",
    "created",
    "cooperative",
    "triton",
];

/// At the first point the program shares the hog's partition. At the second, the hog has its own.
const POINTS: &str = "sharing = 'green'\nsetup_timeout = '180s'
    variant = { overlapping = { idle.sms = '70%' }, apart = { idle.sms = '35%', hog.sms = '35%' } }
    [[task]]\nname = 'idle'\nkind = 'spin'\ntime = '1us'\njobs = 1
    [[task]]\nname = 'hog'\nkind = 'spin'\nblocks = '1 wave'\nthreads = 1024\njobs = 1\n";

#[test]
#[ignore = "needs a GPU, PyTorch, JAX, CuPy and Triton"]
fn each_framework_is_confined() {
    let mut lab = Lab::new();
    lab.write("frameworks.py", include_str!("frameworks.py"));
    let task = |name| {
        format!(
            "[[task]]\nname = '{name}'\nkind = 'command'\nargv = ['python3', 'frameworks.py', '{name}']
            protocol = true\nrelease = '100ms'\njobs = 1\n"
        )
    };
    let run = lab.run(&format!("{POINTS}time = '600ms'\n{}", FRAMEWORKS.map(task).concat()), "");
    let times = FRAMEWORKS.map(|name| {
        let [overlapping, apart] =
            [0, 1].map(|point| run.figure(&format!("{point}/tasks/{name}/response_ns/max")) / 1e6);
        println!("{name}: {overlapping:.1} ms in the hog's partition, {apart:.1} ms apart");
        (overlapping, apart)
    });
    assert!(times.iter().all(|&(overlapping, apart)| overlapping > 450.0 && apart < 100.0));
}

/// The spinner is running when the hog comes, so in one partition a block of the hog has to wait.
#[test]
#[ignore = "needs a GPU"]
fn the_constant_cycles_kernel_is_confined() {
    let text = format!(
        "{POINTS}time = '100ms'\nrelease = '4s'
        [[task]]\nname = 'spinner'\nkind = 'command'\nargv = ['constant_cycles_kernel', '-1']"
    );
    let run = Lab::new().run(&text, "");
    let [overlapping, apart] =
        [0, 1].map(|point| run.figure(&format!("{point}/tasks/hog/response_ns/max")) / 1e6);
    println!("the hog took {overlapping:.1} ms in the spinner's partition, {apart:.1} ms apart");
    assert!(overlapping > 190.0 && apart < 110.0);

    let escapes = "--set spinner.argv=['env','-u','LD_PRELOAD','constant_cycles_kernel','-1']";
    let run = Lab::new().start(&text, escapes).wait();
    assert!(run.expect_error(1, &["`spinner`", "not confined"]).record().trials.is_empty());
}

#[test]
#[ignore = "needs a GPU"]
fn exec_gives_a_program_its_range_of_sms() {
    let lab = Lab::new();
    let exec = |sms: &str| {
        let mut command = lab.command(&format!("jostle exec --sms {sms} --"));
        let spinner = lab.command("constant_cycles_kernel");
        lab.adopt(command.arg(spinner.get_program()).arg("1")).wait()
    };
    exec("8..32").expect(0);
    exec("0..1000").expect_error(1, &["no SMs 0..1000", "each end must be one of [0, "]);
}
