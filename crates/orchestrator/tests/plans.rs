//! Experiment files, good and bad.

use std::io::Write;
use std::os::fd::AsRawFd;

use jostle_orchestrator::{Plan, Source};
use model::Nanos;
use workloads::Arrivals;

const SPIN: &str = "duration = '1s'\n[[task]]\nname = 'a'\nkind = 'spin'\nwork = '1ms'\n";

fn read(text: &str, overrides: &[&str]) -> Result<Plan, String> {
    let overrides: Vec<_> = overrides.iter().map(|&option| option.into()).collect();
    Plan::new(&Source::from_text("f", text), &overrides).map_err(|error| error.0)
}

#[track_caller]
fn refused(text: &str, overrides: &[&str], beginning: &str) {
    let error = read(text, overrides).map(drop).unwrap_err();
    assert!(error.starts_with(beginning), "{error}");
}

#[test]
fn the_shipped_comparison_caps_the_batch_job_under_mps_and_gives_the_service_sms_under_green() {
    let text = include_str!("../../../experiments/sharing.toml");
    let plan = Plan::new(&Source::from_text("sharing", text), &[]).unwrap();
    let has_sms = |point: usize| [0, 1].map(|task| plan.points[point].tasks[task].sms.is_some());
    assert_eq!([1, 2, 3].map(has_sms), [[false, false], [false, true], [true, false]]);
    assert!(plan.experiment.points[2].inactive.contains(&"service.sms".into()));
}

#[test]
fn each_fault_in_a_task_is_given_its_line_column_and_cause() {
    let cases = [
        ("period = 5", "f:6:10: `period`: \"5\": it needs a unit"),
        ("period = '1,5ms'", "f:6:10: `period`: \"1,5ms\": a comma"),
        ("period = '0ms'", "f:6:10: `period`: it must be more than zero"),
        ("period = 5ms", "f:6:"),
        ("work = '2ms'", "f:6:1: duplicate key"),
        ("tiem = '1ms'", "f:6:1: unknown key `tiem`; the nearest is `time`"),
        ("time = '1ms'", "f:6:8: `work` and `time` both set a job's length"),
        ("iterations = 1.5", "f:6:14: `iterations`: expected a whole number"),
        ("iterations = -1", "f:6:14: `iterations`: expected a whole number"),
        ("iterations = 18446744073709551616", "f:6:14: `iterations`: expected a whole number"),
        ("iterations = 'abc'", "f:6:14: `iterations`: expected a whole number"),
        ("size = '1MiB'", "f:6:1: `size` has no effect: it is not a key of the kind `spin`"),
        ("jitter = '1ms'", "f:6:1: `jitter` has no effect: it needs a `period`"),
        ("period = '1ms'\njitter = '2ms'", "f:7:10: `jitter` is longer than `period`"),
        ("arrivals = 'poisson'", "f:6:12: poisson arrivals need a `period`"),
        ("arrivals = 'poison'", "f:6:12: `arrivals`: expected \"periodic\", \"poisson\" or a file"),
        ("release = '1s'", "f:6:11: `release` is not before the end"),
        (
            "device = 'cpu'\nthreads = 32",
            "f:7:1: `threads` has no effect: this task runs on the CPU",
        ),
        ("threads = [32, 32, 2]", "f:6:11: a block holds 1024 threads at most, not 2048"),
        ("blocks = '2y'", "f:6:10: `blocks`: expected a number"),
        ("wait = 'sleep'", "f:6:8: `wait`: expected one of \"spin\", \"block\", found \"sleep\""),
        ("fifo = 100", "f:6:8: `fifo`: expected a whole number from 1 to 99"),
        (
            "stream = 'null'\npriority = 'high'",
            "f:7:12: the null stream always has the lowest priority",
        ),
        ("count = 2\nlaunch = 'gated'", "f:7:10: a gated launch holds the GPU while it waits"),
        ("env = { 'A=B' = 1 }", "f:6:7: `env`: \"A=B\""),
        ("[[task]]\nname = 'a'", "f:7:8: two tasks are named \"a\""),
        (
            "count = 1\n[[task]]\nname = 'a-0'\nkind = 'monitor'",
            "f:8:8: two tasks are named \"a-0\"",
        ),
        ("[[task]]\nname = 'é'", "f:6:1: `kind` is missing"),
        (
            "[[task]]\nname = 'm'\nkind = 'monitor'\njobs = 1",
            "f:9:1: `jobs` has no effect: this task runs to the end",
        ),
        (
            "[[task]]\nname = 'c'\nkind = 'copy'\nsise = '1MiB'",
            "f:9:1: unknown key `sise`; the nearest is `size`",
        ),
        ("[[task]]\nname = 'c'\nkind = 'copy'\ndevice = 'cpu'", "f:8:8: `copy` needs a GPU"),
        ("[sweep]\n'b.work' = ['1ms']", "f:7:1: there is no task `b`; the nearest is `a`"),
        ("[sweep]\n'a.wrok' = ['1ms']", "f:7:1: unknown key `wrok`"),
        (
            "[sweep]\n'a.work' = ['1ms', 2]",
            "f:7:20: `work`: \"2\": it needs a unit, as in \"1.5ms\" (where a.work = 2)",
        ),
        ("[sweep]\n'a.work' = []", "f:7:12: `a.work` is swept over no values"),
        ("[sweep]\n'a.env' = [5]\n'a.env.X' = [1]", "f:7:12: `env`: expected a table"),
        ("[variant.x]\na.jobs = 1\na.Jobs = 2", "f:8:3: `a.jobs` is given twice"),
        ("[sweep]\nseed = [1, 1]", "f:7:12: this value is listed twice"),
        (
            "[[expect]]\nmetric = 'a.response.p99'",
            "f:7:10: a task has no metric `response.p99`; the nearest is `response_ns.p99`",
        ),
        (
            "[[expect]]\nmetric = 'b.jobs'",
            "f:7:10: there is no task or metric `b`; the nearest is `a.jobs`",
        ),
        ("[[expect]]\nmetric = 'a.jobs'", "f:6:1: an expectation needs `min`, `max` or both"),
        ("[[expect]]\nmetric = 'a.gap_ns.max'\nmax = 5", "f:8:7: `max`: \"5\": it needs a unit"),
        (
            "[[expect]]\nmetric = 'a.jobs'\nmin = 1\nwhere = { seed = 1 }",
            "f:9:11: `seed` is not swept",
        ),
    ];
    for (addition, beginning) in cases {
        refused(&format!("{SPIN}{addition}"), &[], beginning);
    }
}

#[test]
fn keys_of_each_kind_and_way_of_sharing_are_checked() {
    let cases = [
        ("'memory', item = 12", "`item` must be 4, 8 or 16"),
        ("'memory', op = 'add', item = 16", "`add` works on items of 4 or 8"),
        ("'memory', size = 'twoxL2'", "a multiple of the L2"),
        ("'memory', hot = '1KiB'", "`hot` has no effect"),
        ("'memory', threads = 8", "a block must hold a `tile`"),
        ("'compute', ilp = 3", "`ilp` must be 1, 2, 4 or 8"),
        ("'compute', unit = 'tensor', threads = 33", "whole warps"),
        ("'matmul', sms = 8", "`sms` has no effect: only `mps` and `green`"),
        ("'matmul', sms = '120%'", "a count of SMs, or a share"),
        ("'copy', size = '1MiB', watch = 'cpu'", "the CPU can watch only"),
        (
            "'copy', size = '1MiB', batch = 2, launch = 'graph'",
            "a batch of copies cannot be captured",
        ),
        ("'kernel', file = 'absent.ptx'", "there is no file"),
        (
            "'kernel', file = 'Cargo.toml', entry = 'e', args = [{ u32 = -1 }]",
            "-1 is not a value of u32",
        ),
        (
            "'kernel', file = 'Cargo.toml', entry = 'e', args = [{ u32 = 1, f32 = 1 }]",
            "each table is one argument",
        ),
        ("'sequence', steps = [{ kind = 'alloc', size = '1MiB' }]", "never freed"),
        ("'sequence', steps = [{ kind = 'free' }]", "nothing is allocated"),
        ("'sequence', steps = [{ kind = 'spin' }]", "a step must end"),
        ("'sequence', steps = [{ kind = 'nap' }]", "a step's `kind` is"),
        ("'sequence', steps = [{ kind = 'sync' }], launch = 'graph'", "cannot be captured"),
        (
            "'sequence', steps = [{ kind = 'delay', time = '1ms' }], launch = 'gated'",
            "a gate cannot hold back",
        ),
        ("'copy', size = '1MiB', batch = 2, stream = 'null'", "cannot use the null stream"),
        (
            "'sequence', stream = 'null', steps = [{ kind = 'copy', size = '1B', batch = 2 }]",
            "cannot use the null stream",
        ),
        (
            "'sequence', steps = [{ kind = 'copy', size = '1B', batch = 2, stream = 'null' }]",
            "cannot use the null stream",
        ),
        (
            "'sequence', stream = 'independent', steps = [{ kind = 'memset', size = '1B', stream = 'null' }]",
            "would not wait for a step",
        ),
        ("'command', argv = []", "must name a program"),
        ("'command', argv = 'ls -l'", "`argv`: expected a list"),
    ];
    for (keys, cause) in cases {
        let error =
            read(&format!("duration = '1s'\ntask = [{{ name = 'a', kind = {keys} }}]"), &[])
                .unwrap_err();
        assert!(error.starts_with("f:2:") && error.contains(cause), "{error}");
    }
}

#[test]
fn values_that_clash_skip_their_point_in_a_sweep_and_are_an_error_outside_one() {
    let text = "duration = '1s'\ntask = [{ name = 'p', kind = 'command', argv = ['x'] }]\nsweep = { sharing = ['streams', 'green'] }";
    let skipped: Vec<_> =
        read(text, &[]).unwrap().experiment.points.into_iter().map(|point| point.skipped).collect();
    assert_eq!(
        skipped,
        [Some("a `command` is a process of its own, so it cannot share by `streams`".into()), None]
    );
    refused(text, &["sharing=streams"], "f:2:30: a `command` is a process of its own");
}

#[test]
fn steps_are_held_to_what_their_way_of_sharing_allows() {
    let text = "task = [{ name = 'a', kind = 'sequence', jobs = 1, steps = [{ kind = 'copy', size = '1B', direction = 'peer', stream = 'null' }] }]";
    assert!(read(text, &[]).is_ok());
    refused(text, &["sharing=green"], "f:1:9: a green context's streams do not wait");
    refused(text, &["sharing=mps"], "f:1:9: MPS numbers the GPUs afresh");
}

#[test]
fn a_file_past_a_limit_is_told_which() {
    let many = |count, item: &dyn Fn(usize) -> String| (0..count).map(item).collect::<String>();
    let seeds = format!("[sweep]\nseed = {:?}\n", Vec::from_iter(0..10_000));
    let long_trace = tempfile::NamedTempFile::new().unwrap();
    long_trace.as_file().set_len((32 << 20) + 1).unwrap();
    let cases = [
        (format!("x = {}{}", "[".repeat(20), "]".repeat(20)), "nested more than 16 deep"),
        (format!("x = {}", "[".repeat(100_000)), "nested more than 16 deep"),
        (format!("{}x = 1", "x.".repeat(100_000)), "nested more than 16 deep"),
        (format!("{} = 1", "x".repeat(401)), "longer than 400 bytes"),
        (format!("[[task]]\nname = '{}'", "x".repeat(201)), "200 bytes at most"),
        (many(1024, &|task| format!("[[task]]\nname = 't{task}'\n")), "1024 tasks at most"),
        ("count = 1024\n[[task]]\nname = 'b'\nkind = 'spin'".into(), "1024 tasks at most"),
        (
            format!("[sweep]\n{}", many(65, &|key| format!("a.env.V{key} = [1]\n"))),
            "64 keys at most",
        ),
        (format!("count = 21\n{seeds}"), "more than 200000 tasks"),
        (format!("victim = true\n{seeds}repeat = [51]"), "more than 1000000 trials"),
        (
            format!("{}{seeds}", many(200, &|key| format!("env.V{key} = 1\n"))),
            "more than 2000000 values",
        ),
        (
            format!("{seeds}{}", "[[expect]]\nmetric = 'a.jobs'\nmin = 1\n".repeat(100)),
            "more than 2000000 values",
        ),
        (format!("arrivals = '{}'", long_trace.path().display()), "larger than 16 MiB"),
    ];
    for (addition, cause) in cases {
        let error = read(&format!("{SPIN}{addition}"), &[]).map(drop).unwrap_err();
        assert!(error.starts_with("f:") && error.contains(cause), "{cause}: {error}");
    }
    let endless = Source::from_file("/dev/zero".as_ref());
    assert!(endless.unwrap_err().0.contains("larger than 1 MiB"));
}

#[test]
fn keys_take_any_letter_case_and_the_users_own_names_keep_theirs() {
    let plain = "duration = '1s'
        task = [{ name = 'Loop', kind = 'sequence', steps = [{ kind = 'memset', size = '1MiB' }] }]
        sweep = { Loop.period = ['1ms', '2ms'], Loop.env.Mode = [1], seed = [3] }
        expect = [{ metric = 'Loop.jobs', min = 1, where = { Loop.period = '2ms' } }]";
    let words = [
        "duration", "task", "name", "kind", "steps", "size", "sweep", "env", "seed", "expect",
        "min", "where",
    ];
    let loud =
        words.iter().fold(plain.to_owned(), |text, word| text.replace(word, &word.to_uppercase()));
    let loud = loud.replacen("period", "Period", 1);
    for overrides in [&[][..], &["Loop.PERIOD=2ms"]] {
        let [plain, loud] = [plain, &loud].map(|text| read(text, overrides).unwrap());
        assert_eq!((plain.points.len(), &plain.points), (2 - overrides.len(), &loud.points));
        assert_eq!(loud.experiment.expectations[0].points, [plain.points.len() - 1]);
        assert!(loud.points[0].processes[0].contains_key("Mode"));
    }
    let cased = format!(
        "{SPIN}[variant.fast]\n[variant.Fast]\n[[expect]]\nmetric = 'a.jobs'\nmin = 1\nwhere.variant = 'Fast'"
    );
    assert_eq!(read(&cased, &[]).unwrap().experiment.expectations[0].points, [1]);
    refused(&format!("{SPIN}Work = '2ms'"), &[], "f:6:1: `work` is given twice");
}

#[test]
fn faults_of_the_whole_file_and_of_options_are_placed_too() {
    refused("", &[], "f:1:1: there is no task to run");
    refused(
        "\u{feff}duraton = '1s'",
        &[],
        "f:1:1: unknown key `duraton`; the nearest is `duration`",
    );
    refused("[task]\nname = 'a'", &[], "f:1:1: write each as [[task]]");
    refused("[[task]]\nname = 'a'\nkind = 'spin'", &[], "f:1:1: nothing would end this experiment");
    refused(SPIN, &["a.work=fast"], "--set a.work=fast: `work`:");
    refused(SPIN, &["repeat"], "--set repeat: expected KEY=VALUE");
    refused(
        SPIN,
        &["device=cpu", "sharing=streams"],
        "--set sharing=streams: `sharing` has no effect",
    );
    refused(
        SPIN,
        &["a.count=1024", "a.process=p", "a.name=b"],
        "--set a.name=b: a task's name cannot be changed",
    );
    let wide = format!("{SPIN}[sweep]\nseed = {0:?}\nrepeat = {0:?}", Vec::from_iter(1..=101));
    refused(&wide, &[], "f:6:2: the sweep has more than 10000 points");
}

#[test]
fn a_key_that_matters_at_some_point_is_listed_where_it_does_not() {
    let plan =
        read(&format!("{SPIN}threads = 64\npriority = 'high'\n[sweep]\ndevice = ['cpu', 0]"), &[])
            .unwrap();
    let inactive: Vec<_> =
        plan.experiment.points.iter().map(|point| point.inactive.clone()).collect();
    assert_eq!(inactive, [vec!["a.threads", "a.priority"], vec![]]);
}

#[test]
fn a_sweep_is_crossed_in_order_and_an_option_takes_its_key_out() {
    let text = format!("{SPIN}[sweep]\na.period = ['5ms', '7ms']\n'a.count' = [1, 2, 3]
        [[expect]]\nmetric = 'a.jobs'\nmin = 1\nwhere = {{ a.period = '7000 us', 'a.count' = [1, 3] }}");
    let plan = read(&text, &[]).unwrap();
    assert_eq!(
        plan.points.iter().map(|point| point.tasks.len()).collect::<Vec<_>>(),
        [1, 2, 3, 1, 2, 3]
    );
    assert_eq!(plan.points[3].tasks[0].spec.name, "a-0");
    assert_eq!(plan.experiment.expectations[0].points, [3, 5]);

    let misspelt = text.replace("{ a.period", "{ a.peroid");
    refused(&misspelt, &["a.period=7ms"], "f:12:13: `a.peroid` is not swept");
    let held = |option| {
        read(&text, &[option]).unwrap().experiment.expectations.pop().map(|own| own.points)
    };
    assert_eq!([held("a.period=7ms"), held("a.period=5ms")], [Some(vec![0, 2]), None]);

    let plan = read(text.split("[[expect]]").next().unwrap(), &["a.period=2 ms"]).unwrap();
    let timing = &plan.points[2].tasks[2].spec.timing;
    assert_eq!(
        (plan.points.len(), &timing.arrivals),
        (3, &Arrivals::Periodic(Nanos::millis(2).into()))
    );
    assert_eq!(timing.deadline, Some(Nanos::millis(2)));
}

#[test]
fn sharing_and_process_decide_who_shares_a_context() {
    let text = format!("{SPIN}count = 2\n[[task]]\nname = 'b'\nkind = 'monitor'\ndevice = 'cpu'");
    let processes = |overrides| {
        read(&text, overrides).unwrap().points[0]
            .tasks
            .iter()
            .map(|task| task.process)
            .collect::<Vec<_>>()
    };
    assert_eq!(processes(&[]), [0, 1, 2]);
    assert_eq!(processes(&["sharing=streams", "a.launch=gated"]), [0, 0, 1]);
    assert_eq!(processes(&["a.process=p", "b.process=p"]), [0, 0, 0]);
    refused(
        &text,
        &["a.process=p", "b.process=p", "a.env.X=1", "b.env.X=2"],
        "--set b.env.X=2: one process cannot have both",
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let saved = format!(
        "\u{feff}{}",
        SPIN.replace('\n', "\r\n").replace("'1ms'", "\"1000 µS\"").replace("spin", "Spin")
    );
    assert_eq!(read(&saved, &[]).unwrap().points, read(SPIN, &[]).unwrap().points);
}

#[test]
fn a_trace_is_found_beside_its_file_and_its_faults_are_placed() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("e.toml");
    std::fs::write(&file, format!("{SPIN}arrivals = 'times'")).unwrap();
    let with = |times| {
        std::fs::write(folder.path().join("times"), times).unwrap();
        Plan::new(&Source::from_file(&file).unwrap(), &[]).map_err(|error| error.0)
    };
    assert_eq!(with("1ms\n2ms").unwrap().points[0].tasks[0].spec.timing.jobs, Some(2));
    assert!(
        with("2ms\n1ms")
            .unwrap_err()
            .ends_with("times:2: 1ms is earlier than the release before it")
    );
    std::fs::write(&file, b"duration = '5\xb5s'").unwrap();
    assert!(Source::from_file(&file).unwrap_err().0.contains("must be saved as UTF-8"));
    std::fs::write(&file, format!("{SPIN}arrivals = 'times'")).unwrap();
    assert!(with("0.25").unwrap_err().contains("times:1: \"0.25\": it needs a unit"));
}

#[test]
fn a_trace_that_could_not_be_read_again_is_refused() {
    let (pipe, mut writer) = std::io::pipe().unwrap();
    writeln!(writer, "1ms").unwrap();
    drop(writer);
    for path in [&format!("/dev/fd/{}", pipe.as_raw_fd()), "/dev/zero", "/dev"] {
        let error = read(&format!("{SPIN}arrivals = '{path}'"), &[]).map(drop).unwrap_err();
        assert!(error.starts_with("f:6:12: "), "{error}");
        assert!(error.ends_with(&format!("there is no regular file {path}")), "{error}");
    }
}

fn with_trace(times: &str) -> Result<Arrivals, String> {
    let trace = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&trace, times).unwrap();
    let plan = read(&format!("{SPIN}arrivals = '{}'", trace.path().display()), &[])?;
    Ok(plan.points[0].tasks[0].spec.timing.arrivals.clone())
}

#[test]
fn a_trace_has_one_time_on_each_line_whatever_ends_the_lines() {
    for end in ["\n", "\r\n", "\r"] {
        let times = with_trace(&["# times", "0ms", "5 ms # second", "7e-3s", ""].join(end));
        assert_eq!(times, Ok(Arrivals::Traced([0, 5, 7].map(Nanos::millis).to_vec().into())));
        for line in ["0ms 5ms", "1s\t5ms", "1ms,5ms", "1ms5ms"] {
            let error = with_trace(&["0ms", line].join(end)).unwrap_err();
            assert!(error.contains(&format!(":2: {line:?}")), "{error}");
        }
    }
}

#[test]
fn a_period_may_be_a_rate_which_is_also_the_default_deadline() {
    let plan = read(SPIN, &["a.period=1.2 kHz", "a.jobs=1201"]).unwrap();
    let timing = &plan.points[0].tasks[0].spec.timing;
    assert_eq!(
        (timing.last_release(), timing.deadline),
        (Some(Nanos::secs(1)), Some(Nanos(833_333)))
    );
    refused(SPIN, &["a.deadline=30Hz"], "--set a.deadline=30Hz: `deadline`: \"30Hz\" is a rate");
}

#[test]
fn an_error_quotes_only_an_excerpt_of_a_long_text() {
    let long = "é5ms".repeat(10_000);
    let in_file = |line: String| read(&format!("{SPIN}{line}"), &[]).map(drop);
    let errors = [
        with_trace(&"1ms ".repeat(11_000)).map(drop),
        with_trace(&long).map(drop),
        with_trace(&format!("2ms\n{}1ms", "0".repeat(43_000))).map(drop),
        in_file(format!("wait = '{long}'")),
        in_file(format!("arrivals = '{long}'")),
        in_file(format!("[sweep]\na.period = ['{long}']")),
        in_file(format!("[[expect]]\nmetric = '{long}'")),
        read(SPIN, &[&format!("a.work={long}")]).map(drop),
        read(SPIN, &[&format!("{long}.work=1ms")]).map(drop),
    ];
    for error in errors.map(Result::unwrap_err) {
        assert!(error.len() < 900 && error.contains("..."), "{error}");
    }
}

#[test]
fn a_variable_or_a_name_is_the_text_as_it_was_typed() {
    let values = |plan: Plan| {
        Vec::from_iter(plan.points.iter().map(|point| point.processes[0]["X"].clone()))
    };
    let numbers = ["1.10", "1e3", "0x10", "+5", "16"];
    let others =
        ["1_000", "007", "true", "nan", "1e999", "[1,2]", "{a=1}", "2024-01-01 10:00:00.10"];
    for typed in numbers.into_iter().chain(others) {
        assert_eq!(values(read(SPIN, &[&format!("a.env.X={typed}")]).unwrap()), [typed]);
        assert!(read(SPIN, &[&format!("a.process={typed}")]).is_ok(), "{typed}");
    }
    for typed in numbers {
        assert_eq!(values(read(&format!("{SPIN}env.X = {typed}"), &[]).unwrap()), [typed]);
        assert_eq!(values(read(SPIN, &[&format!("a.env={{X={typed}}}")]).unwrap()), [typed]);
    }
    assert_eq!(values(read(SPIN, &["a.env.X=' a '"]).unwrap()), [" a "]);
    assert_eq!(values(read(&format!("{SPIN}env.X = 1_000"), &[]).unwrap()), ["1000"]);

    let swept = format!(
        "{SPIN}[sweep]\na.env.X = [3.1, 3.10]\n[[expect]]\nmetric = 'a.jobs'\nmin = 1\nwhere.a.env.X = 3.10"
    );
    let plan = read(&swept, &[]).unwrap();
    assert_eq!(plan.experiment.expectations[0].points, [1]);
    assert_eq!(values(plan), ["3.1", "3.10"]);
    let kept = |option| read(&swept, &[option]).unwrap().experiment.expectations.len();
    assert_eq!([kept("a.env.X=3.10"), kept("a.env.X=3.1")], [1, 0]);
}

#[test]
fn the_gpus_page_watcher_is_refused_only_beside_time_sliced_kernels() {
    let beside = |neighbour: &str| {
        format!(
            "duration = '1s'\ntask = [{{ name = 'c', kind = 'copy', size = '1MiB', watch = 'gpu' }}, {{ name = 'n', {neighbour} }}]"
        )
    };
    for kernels in [
        "kind = 'spin'",
        "kind = 'command', argv = ['x']",
        "kind = 'copy', size = '1MiB', watch = 'gpu'",
        "kind = 'sequence', steps = [{ kind = 'matmul' }]",
    ] {
        refused(&beside(kernels), &[], "f:2:61: the GPU's watcher is a kernel");
        assert!(read(&beside(kernels), &["sharing=mps"]).is_ok());
    }
    assert!(read(&beside("kind = 'copy', size = '1MiB'"), &[]).is_ok());
    for apart in ["sharing=streams", "n.device=1", "n.device=cpu"] {
        assert!(read(&beside("kind = 'spin'"), &[apart]).is_ok(), "{apart}");
    }
}
