//! Green contexts, on a stand-in whose 132 SMs split into 15 groups of 8 and a remainder of 12.

use std::collections::BTreeSet;

use model::rows::BlockRow;
use serde_json::{Value, json};

use crate::standin;
use crate::support::{Ended, Lab};

/// `a` asks for a count, `b` for a share, and `c` gets the rest.
const THREE_TASKS: &str = "sharing = 'green'
    task = [{ name = 'a', kind = 'spin', iterations = 1, blocks = 300, jobs = 2, record_blocks = true, sms = 20, victim = true },
            { name = 'b', kind = 'spin', iterations = 1, blocks = 300, jobs = 2, record_blocks = true, sms = '25%' },
            { name = 'c', kind = 'spin', iterations = 1, blocks = 300, jobs = 2, record_blocks = true }]";

fn h100(fault: &str) -> Lab {
    standin(fault).env("STANDIN_GPU", "h100")
}

fn sms_used(run: &Ended, trial: usize, task: usize) -> BTreeSet<u32> {
    run.rows::<BlockRow>(trial, task).iter().map(|block| block.sm).collect()
}

#[test]
fn partitions_are_rounded_up_disjoint_and_the_same_alone() {
    let run = h100("").run(THREE_TASKS, "");
    let record = run.record();
    let facts = [0, 1, 2].map(|task| &record.trials[0].tasks[task].facts);
    assert_eq!(
        facts.map(|facts| (facts.sms_asked, facts.sms)),
        [(Some(20), Some(24)), (Some(33), Some(40)), (None, Some(68))]
    );

    let used = [0, 1, 2].map(|task| sms_used(&run, 0, task));
    assert_eq!(used, facts.map(|facts| facts.sm_ids.iter().flatten().copied().collect()));
    assert_eq!(used.each_ref().map(BTreeSet::len), [24, 40, 68]);
    assert_eq!(used.iter().flatten().collect::<BTreeSet<_>>().len(), 132);

    assert!(record.trials[1].solo);
    assert_eq!(sms_used(&run, 1, 0), used[0]);
}

#[test]
fn shares_that_make_up_the_gpu_get_the_nearest_split_and_larger_ones_are_skipped() {
    let text = "sharing = 'green'\nsweep = { b.sms = ['90%', '70%'] }
        task = [{ name = 'a', kind = 'spin', iterations = 1, jobs = 1, sms = '30%' },
                { name = 'b', kind = 'spin', iterations = 1, jobs = 1 }]";
    let mut lab = h100("");
    let run = lab.run(text, "");
    assert!(run.summary()["points"][0]["skipped"].as_str().unwrap().contains("do not fit"));
    assert_eq!(["a", "b"].map(|task| run.figure(&format!("1/tasks/{task}/sms"))), [40.0, 92.0]);
    lab.start(text, "--set b.sms=90%").wait().expect_error(1, &["do not fit", "[8, 16, 24,"]);
}

#[test]
fn partitions_that_overlap_fail_the_run_even_in_a_sweep() {
    let swept = format!("{THREE_TASKS}\nsweep = {{ a.sms = [20, 8] }}");
    let run = h100("partitions-overlap")
        .start(&swept, "")
        .wait()
        .expect_error(1, &["a partition did not take effect", "some of them another partition's"]);
    assert!(run.record().trials.is_empty());
}

#[test]
fn the_legal_sizes_follow_the_architecture() {
    let sizes = |lab: Lab| {
        let info = lab.call("jostle info --json").expect(0).stdout;
        serde_json::from_str::<Value>(&info).unwrap()["devices"][0]["partition_sms"].clone()
    };
    assert_eq!(sizes(standin("")), json!([2, 4]));
    assert_eq!(sizes(h100("")), (8..=120).step_by(8).chain([132]).collect::<Value>());
    assert_eq!(sizes(h100("old-driver")), Value::Null);
}

#[test]
fn a_kernel_is_measured_on_the_sms_that_its_neighbours_leave() {
    let mut lab = h100("");
    lab.write(
        "beside.toml",
        "sharing = 'green'\nduration = '1ms'\ntask = [{ name = 'm', kind = 'monitor', sms = 30 }]",
    );
    let line = "bench plain.ptx entry=wait_for --arg u64=5 --samples 3 --skip-batched \
                --blocking-timeout 60s --beside beside.toml";
    assert_eq!(lab.harness(line).expect(0).bench().devices[0].partition_sms, Some(100));
}
