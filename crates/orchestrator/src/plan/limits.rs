//! How large an experiment may be. One that is larger is refused before any of it is planned.

use settings::{Node, Origin, Result, Setting, Table, Within};

use super::document::Document;
use super::sweep::Sweep;

pub(super) const MOST_NAME_BYTES: usize = 200;
pub(super) const MOST_SWEPT_KEYS: usize = 64;
pub(super) const MOST_POINTS: usize = 10_000;
const MOST_TASKS_AT_A_POINT: u64 = 1024;
/// These three are summed over the points.
const MOST_TASKS: usize = 200_000;
const MOST_VALUES: usize = 2_000_000;
const MOST_TRIALS: usize = 1_000_000;

pub(super) type Repeat = Within<1, 10_000>;
pub(super) type Count = Within<0, MOST_TASKS_AT_A_POINT>;

pub(super) fn check_tasks(at_a_point: usize, at: &Origin) -> Result<()> {
    match at_a_point as u64 > MOST_TASKS_AT_A_POINT {
        true => Err(at.error(format!("a point holds {MOST_TASKS_AT_A_POINT} tasks at most"))),
        false => Ok(()),
    }
}

/// A bad value is left for the plan to name.
fn peek<T: Setting>(table: &Table, key: &str) -> Option<T> {
    table.get(key)?.read(key).ok()
}

pub(super) fn check_totals(document: &Document, sweep: &Sweep) -> Result<()> {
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
