//! Reports, figures, exports and comparisons of stored results. `tests/` at the root has those that
//! need another reader, or a browser.

use std::fs;

use analysis::trace::{TaskRecords, Trace, length};
use model::Nanos;
use model::rows::JobRow;
use records::TableWriter;
use serde_json::Value;

use crate::recordings::stored;
use crate::support::{Ended, Lab};
use crate::{no_gpu, standin};

fn page(result: &Ended) -> String {
    fs::read_to_string(result.folder.path().join("report.html")).unwrap()
}

pub(crate) fn finding(page: &str) -> &str {
    page.split("<h1>").nth(1).unwrap().split("</h1>").next().unwrap()
}

pub(crate) fn files(lab: &Lab, folder: &str) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(lab.path(folder))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn a_report_leads_with_who_was_slowed_and_its_figures_are_a_column_wide() {
    let lab = no_gpu();
    let page = page(&stored(&lab, "deadline"));
    assert!(
        finding(&page).starts_with("control took ")
            && finding(&page).contains("times as long beside hog and upload")
    );
    assert!(
        page.contains("deadline 1.00 ms")
            && page.contains("The slowest jobs")
            && page.contains("NVIDIA H100")
    );
    assert!(!page.contains("src=") && !page.contains("href=\"http"), "it needs nothing else");

    lab.call("jostle report run --figures paper").expect(0);
    let expected = ["tail-0", "timeline"]
        .map(|plot| ["csv", "pdf", "svg"].map(|form| format!("point-0-{plot}.{form}")));
    assert_eq!(files(&lab, "paper"), [vec!["captions.txt".into()], expected.concat()].concat());
    let svg = fs::read_to_string(lab.path("paper/point-0-tail-0.svg")).unwrap();
    assert!(svg.contains("width=\"240pt\"") && svg.contains(">response time (ms)</text>"));
}

#[test]
fn the_worst_jobs_parts_add_up_and_name_who_held_the_gpu() {
    let lab = no_gpu();
    let run = stored(&lab, "deadline");
    let record = run.record();
    let trace =
        Trace::read(&TaskRecords::all(&run.folder, 0, &record.trials[0]).unwrap(), 20).unwrap();
    assert_eq!(length(trace.worst[0].span).0 as f64, run.figure("0/tasks/control/response_ns/max"));
    assert_eq!(trace.worst.iter().map(|job| job.task).collect::<Vec<_>>(), [0; 5]);
    for job in &trace.worst {
        let parts = job.parts.unwrap();
        assert_eq!(
            job.late_release + parts.waiting + parts.running + parts.being_seen,
            length(job.span)
        );
        assert!(
            parts.running_is_pure && (parts.running - Nanos::micros(200)).0.abs() < 3_000,
            "{parts:?}"
        );
        // The hog held the GPU while it waited, but for the switch to it.
        let (_, hog) = job.others.iter().find(|(task, _)| *task == 1).unwrap();
        assert!(
            (Nanos::micros(100)..Nanos::micros(330)).contains(&(parts.waiting - *hog)),
            "{job:?}"
        );
    }
    assert!(
        trace.close_up.0 < trace.worst[0].span.0
            && trace.lanes.iter().all(|lane| lane.whole.len() <= 20)
    );
}

#[test]
fn a_killed_run_a_cut_file_and_a_task_with_no_jobs_still_give_a_report_that_says_so() {
    let lab = no_gpu();
    let run = stored(&lab, "deadline");
    let jobs = run.folder.table_path::<JobRow>(0, 0);
    let whole = fs::read(&jobs).unwrap();
    // What was made from the whole records would be kept.
    let report_afresh = |figures: &str| {
        run.folder.discard_reports();
        lab.call(&format!("jostle report run --figures {figures}")).expect(0);
    };
    for length in [whole.len() / 2, 3] {
        fs::write(&jobs, &whole[..length]).unwrap();
        report_afresh(&format!("cut-{length}"));
        assert!(page(&run).contains("rows are missing from the end of records/0/0.jobs.arrows"));
    }
    assert!(
        lab.call("jostle export run --perfetto trace --csv tables")
            .expect(0)
            .stderr
            .contains("0.jobs.arrows")
    );

    let mut record = run.record();
    record.header.status = model::header::Status::Running;
    record.trials.truncate(1);
    record.trials[0].complete = false;
    record.trials[0].tasks.iter_mut().for_each(|task| task.outcome = None);
    run.folder.save(&record).unwrap();
    fs::remove_dir_all(lab.path("run/records")).unwrap();
    report_afresh("none");
    assert_eq!(finding(&page(&run)), "No job or interval was recorded.");
    assert!(page(&run).contains("was killed") && page(&run).contains("cut short"));
}

#[test]
fn what_is_no_result_or_of_a_newer_format_is_refused_by_every_command() {
    let lab = no_gpu();
    fs::create_dir(lab.path("new")).unwrap();
    lab.write("new/run.json", r#"{"format": 99}"#);
    for (folder, cause) in [("nowhere", "not a run folder"), ("new", "has format 99")] {
        for command in ["report DIR", "export DIR --csv out", "compare DIR DIR"] {
            lab.call(&format!("jostle {}", command.replace("DIR", folder)))
                .expect_error(2, &[cause]);
        }
    }
    assert_eq!(files(&lab, "."), ["new"]);
}

#[test]
fn names_stay_text_and_never_become_a_path() {
    let mut lab = no_gpu();
    let name = "=../<b>$x$\"&";
    let text = format!(
        "name = '</title><i>'\ndevice = 'cpu'\nduration = '50ms'\nsweep = {{ seed = [1, 2] }}
        task = [{{ name = '{name}', kind = 'spin', time = '10us', period = '5ms', victim = true }}]"
    );
    let page = page(&lab.run(&text, ""));
    assert!(
        !page.contains("<b>")
            && !page.contains("<i>")
            && page.contains("=../&lt;b&gt;$x$&quot;&amp;")
    );
    lab.call("jostle report run1 --figures paper").expect(0);
    assert!(
        files(&lab, "paper")
            .iter()
            .all(|file| file.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)))
    );
    let svg = fs::read_to_string(lab.path("paper/sweep-lines-0.svg")).unwrap();
    assert!(svg.contains("=../&lt;b&gt;$x$") && !svg.contains("<b>"), "{svg}");
    for table in ["summary", "jobs"] {
        let lines =
            lab.call(&format!("jostle export run1 --csv - --table {table}")).expect(0).stdout;
        assert!(
            lines.lines().skip(1).all(|line| line.contains(",\"'=../<b>$x$\"\"&\",")),
            "{lines}"
        );
    }
    lab.call("jostle export run1 --csv - --table job").expect_error(2, &["no table `job`"]);
}

fn verdict(comparison: &Value, metric: &str) -> String {
    let change =
        comparison["changes"].as_array().unwrap().iter().find(|change| change["metric"] == metric);
    change.unwrap_or_else(|| panic!("no {metric} in {comparison}"))["verdict"]
        .as_str()
        .unwrap()
        .into()
}

/// A copy of the stored run, in which the control loop's jobs alone end later by what `delay` gives.
fn delayed(lab: &Lab, name: &str, delay: impl Fn(u64) -> i64) {
    let run = stored(lab, "deadline");
    let mut jobs: Vec<JobRow> = run.rows(1, 0);
    jobs.iter_mut().for_each(|job| job.done = job.done + Nanos(delay(job.job)));
    fs::remove_file(run.folder.table_path::<JobRow>(1, 0)).unwrap();
    let mut writer = TableWriter::new(&run.folder, 1, 0).unwrap();
    writer.append(&mut jobs).and_then(|()| writer.finish()).unwrap();
    let mut record = run.record();
    record.experiment.overrides.push(format!("control.work={name}"));
    run.folder
        .save(&record)
        .and_then(|()| Ok(fs::rename(lab.path("run"), lab.path(name))?))
        .unwrap();
}

#[test]
fn a_comparison_lists_differences_first_and_takes_a_slow_stretch_for_one_event_and_not_many() {
    let lab = no_gpu();
    delayed(&lab, "same", |_| 0);
    delayed(&lab, "slower", |_| 20_000);
    delayed(&lab, "drifted", |job| if job < 35 { 20_000 } else { -20_000 });
    let compare = |line: &str, code| {
        serde_json::from_str::<Value>(
            &lab.call(&format!("jostle compare {line} --json")).expect(code).stdout,
        )
        .unwrap()
    };
    let median = |line, code| verdict(&compare(line, code), "control.alone.response_ns.p50");
    assert_eq!(verdict(&compare("same same --threshold 2", 0), "control.alone.missed"), "same");
    // Its median is 9% higher, and as 50 independent jobs that would be sure.
    assert_eq!(median("same drifted --threshold 2", 0), "unclear");
    assert_eq!(
        [median("same slower --threshold 5%", 3), median("slower same --threshold 5%", 0)],
        ["worse", "better"]
    );
    compare("same slower --threshold 15", 0);
    let text = lab.call("jostle compare same slower").expect(0).stdout;
    assert!(
        text.starts_with("The machine or the settings differ")
            && text.lines().nth(2).unwrap().contains("control.work"),
        "{text}"
    );
    assert_eq!(compare("same slower", 0)["differences"].as_array().unwrap().len(), 1);

    drop(stored(&lab, "timeslice"));
    assert_eq!(verdict(&compare("run run", 0), "switch_ns.p50"), "same");
    lab.call("jostle compare run same").expect_error(2, &["no figure in common"]);
    compare("run same --threshold 50", 3);
}

#[test]
fn the_harnesss_results_are_reported_exported_and_compared_too() {
    let mut lab = standin("");
    let mut bench = |ns: u64| {
        let line = format!(
            "bench plain.ptx entry=wait_for --arg u64={ns} -a blocks=[1,2] -a threads=[32,64] --skip-batched {}",
            crate::harness::QUICK
        );
        lab.harness(&line).expect(0)
    };
    let (first, _) = (bench(98_000), bench(103_000));
    assert!(finding(&page(&first)).starts_with("Medians run from 100.0 us"));
    lab.call("jostle report run1 --figures paper").expect(0);
    let plots: Vec<_> =
        files(&lab, "paper").into_iter().filter(|file| file.ends_with(".pdf")).collect();
    assert_eq!(plots, ["boxes", "heat", "lines"].map(|plot| format!("section-0-{plot}-0.pdf")));
    lab.call("jostle export run1 --csv tables").expect(0);
    assert_eq!(files(&lab, "tables"), ["samples.csv", "summary.csv"]);
    lab.call("jostle export run1 --perfetto trace").expect_error(2, &["no timeline"]);
    assert!(
        lab.call("jostle compare run1 run2 --threshold 4")
            .expect(3)
            .stdout
            .contains("4 worse, 0 better")
    );
    assert!(lab.call("jostle compare run1 run1").expect(0).stdout.contains("4 the same"));

    let tuned = lab.harness("tune plain.ptx entry=wait_for --arg u64=5 -a blocks=[1,2] -a threads=32 --skip-check --blocking-timeout 60s");
    let page = page(&tuned.expect(0));
    assert!(
        finding(&page).starts_with("Of 2 geometries")
            && page.contains("Time in each launch geometry")
    );
}
