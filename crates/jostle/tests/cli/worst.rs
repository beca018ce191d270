//! The search for the worst neighbour.

use std::fs;

use model::header::Status;
use model::run::Run;
use model::worst::{Search, Stage};
use nix::sys::signal::Signal;
use records::RunFolder;

use crate::standin;
use crate::support::{Lab, wait_for};

const PINNED: &str = "device = 'cpu'
    task = [{ name = 'v <b>', kind = 'spin', work = '20ms', cpu = 0, victim = true }]";

fn stored(lab: &Lab) -> Option<Search> {
    RunFolder::at(&lab.path("out")).load::<Search>().ok()
}

#[test]
fn a_pinned_spinners_worst_neighbour_is_on_its_core_and_its_file_repeats_that() {
    let lab = Lab::new();
    lab.write("a.toml", PINNED);
    let found = lab.call("jostle worst a.toml --budget 12s --contenders 1 --out out").expect(0);
    let search = stored(&lab).unwrap();
    let winner = &search.attempts[search.winner.unwrap()];
    assert_eq!(
        (winner.resource.as_str(), &winner.contenders[0]["cpu"]),
        ("CPU time", &0.into()),
        "{}",
        found.stdout
    );
    assert!(search.header.status == Status::Complete && search.confirmed.is_some());
    assert!(
        found.stdout.contains("It was measured afresh") && found.stdout.contains("and no bound"),
        "{}",
        found.stdout
    );

    // The victim kept one process throughout, and had another for the fresh measurement.
    let pids = |folder: &str| {
        let trials = RunFolder::at(&lab.path("out").join(folder)).load::<Run>().unwrap().trials;
        trials
            .iter()
            .map(|trial| trial.tasks[0].facts.pid.unwrap())
            .collect::<std::collections::HashSet<_>>()
    };
    assert!(pids("search").len() == 1 && pids("search").is_disjoint(&pids("winner")));
    let source = RunFolder::at(&lab.path("out/winner")).load::<Run>().unwrap().experiment.source;
    assert_eq!(fs::read_to_string(lab.path("out/worst.toml")).unwrap(), source);
    lab.call("jostle run out/worst.toml --set repeat=1").expect(0);

    assert!(
        found.stdout.starts_with(&lab.call("jostle report out --figures figures").expect(0).stdout)
    );
    assert!(lab.path("figures/profile.pdf").exists());
    assert!(!fs::read_to_string(lab.path("out/report.html")).unwrap().contains("<b>"));
    lab.call("jostle report out/search").expect(0);
    let points = RunFolder::at(&lab.path("out/search")).load::<Run>().unwrap().experiment.points;
    assert_eq!(points[2].settings["contender 1.kind"], search.attempts[0].contenders[0]["kind"]);
}

#[test]
fn ctrl_c_keeps_the_worst_so_far_and_a_program_is_found_from_its_new_folder() {
    let lab = Lab::new();
    fs::create_dir(lab.path("mine")).unwrap();
    lab.write("mine/serve.sh", "echo ready >&3; while read job; do echo done >&3; done");
    lab.write(
        "mine/a.toml",
        "device = 'cpu'
        task = [{ name = 'v', kind = 'command', argv = ['sh', 'serve.sh'], protocol = true, period = '2ms', jobs = 20 },
                { name = 'own', kind = 'spin' }]",
    );
    let running = lab.spawn("jostle worst mine/a.toml --victim v --metric max --out out");
    wait_for("the profile", || {
        stored(&lab)
            .is_some_and(|search| search.attempts.iter().any(|own| own.stage == Stage::Refine))
    });
    running.signal(Signal::SIGINT);
    let ended = running.wait().expect(130);
    assert!(
        ended.stdout.contains("not measured afresh") && ended.stdout.contains("the file's own"),
        "{}",
        ended.stdout
    );
    assert_eq!(stored(&lab).unwrap().header.status, Status::Interrupted);
    lab.call("jostle run out/worst.toml --set repeat=1").expect(0);
}

#[test]
fn a_victim_that_stalls_is_cut_short_and_gives_a_lower_bound() {
    let lab = Lab::new();
    lab.write(
        "a.toml",
        "device = 'cpu'
        duration = '1s'
        task = [{ name = 'v', kind = 'command', argv = ['flock', 'a.toml', 'true'], victim = true },
                { name = 'holder', kind = 'command', protocol = true, jobs = 1,
                  argv = ['flock', 'a.toml', 'sh', '-c', 'echo ready >&3; read job; echo done >&3; cat'] }]",
    );
    let found = lab.call("jostle worst a.toml --budget 12s --out out").expect(0);
    assert!(found.stdout.contains("(the file's own) makes v take at least "), "{}", found.stdout);
    assert!(stored(&lab).unwrap().confirmed.unwrap().lower_bound);
}

#[test]
fn a_slow_victims_last_job_is_finished_and_what_the_budget_leaves_out_is_named() {
    let lab = Lab::new();
    lab.write(
        "a.toml",
        "device = 'cpu'
        task = [{ name = 'v', kind = 'command', argv = ['sleep', '0.45'], victim = true }, { name = 'late', kind = 'spin', release = '400ms' }]",
    );
    let found = lab.call("jostle worst a.toml --budget 1s --out out").expect(0);
    let search = stored(&lab).unwrap();
    assert!(search.confirmed.unwrap().alone_ns >= model::Nanos::millis(450), "{}", found.stdout);
    assert_eq!(search.untried, ["CPU memory", "CPU caches", "CPU time"]);
    assert!(found.stdout.contains("The budget left no time for: CPU memory; "), "{}", found.stdout);
}

#[test]
fn a_victim_that_falls_ever_further_behind_gives_only_a_lower_bound() {
    let lab = Lab::new();
    lab.write(
        "a.toml",
        "device = 'cpu'
        task = [{ name = 'v', kind = 'spin', work = '20ms', period = '40ms', cpu = 0, victim = true },
                { name = 'hog', kind = 'spin', cpu = 0, count = 8 }]",
    );
    let found = lab.call("jostle worst a.toml --budget 16s --contenders 1 --out out").expect(0);
    assert!(
        found.stdout.contains("v cannot keep up") && found.stdout.contains("take at least"),
        "{}",
        found.stdout
    );
}

#[test]
fn a_search_in_which_no_neighbour_matters_finds_no_effect_and_states_its_baseline_and_misses() {
    let lab = Lab::new();
    // The jobs sleep for a random time, which no neighbour changes.
    lab.write("serve.sh", "echo ready >&3; while read job; do sleep 0.0$((1 + RANDOM % 3))$((RANDOM % 10)); echo done >&3; done");
    lab.write(
        "a.toml",
        "device = 'cpu'
        task = [{ name = 'v', kind = 'command', argv = ['bash', 'serve.sh'], protocol = true, period = '50ms', deadline = '10s', victim = true }]",
    );
    let text =
        lab.call("jostle worst a.toml --budget 8s --contenders 1 --out out").expect(0).stdout;
    let mut search = stored(&lab).unwrap();
    let confirmed = search.confirmed.unwrap();
    assert!(
        search
            .attempts
            .iter()
            .flat_map(|own| own.harm)
            .all(|harm| harm.alone_ns == confirmed.alone_ns)
    );
    let baseline = text.lines().find(|line| line.contains("nothing: alone")).unwrap();
    assert!(baseline.contains(&confirmed.alone_ns.to_string()), "{text}");
    assert!(text.contains("v missed none of its "), "{text}");

    // One search in forty finds an effect by chance, so the words are tested on a fixed figure.
    search.confirmed =
        Some(model::worst::MeasuredSlowdown { slowdown: 1.04, within_noise: true, ..confirmed });
    let text = report::worst::render(&search);
    assert!(text.contains("No effect found on v") && !text.contains("times as long"), "{text}");
}

#[test]
fn a_contender_that_cannot_run_does_not_end_the_search() {
    let lab = Lab::new();
    lab.write(
        "a.toml",
        &PINNED
            .replace("}]", "}, { name = 'lost', kind = 'command', argv = ['false'] }]")
            .replace("20ms", "1ms"),
    );
    let found = lab.call("jostle worst a.toml --budget 8s --out out").expect(0);
    assert!(found.stdout.contains("Not measured beside the file's own: "), "{}", found.stdout);
    assert!(stored(&lab).unwrap().confirmed.is_some());
}

#[test]
fn a_search_that_cannot_start_says_why_and_writes_nothing() {
    let lab = standin("");
    lab.write("none.toml", &PINNED.replace(", victim = true", ""));
    lab.write("endless.toml", &PINNED.replace("work = '20ms', ", ""));
    for (line, words) in [
        ("none.toml", "there is no victim"),
        ("none.toml --victim w", "there is no task `w`"),
        ("endless.toml", "no response time"),
        ("deadline --set control.count=2", "would slow each other"),
        ("sharing --set sharing=green --victim batch", "give it `sms`"),
        ("sharing", "sweeps `sharing`: pick one point"),
    ] {
        lab.call(&format!("jostle worst {line} --out out")).expect_error(2, &[words]);
    }
    for zero in ["0", "0s"] {
        assert!(
            lab.call(&format!("jostle worst deadline --budget {zero} --out out"))
                .expect(2)
                .stderr
                .contains("a budget of no time")
        );
    }
    assert!(!lab.path("out").exists());
    lab.call("jostle worst deadline --out lib").expect_error(2, &["never overwrites"]);
}
