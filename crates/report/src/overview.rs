//! The table across a sweep, with a line for each point.

use analysis::Statistic::P99;
use analysis::metrics::{DEADLINE_MISSES, DEADLINES, FAILED_JOBS, RESPONSE, throughput_of};
use analysis::{Bound, Summary, TaskSummary, baselines};
use indexmap::IndexSet;
use itertools::Itertools;
use model::run::{Recording, Run};

use crate::format::{ABSENT, Table, percent, plain, printable};
use crate::tables::cell;
use crate::{findings, verdicts};

const MOST_TASKS: usize = 6;
/// Tasks that would make a table wider than this go on in another.
const WIDTH: usize = 100;

/// A heading, and then a cell for each point.
type Column = Vec<String>;

fn column(heading: &str, cells: impl Iterator<Item = String>) -> Column {
    [printable(heading)].into_iter().chain(cells).collect()
}

fn width(columns: &[Column]) -> usize {
    let widest = |column: &Column| column.iter().map(|cell| cell.chars().count()).max();
    columns.iter().filter_map(widest).map(|widest| widest + 2).sum()
}

fn table(keys: &[Column], values: &[Column]) -> Table {
    let line = |line: usize| keys.iter().chain(values).map(|own| own[line].clone()).collect();
    let rows = (1..values[0].len()).map(line).collect();
    Table { header: line(0), text_columns: keys.len(), rows }
}

/// One task of the file across the sweep, with its copies pooled.
struct TaskColumns<'a> {
    run: &'a Run,
    summary: &'a Summary,
    name: &'a str,
}

impl<'a> TaskColumns<'a> {
    fn at_points(&self) -> impl Iterator<Item = Option<&'a TaskSummary>> {
        let tasks = self.summary.points.iter().map(|point| point.pooled.task_or_group(self.name));
        tasks.map(|task| task.filter(|task| task.jobs.is_some()))
    }

    fn any(&self, holds: impl Fn(&TaskSummary) -> bool) -> bool {
        self.at_points().flatten().any(holds)
    }

    fn column(&self, heading: &str, cell: impl Fn(&TaskSummary) -> String) -> Column {
        column(heading, self.at_points().map(|task| task.map_or(ABSENT.into(), &cell)))
    }

    /// The share of its throughput that it kept, if it has a baseline. `notes` gets what each is.
    fn kept(&self, notes: &mut Vec<String>) -> Option<Column> {
        let mut names = IndexSet::new();
        let at_points = self.at_points().zip(baselines(self.run, self.summary, self.name));
        let shares = at_points.map(|(task, baseline)| {
            let share = baseline?.share_kept(task.filter(|task| task.is_back_to_back())?)?;
            // Where records are missing, so is the share.
            (share.bound == Bound::Exact).then_some(())?;
            Some((percent(share.value), names.insert_full(findings::name_baseline(baseline?)).0))
        });
        let shares = shares.collect_vec();
        let mark =
            |index| if names.len() > 1 { format!(" [{}]", index + 1) } else { String::new() };
        notes.extend(names.iter().enumerate().map(|(index, baseline)| {
            format!(
                "kept{}: the throughput of {} as a share of that {baseline}.",
                mark(index),
                self.name
            )
        }));
        let cells = shares
            .into_iter()
            .map(|share| share.map_or(ABSENT.into(), |(share, index)| share + &mark(index)));
        (!names.is_empty()).then(|| column("kept", cells))
    }

    /// Its tail if it is `scheduled`, and otherwise its throughput; and its misses and failures.
    fn all(&self, scheduled: bool, notes: &mut Vec<String>) -> Vec<Column> {
        let heading = format!("{} {}", self.name, if scheduled { "p99" } else { "throughput" });
        let mut first = self.column(&heading, |task| {
            cell(if scheduled { RESPONSE.at(P99) } else { throughput_of(task) }, task)
        });
        for (cell, point) in first[1..].iter_mut().zip(&self.summary.points) {
            if point.skipped.is_some() && point.pooled.tasks.is_empty() {
                *cell = "skipped".into();
            }
        }
        let mut columns = vec![first];
        columns.extend((!scheduled).then(|| self.kept(notes)).flatten());
        if self.any(|task| DEADLINES.of_task(task).is_some()) {
            columns.push(self.column("missed", |task| match DEADLINE_MISSES.of_task(task) {
                Some(_) => format!("{} of {}", cell(DEADLINE_MISSES, task), cell(DEADLINES, task)),
                None => ABSENT.into(),
            }));
        }
        if self.any(TaskSummary::has_failed_jobs) {
            columns.push(self.column("failed", |task| cell(FAILED_JOBS, task)));
        }
        if self.any(|task| task.copies > Some(1)) {
            let summed = if scheduled { "" } else { ", and their throughput is summed" };
            notes.push(format!("The copies of {} are pooled{summed}.", self.name));
        }
        columns
    }
}

fn expectations(summary: &Summary) -> Column {
    let mark = |number: usize| {
        let is_judged = summary.expectations.iter().any(|verdict| {
            verdict.readings.binary_search_by_key(&number, |reading| reading.point).is_ok()
        });
        match verdicts::failed_at(summary, number).is_empty() {
            false => "FAILED",
            true if is_judged => "met",
            true => ABSENT,
        }
    };
    column("expectations", (0..summary.points.len()).map(mark).map(String::from))
}

/// It has no table if there is no sweep, or nothing to show of it.
#[derive(Default)]
pub(crate) struct Overview {
    pub(crate) tables: Vec<Table>,
    /// Sentences that say what the columns are compared with, and what is left out.
    pub(crate) notes: Vec<String>,
}

impl Overview {
    pub(crate) fn new(run: &Run, summary: &Summary) -> Self {
        let points @ [first, _, ..] = &summary.points[..] else { return Self::default() };
        let keys = first.params.0.keys().map(|key| {
            let values = points.iter().map(|point| point.params.0.get(key).map(plain));
            column(key, values.map(|value| printable(&value.unwrap_or_default())))
        });
        let keys = keys.collect_vec();
        let tasks = points.iter().flat_map(|point| point.pooled.by_group()).filter_map(|task| {
            let jobs = task.jobs.as_ref()?;
            let has_several = jobs.jobs > task.copies.unwrap_or(1) as u64;
            (has_several || task.records == Recording::Progress)
                .then_some((&task.group, jobs.scheduled))
        });
        let (tasks, mut notes) = (tasks.unique().collect_vec(), Vec::new());
        let mut blocks = Vec::from_iter(tasks.iter().take(MOST_TASKS).map(|&(name, scheduled)| {
            TaskColumns { run, summary, name }.all(scheduled, &mut notes)
        }));
        if tasks.len() > MOST_TASKS {
            notes.push(format!("The first {MOST_TASKS} of {} tasks are shown.", tasks.len()));
        }
        blocks.extend((!summary.expectations.is_empty()).then(|| vec![expectations(summary)]));
        let parts = blocks.into_iter().coalesce(|left, right| {
            match width(&keys) + width(&left) + width(&right) <= WIDTH {
                true => Ok([left, right].concat()),
                false => Err((left, right)),
            }
        });
        Self { tables: parts.map(|values| table(&keys, &values)).collect(), notes }
    }
}
