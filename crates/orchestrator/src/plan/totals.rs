//! The limits on what a sweep's points hold between them.

use settings::{Node, Result, Setting, Table};

use super::document::Document;
use super::sweep::Sweep;
use crate::keys::{Count, Repeat};

const MOST_TASKS: usize = 200_000;
const MOST_VALUES: usize = 2_000_000;
const MOST_TRIALS: usize = 1_000_000;

/// A bad value is left for the plan to name.
fn peek<T: Setting>(table: &Table, key: &str) -> Option<T> {
    table.get(key)?.read(key).ok()
}

pub(super) fn check(document: &Document, sweep: &Sweep) -> Result<()> {
    let weight = |table: &Table| table.values().map(Node::weight).sum::<usize>();
    let expects: usize = document.expects.iter().map(Node::weight).sum();
    let (mut tasks, mut values, mut trials) = (0, 0, 0);
    for point in sweep.expand(document)? {
        let (params, point) = point?;
        let repeat = peek(&point.top, "repeat").map_or(1, |repeat: Repeat| repeat.0 as usize);
        values += expects + params.0.len() + weight(&point.top);
        trials += repeat;
        for (table, _) in point.tasks.values() {
            let copies = peek(table, "count").map_or(1, |count: Count| count.0.max(1) as usize);
            tasks += copies;
            values += copies * weight(table);
            trials += repeat * usize::from(peek(table, "victim") == Some(true));
        }
        let totals = [
            (tasks, MOST_TASKS, "tasks"),
            (values, MOST_VALUES, "values"),
            (trials, MOST_TRIALS, "trials"),
        ];
        if let Some((_, most, what)) = totals.into_iter().find(|(sum, most, _)| sum > most) {
            return Err(sweep.at.error(format!("the points hold more than {most} {what} in all")));
        }
    }
    Ok(())
}
