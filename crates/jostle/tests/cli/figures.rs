//! What the figures show, of runs whose true figures are known.

use std::fs;

use serde_json::json;

use crate::made::{Made, periodic, record_sweep};
use crate::no_gpu;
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
