//! What the figures show, of runs whose true values are known.

use std::fs;

use model::rows::BlockRow;
use serde_json::json;

use crate::made::{Made, back_to_back, periodic, record_sweep};
use crate::no_gpu;
use crate::reports::files;
use crate::support::Lab;

/// Draws a sweep of `seed` over `points` into `paper`.
fn draw(lab: &Lab, name: &str, points: impl IntoIterator<Item = Vec<Made>>) {
    let points =
        points.into_iter().zip(0..).map(|(tasks, seed)| (json!({ "seed": seed }), vec![tasks]));
    record_sweep(lab, name, points.collect());
    lab.call(&format!("jostle report {name} --figures paper")).expect(0);
}

fn read(lab: &Lab, file: &str) -> String {
    fs::read_to_string(lab.path("paper").join(file)).unwrap()
}

fn caption(lab: &Lab, id: &str) -> String {
    read(lab, "captions.txt")
        .lines()
        .find(|line| line.starts_with(&format!("{id}:")))
        .unwrap()
        .into()
}

/// A column of a figure's data, by the start of its name.
fn column(lab: &Lab, id: &str, name: &str) -> Vec<String> {
    let table = read(lab, &format!("{id}.csv"));
    let mut rows = table.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let place = rows.next().unwrap().iter().position(|own| own.starts_with(name)).unwrap();
    rows.map(|row| row[place].into()).collect()
}

#[test]
fn a_box_starts_at_a_job_that_finished_and_sweeps_mark_lower_bounds_and_too_few_samples() {
    let lab = no_gpu();
    let tasks = [
        periodic("w", 400, |_| 3_000),
        periodic("w", 20, |_| 1_000),
        periodic("w", 400, |job| 9_000 + job * 5_000),
    ];
    draw(&lab, "run", tasks.map(|task| vec![task]));
    assert_eq!(column(&lab, "sweep-boxes-0", "min"), ["3000000.0", "1000000.0", "9000000.0"]);
    for id in ["sweep-boxes-0", "sweep-lines-0"] {
        assert_eq!(column(&lab, id, "doubt"), ["", "*", "≥"]);
        let (caption, svg) = (caption(&lab, id), read(&lab, &format!("{id}.svg")));
        assert!(caption.contains("≥ marks a lower bound") && caption.contains("too few samples"));
        assert!(svg.contains(">≥</text>") && svg.contains(">*</text>"));
    }
}

#[test]
fn a_large_sweep_keeps_its_worst_value_in_both_plots_and_says_what_is_left_out() {
    let lab = no_gpu();
    let point = |place: i64| {
        let took = if place == 7 * 11 + 6 { 3_000 } else { 100 };
        (json!({ "long": place / 7, "short": place % 7 }), vec![vec![periodic("w", 1, |_| took)]])
    };
    record_sweep(&lab, "run", (0..41 * 7).map(point).collect());
    lab.call("jostle report run --figures paper").expect(0);
    assert!(read(&lab, "sweep-heat-0.csv").contains(",6,10 to 11,3000000.0"));
    assert!(caption(&lab, "sweep-heat-0").contains("the worst over up to 2 values of long."));
    assert!(read(&lab, "sweep-lines-0.csv").contains("short = 6,11,3000000.0"));
    assert!(caption(&lab, "sweep-lines-0").contains("6 of 7 lines"));
    assert!(caption(&lab, "sweep-lines-0").contains("246 figures are in doubt"));
}

#[test]
fn tasks_that_get_no_plot_are_named() {
    let lab = no_gpu();
    let tasks: Vec<_> =
        (1..=6).map(|task| periodic(&format!("t{task}"), 5, |_| task * 100)).collect();
    draw(&lab, "run", [tasks.clone(), tasks]);
    for id in ["sweep-lines-0", "sweep-boxes-3", "point-1-tail-0"] {
        assert!(
            caption(&lab, id).ends_with("4 of 6 tasks have such a plot, which leaves out t2, t1.")
        );
    }
}

#[test]
fn drawing_into_a_used_folder_removes_the_old_figures_and_nothing_else() {
    let lab = no_gpu();
    draw(&lab, "sweep", [100, 200].map(|took| vec![periodic("w", 5, |_| took)]));
    let own = [
        "clock.pdf",
        "paper/results.pdf",
        "paper/sweep-mine.svg",
        "paper/sweep-lines-0.png",
        "paper/power.csv",
    ];
    own.iter().for_each(|file| lab.write(file, ""));
    let more = "../clock: Outside.\nresults: Mine.\nsweep-mine: Mine.\nclaim-7: Gone.\n";
    lab.write("paper/captions.txt", &(read(&lab, "captions.txt") + more));
    draw(&lab, "single", [vec![periodic("w", 1, |_| 100)]]);
    lab.call("jostle report single --figures paper").expect(0);
    assert!(own.iter().all(|file| lab.path(file).exists()));
    assert_eq!(
        files(&lab, "paper").join(" "),
        "captions.txt point-0-timeline.csv point-0-timeline.pdf point-0-timeline.svg power.csv results.pdf sweep-lines-0.png sweep-mine.svg"
    );
}

/// A task with one block, on the SM of its number.
fn stream(number: u32, device: u16, took: i64) -> Made {
    back_to_back(&format!("s{number}"), 500_000).with_block(device, number, took)
}

#[test]
fn the_blocks_plot_draws_the_lead_in_front_and_takes_the_longest_block_of_every_task() {
    let lab = no_gpu();
    let streams = (0..6).map(|number| stream(number, 0, 10_000 * i64::from(number + 1)));
    draw(
        &lab,
        "run",
        [streams.chain([periodic("lead", 1, |_| 900).with_block(0, 9, 900)]).collect()],
    );
    assert_eq!(column(&lab, "point-0-blocks", "series"), ["s3", "s2", "s1", "s0", "lead"]);
    let caption = caption(&lab, "point-0-blocks");
    assert!(
        caption.contains("took 60.0 ms: one of s5, on SM 5") && caption.contains("5 of 7 tasks"),
        "{caption}"
    );
}

#[test]
fn copies_of_a_task_share_a_series_of_blocks_and_gpus_share_no_plot() {
    let lab = no_gpu();
    let mut tasks: Vec<_> = (0..10).map(|number| stream(number, 0, 50_000)).collect();
    tasks.iter_mut().for_each(|made| made.task.group = "s".into());
    tasks.push(back_to_back("far", 400_000).with_block(1, 0, 50_000));
    draw(&lab, "run", [tasks]);
    assert_eq!(column(&lab, "point-0-blocks-0", "series"), ["s (10 copies)"; 10]);
    assert_eq!(column(&lab, "point-0-blocks-1", "series"), ["far"]);
}

#[test]
fn a_gap_that_the_trials_end_cut_short_is_not_drawn_among_whole_ones() {
    let lab = no_gpu();
    let run = crate::recordings::stored(&lab, "timeslice");
    lab.call("jostle report run --figures paper").expect(0);
    let least = |task| run.figure(&format!("2/tasks/monitor-{task}/gap_ns/min"));
    let shortest = (0..4).map(least).fold(f64::MAX, f64::min);
    let drawn = column(&lab, "point-2-gaps", "gap");
    // Plots are in host time, and the summary's gaps in the GPU's.
    let is_whole = |gap: &String| gap.parse::<f64>().unwrap() > 0.999 * shortest;
    assert!(!drawn.is_empty() && drawn.iter().all(is_whole), "{shortest}: {drawn:?}");
}

#[test]
fn each_job_of_two_tasks_that_share_sms_shows_in_the_blocks_plot() {
    let lab = no_gpu();
    let run = crate::recordings::stored(&lab, "blocks");
    let batch_jobs = run.rows::<BlockRow>(0, 1).iter().filter(|block| block.sm == 128).count();
    lab.call("jostle report run --figures paper").expect(0);
    let [series, sms] = ["series", "SM"].map(|name| column(&lab, "point-0-blocks", name));
    // In the order of drawing, so nothing is painted over the service.
    let on_one_sm = series.iter().zip(sms).filter(|(_, sm)| sm.parse() == Ok(128.0));
    let drawn: Vec<_> = on_one_sm.map(|(task, _)| task.as_str()).collect();
    assert_eq!(drawn, [vec!["batch"; batch_jobs], vec!["service"; 10]].concat());
}

#[test]
fn a_task_in_front_of_another_on_one_sm_leaves_some_of_its_row() {
    let lab = no_gpu();
    draw(
        &lab,
        "run",
        [["a", "b"].map(|name| back_to_back(name, 500_000).with_block(0, 1, 50_000)).into()],
    );
    let svg = read(&lab, "point-0-blocks.svg");
    // The plot's bar comes before the legend's, and reads `M<left> <top>h<width>V<foot>`.
    let height = |colour: &str| {
        let path = svg.split("<path").skip(1).find(|path| path.contains(colour)).unwrap();
        let numbers: Vec<f64> =
            path.split(['M', ' ', 'h', 'V']).filter_map(|word| word.parse().ok()).collect();
        numbers[3] - numbers[1]
    };
    assert!((height("#0b4f9e") / height("#e8b03a") - 2.0).abs() < 0.02);
}
