//! The shipped experiments about scheduling rules.

use model::fingerprint::Fingerprint;
use model::fingerprint::Standing;
use model::run::Run;
use records::RunFolder;

use crate::support::Lab;

/// Whether a claim holds is the card's business, except for these, which CUDA promises.
const PROMISED: &[&str] = &["fifo", "null-stream"];

#[test]
#[ignore = "needs a GPU"]
fn the_fingerprint_can_test_every_rule() {
    let lab = Lab::new();
    let taken = lab.call("jostle fingerprint --out taken").expect(0);
    println!("{}It took {:.1?}.", taken.stdout, taken.took);
    for rule in RunFolder::at(&lab.path("taken")).load::<Fingerprint>().unwrap().rules {
        assert_ne!(rule.standing, Standing::NotTestable, "{rule:?}");
        assert!(
            rule.standing == Standing::Holds || !PROMISED.contains(&&*rule.experiment),
            "{rule:?}"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_sequence_keeps_and_frees_memory_beside_endless_kernels_and_is_resumed() {
    let lab = Lab::new();
    lab.write(
        "a.toml",
        "task = [
            { name = 'steps', kind = 'sequence', jobs = 3, release = '5ms', steps = [
                { kind = 'alloc', size = '1MiB', pinned = true }, { kind = 'alloc', size = '1MiB', keep = true },
                { kind = 'free', spare = true }, { kind = 'free', pinned = true }, { kind = 'spin', time = '1ms' }] },
            { name = 'memory', kind = 'memory', endless = true, record_blocks = true },
            { name = 'compute', kind = 'compute', endless = true }]
        repeat = 2",
    );
    lab.call("jostle run a.toml --out run").expect(0);
    let folder = RunFolder::at(&lab.path("run"));
    let mut run = folder.load::<Run>().unwrap();
    run.trials[1].complete = false;
    folder.save(&run).unwrap();

    let mut resumed = lab.call("jostle run a.toml --out run --resume").expect(0);
    resumed.folder = folder;
    let again = resumed.record().trials;
    assert!(again[0].start == run.trials[0].start && again[1].start > run.trials[1].start);
    assert_eq!(resumed.figure("0/tasks/steps/response_ns/count"), 6.0);
    assert_eq!(resumed.figure("0/tasks/memory/sms_used"), f64::from(run.devices[0].sms));
}
