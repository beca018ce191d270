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
    let options = "--set duration=500ms --set service.sms=2 --set batch.size=1MiB";
    let mut lab = with_mps("");
    let run = lab.start(&example("sharing.toml"), options).wait();
    // The file expects a p99 of at most 10 ms. The stand-in's is this machine's, so it may go either way.
    let met = (0..3).all(|point| {
        let response = &run.summary()["points"][point]["tasks"]["service"]["response_ns"];
        let bounded =
            response["lower_bound"].as_array().is_some_and(|all| all.contains(&"p99".into()));
        response["p99"].as_f64().unwrap() <= 10e6 && !bounded
    });
    let run = run.expect(if met { 0 } else { 3 });
    assert!(run.stdout.contains("sharing    service p99  batch throughput"), "{}", run.stdout);
}
