//! The example files that are kept beside the repository. `.ci/run` runs these.

use std::path::Path;

use crate::sharing::with_mps;
use crate::standin;

fn example(name: &str) -> String {
    std::fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/examples").join(name),
    )
    .unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn the_examples_run_as_written() {
    let mut lab = standin("");
    assert!(lab.run(&example("cpu-timeslice.toml"), "").figure("0/switch_ns/count") > 0.0);
    assert!(lab.run(&example("timeslice.toml"), "").figure("2/tasks/monitor-3/running_ns") > 0.0);
    assert_eq!(lab.run(&example("deadline.toml"), "").figure("0/tasks/control/alone/jobs"), 400.0);
    drop(lab);
    let run = with_mps("").run(
        &example("sharing.toml"),
        "--set duration=200ms --set service.sms=2 --set batch.size=1MiB",
    );
    assert!(run.stdout.contains("sharing    service p99  batch throughput"), "{}", run.stdout);
}
