//! The shipped experiments about scheduling rules.

use model::fingerprint::Standing;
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
    for rule in RunFolder::at(&lab.path("taken")).load_fingerprint().unwrap().rules {
        assert_ne!(rule.standing, Standing::NotTestable, "{rule:?}");
        assert!(
            rule.standing == Standing::Holds || !PROMISED.contains(&&*rule.experiment),
            "{rule:?}"
        );
    }
}
