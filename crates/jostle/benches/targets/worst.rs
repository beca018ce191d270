//! The search for the worst neighbour.

use model::worst::Search;
use model::worst::{Attempt, MeasuredSlowdown};
use records::RunFolder;

use crate::support::Lab;

/// A user's kernel that touches no memory at all.
const CHAINS: &str = r#"extern "C" __global__ void chains(float *out) {
  float a = threadIdx.x, b = a + 1, c = a + 2, d = a + 3;
  for (int i = 0; i < 20000; i++) a = a * 0.999f + 0.5f, b = b * 0.999f + 0.5f, c = c * 0.999f + 0.5f, d = d * 0.999f + 0.5f;
  if (a + b + c + d < 0) *out = a;
}"#;

/// Searches, runs the file that it wrote, and prints both beside the streaming copy of its profile.
fn search(lab: &mut Lab, name: &str, sharing: &str, budget: &str, keys: &str) {
    let file = format!(
        "sharing = '{sharing}'\nduration = '1s'\ntask = [{{ name = 'victim', victim = true, {keys} }}]"
    );
    lab.write("victim.toml", &file);
    lab.write("plain.ptx", kernels::PLAIN.ptx);
    let found =
        lab.call(&format!("jostle worst victim.toml --budget {budget} --out {name}")).expect(0);
    let search = RunFolder::at(&lab.path(name)).load::<Search>().unwrap();
    let show = |harm: Option<MeasuredSlowdown>| {
        harm.map(|MeasuredSlowdown { slowdown, response_ns, alone_ns, lower_bound, .. }| {
            format!(
                "{}{slowdown:.2}x ({response_ns} against {alone_ns})",
                if lower_bound { ">=" } else { "" }
            )
        })
    };
    let Attempt { resource, contenders, .. } = &search.attempts[search.winner.unwrap()];
    let streaming = search
        .attempts
        .iter()
        .find(|attempt| attempt.resource == "DRAM")
        .and_then(|attempt| attempt.harm);
    let again = lab.run(&std::fs::read_to_string(lab.path(name).join("worst.toml")).unwrap(), "");
    println!(
        "{name}, {sharing}: {} after {} trials in {:.1?}, its repeats {:.1?}; repeated {:.2}x; a streaming copy {}\n  {resource}: {}",
        show(search.confirmed).unwrap(),
        search.attempts.len(),
        found.took,
        search.repeats.iter().map(|harm| harm.slowdown).collect::<Vec<_>>(),
        again.figure("0/tasks/victim/slowdown/p50"),
        show(streaming).unwrap_or_default(),
        serde_json::to_string(contenders).unwrap()
    );
}

/// T16's own three. The last is steady, and needs less time than T16 allows.
pub(crate) fn in_a_partition(lab: &mut Lab) {
    for (name, keys) in [
        (
            "copy",
            "kind = 'kernel', file = 'plain.ptx', entry = 'move_16', blocks = '2x', threads = 1024, \
            args = [{ buffer = '64MiB' }, { buffer = '64MiB' }, { u64 = 4194304 }]",
        ),
        (
            "chase",
            "kind = 'memory', pattern = 'chase', size = '256MiB', item = 4, accesses = 500, blocks = 1, threads = 1",
        ),
        ("fma", "kind = 'compute', ilp = 1, iterations = 625, blocks = '2x', threads = 1024"),
    ] {
        let budget = if name == "fma" { "15s" } else { "60s" };
        search(lab, name, "green", budget, &format!("sms = 32, {keys}"));
    }
}

/// Two that the search was not developed on. The harm to the first is unsteady, so it gets the default budget.
pub(crate) fn held_out(lab: &mut Lab) {
    search(lab, "matmul", "green", "60s", "sms = 32, kind = 'matmul', width = 512");
    search(
        lab,
        "gather",
        "green",
        "15s",
        "sms = 32, kind = 'memory', pattern = 'random', size = '1GiB', item = 8, accesses = 2000000",
    );
}

pub(crate) fn other_winners(lab: &mut Lab) {
    for unit in ["fp64", "tensor"] {
        let keys = format!("kind = 'compute', unit = '{unit}', blocks = '2x', iterations = 1000");
        search(lab, unit, "streams", "10s", &keys);
    }
    lab.write("chains.cu", CHAINS);
    let keys = "kind = 'kernel', file = 'chains.cu', entry = 'chains', blocks = '2x', threads = 256, args = [{ buffer = '4B' }]";
    search(lab, "chains", "streams", "10s", keys);
    search(lab, "upload", "streams", "10s", "kind = 'copy', size = '4MiB'");
}
