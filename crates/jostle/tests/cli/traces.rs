//! Release times read from CSV and JSON files.

use model::Nanos;
use model::rows::JobRow;
use orchestrator::{Plan, Source};
use workloads::{Arrivals, Trace};

use crate::support::{Ended, Lab};

/// An experiment whose one task, `a`, has these further keys.
pub(crate) fn experiment(keys: &str) -> String {
    format!("device = 'cpu'\n[[task]]\nname = 'a'\nkind = 'spin'\niterations = 10\n{keys}\n")
}

/// The first task's releases in a trial, in ns from its start.
pub(crate) fn releases(run: &Ended, trial: usize) -> Vec<i64> {
    let start = run.record().trials[trial].start;
    run.rows::<JobRow>(trial, 0).iter().map(|job| (job.release - start).0).collect()
}

/// Plans a task that reads the file `t` with these `keys` of `arrivals`.
fn plan(lab: &Lab, keys: &str, options: &[&str]) -> Result<Trace, String> {
    lab.write("e.toml", &experiment(&format!("arrivals = {{ file = 't', {keys} }}")));
    let options = Vec::from_iter(options.iter().map(|option| option.to_string()));
    let source = Source::from_file(&lab.path("e.toml")).unwrap();
    let plan = Plan::new(&source, &options).map_err(|error| error.0)?;
    match &plan.points[0].tasks[0].spec.timing.arrivals {
        Arrivals::Traced(trace) => Ok(trace.clone()),
        other => panic!("{other:?}"),
    }
}

fn times(lab: &Lab, text: &str, keys: &str) -> Result<Vec<i64>, String> {
    lab.write("t", text);
    plan(lab, keys, &[]).map(|trace| trace.times().map(|time| time.0).collect())
}

#[test]
fn every_form_of_a_trace_gives_the_same_releases() {
    let lab = Lab::new();
    let cases = [
        ("id,t\na,10\nb,11.5\nc,11.5\nd,70", "column = 't', unit = 'ms'"),
        ("\u{feff}T ;n\n\n10; 1,5\n11.5;2\n;\n11.5;3\n7e1;4\n", "column = 't', unit = 'ms'"),
        ("a\t-1000\nb\t500\nc\t500\nd\t59000\n", "column = 2, unit = 'us'"),
        ("p,t\n\"x,\n\"\"y\",0\n,1.5ms\n,1500 us\n,0.06s\n", "column = 't'"),
        ("time\n0\n3\n3\n120\n", "unit = 'ms', speed = 2"),
        ("0\n0.15\n0.15\n6\n", "unit = 'ms', speed = 0.1"),
        ("[0, 1.5e-3, 0,\n0.0585]", "unit = 's', gaps = true"),
        ("[{\"t\": 5}, {\"t\": 6.5}, {\"t\": \"6.5\"}, {\"t\": 65}]", "unit = 'ms'"),
        (
            "{\"t\":0,\"x\":[{\"t\":9}]}\n\n{\"x\":1,\"t\":1.5}\n{\"t\":1.5}\n{\"t\":60}",
            "column = 't', unit = 'ms'",
        ),
        (
            "2024-02-29 23:59:59.99\n2024/02/29 23:59:59.9915\n2024-02-29T23:59:59.991500000\n2024-03-01 00:00:00.05",
            "",
        ),
        (
            "2024-03-31T01:00:00Z\n2024-03-31 03:00:00.0015+02\n2024-03-30 19:30:00.0015 -0530\n2024-03-31 01:00:00.06 UTC",
            "",
        ),
    ];
    for (text, keys) in cases {
        for end in ["\n", "\r\n", "\r"] {
            let read = times(&lab, &text.replace('\n', end), keys);
            assert_eq!(read, Ok(vec![0, 1_500_000, 1_500_000, 60_000_000]), "{text} {end:?}");
        }
    }
}

#[test]
fn seconds_since_1970_keep_their_nanoseconds() {
    let lab = Lab::new();
    let [first, second] = ["1700000000.000000001", "1700000000.000000004"];
    for text in [
        format!("{first}\n{second}"),
        format!("[{first}, {second}]"),
        format!("{{\"t\": {first}}}\n{{\"t\": {second}}}"),
    ] {
        assert_eq!(times(&lab, &text, "unit = 's'"), Ok(vec![0, 3]), "{text}");
    }
}

#[test]
fn a_doubtful_trace_is_refused_with_its_line_its_value_and_the_fix() {
    let lab = Lab::new();
    let in_ms = "column = 't', unit = 'ms'";
    let cases = [
        ("t\n5\n", "", "t:2: \"5\" has no unit: set `unit`"),
        ("a,b\n1,2\n", "", "t:1: there are 2 columns: set `column` to one of \"a\", \"b\""),
        ("{\"a\":1,\"b\":2}", "", "t:1: there are 2 columns: set `column` to one of \"a\", \"b\""),
        ("a,b\n1,2\n", in_ms, "t:1: there is no column \"t\": the columns are \"a\", \"b\""),
        ("Title\nt\n1\n", in_ms, "; the first row must be the headings"),
        ("t,t\n1,2\n", in_ms, "t:1: several columns are named \"t\": set `column` to 1 or 2"),
        ("t\n1\n3\n\n\n2", in_ms, "t:6: \"2\" is earlier than the row before it: sort the rows"),
        ("[1,\n3, 2]", "unit = 's'", "t:2: item 3: \"2\" is earlier than the row before it"),
        ("[1, -2]", "unit = 's', gaps = true", "item 2: \"-2\" is a negative gap"),
        ("p,t\n\"a\nb\",1\n\"c\nd\",\n", in_ms, "t:4: the time is missing: fill it in"),
        ("t\n1\n\"\"\n", in_ms, "t:3: the time is missing"),
        ("{\"t\":1}\n{\"t\":null}", in_ms, "t:2: the time is missing"),
        ("{\"t\":1}\n{\"u\":2}", in_ms, "t:2: there is no column \"t\""),
        ("{\"t\":1}\n{\"t\":2", in_ms, "t:2: {\"t\":2 is not one JSON object"),
        ("[1, 2] 3", "unit = 's'", "t:1: trailing characters at character 8"),
        ("t,n\n1,1\n2\n", in_ms, "t:3: the number of cells in \"2\" is 1, and in the first row 2"),
        ("t,p\n1,\"a\n2,b\n", in_ms, "t:2: a quote is never closed"),
        ("t;n\n1,5;1\n", in_ms, "t:2: \"1,5\" has a comma"),
        ("NaN\n1\n", "unit = 's'", "t:1: \"NaN\" is not a time"),
        ("01/02/2024 10:00:00", "", "t:1: \"01/02/2024 10:00:00\" does not start with its year"),
        ("24-01-02 10:00:00", "", "the order of day and month is ambiguous"),
        ("2023-02-29 10:00:00", "", "is not a time"),
        (
            "2024-01-02 10:00:00Z\n2024-01-02 11:00:00",
            "",
            "t:2: \"2024-01-02 11:00:00\" is a date with no time zone",
        ),
        ("2024-01-02 10:00:00", "gaps = true", "leave `gaps` out"),
        ("2024-01-02 10:00:00", "unit = 's'", "leave `unit` out"),
        ("t\n0\n1e30\n", in_ms, "t:3: \"1e30\" is centuries after the first row"),
        ("0\n1e9\n", "unit = 's'", "longer than a year: check its `unit`"),
        ("t\n", in_ms, "holds no release times"),
        ("1", "unit = 'm'", "`unit`: expected ns, us, ms, s, min or h"),
        ("1", "speed = 0", "`speed`: it must be more than zero"),
        ("1", "colum = 't'", "unknown key `colum`; the nearest is `column`"),
    ];
    for (text, keys, cause) in cases {
        for end in ["\n", "\r\n"] {
            let error = times(&lab, &text.replace('\n', end), keys).unwrap_err();
            assert!(error.contains("e.toml:6:12: ") && error.contains(cause), "{cause}: {error}");
        }
    }
}

#[test]
fn a_worker_is_sent_only_the_releases_that_its_trial_can_reach() {
    let lab = Lab::new();
    lab.write("t", &"1\n".repeat(1_000_005));
    let keys = "unit = 'ms', gaps = true";
    // The release at the end, which never happens, is the last to be sent.
    for (options, sent) in [
        (&["duration=3ms"][..], "[1000000,2000000,3000000]"),
        (&["a.until=12ms", "a.release=10ms"], "[1000000,2000000]"),
        (&["a.jobs=1"], "[1000000]"),
    ] {
        assert_eq!(serde_json::to_string(&plan(&lab, keys, options).unwrap()).unwrap(), sent);
    }
    let most = plan(&lab, keys, &["duration=1000001ms"]).unwrap();
    assert_eq!(most.times().last(), Some(Nanos::millis(1_000_001)));
    for (options, cause) in [
        (&[][..], "1000000 releases from a trace, and"),
        (&["a.count=4", "duration=251s"], "250000 releases from a trace for each of 4 copies"),
    ] {
        let error = plan(&lab, keys, options).unwrap_err();
        assert!(error.contains(cause) && error.contains("set a shorter `duration`"), "{error}");
    }
}

#[test]
fn a_trial_that_ends_within_a_trace_lasts_its_whole_duration() {
    let mut lab = Lab::new();
    lab.write("t.json", "[5, 7, 9, 5000, 6000]");
    let text = experiment("release = '1ms'\narrivals = { file = 't.json', unit = 'ms' }");
    let run = lab.run(&text, "--set duration=200ms");
    assert_eq!(releases(&run, 0), [1_000_000, 3_000_000, 5_000_000]);
    let trial = &run.record().trials[0];
    assert!(trial.tasks[0].outcome.unwrap().ended - trial.start >= Nanos::millis(200));
}

#[test]
fn a_run_is_not_resumed_with_another_trace() {
    let lab = Lab::new();
    lab.write("t.csv", "t\n1\n2\n");
    lab.write("e.toml", &experiment(""));
    let resume = "jostle run e.toml --out run --resume --set a.arrivals={file='t.csv',unit='ms'}";
    assert_eq!(lab.call(resume).code, Some(0));
    lab.write("t.csv", "t\n1\n3\n");
    lab.call(resume).expect_error(2, &["t.csv has other contents"]);
}

#[test]
fn the_keys_of_a_trace_can_be_swept_and_set() {
    let mut lab = Lab::new();
    lab.write("t", "0\n8\n");
    let text = experiment("arrivals.file = 't'\n[sweep]\na.arrivals.speed = [1, 2.5]");
    let run = lab.run(&text, "--set a.arrivals.unit=ms");
    assert_eq!([0, 1].map(|trial| releases(&run, trial)), [[0, 8_000_000], [0, 3_200_000]]);
}
