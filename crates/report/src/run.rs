//! All that the report of a run shows, read once for the page and for the figures.

use analysis::trace::{TaskRecords, Trace};
use analysis::{LatencyPriority, Measured, PointSummary, Statistic, Summary, TaskSummary};
use anyhow::Result;
use itertools::Itertools;
use model::Nanos;
use model::run::Run;
use records::RunFolder;

use crate::chart::Chart;
use crate::plots;

/// The most points whose trials are drawn. A longer sweep shows the points that fared worst.
pub(crate) const MOST_POINTS: usize = 12;
/// The most spans in all timelines together, so that the page stays small.
const MOST_SPANS: usize = 140_000;
const MOST_SPANS_IN_A_LANE: usize = 40_000;

pub struct RunReport<'a> {
    pub(crate) run: &'a Run,
    pub(crate) summary: &'a Summary,
    pub(crate) overall: Vec<Chart>,
    pub(crate) details: Vec<PointDetail<'a>>,
}

/// One point, and the repeat of it that fared worst.
pub(crate) struct PointDetail<'a> {
    pub(crate) point: &'a PointSummary,
    pub(crate) tasks: Vec<TaskRecords<'a>>,
    pub(crate) trace: Trace,
    pub(crate) charts: Vec<Chart>,
}

/// The longest response, or else wait, of the tasks whose latency matters most.
fn worst_case(measured: &Measured) -> Option<(LatencyPriority, Nanos)> {
    let of_task = |task: &TaskSummary| {
        let times = match &task.jobs {
            Some(jobs) => jobs.response_ns.as_ref().filter(|_| task.victim || !task.open_ended)?,
            None => &task.turns.as_ref()?.gap_ns,
        };
        Some((task.interest(), times.get(Statistic::Max)?))
    };
    measured.tasks.values().filter_map(of_task).max()
}

impl<'a> RunReport<'a> {
    pub fn read(run: &'a Run, summary: &'a Summary, folder: &'a RunFolder) -> Result<Self> {
        let trials = run
            .trials
            .iter()
            .enumerate()
            .filter(|(_, trial)| !trial.solo)
            .into_group_map_by(|(_, trial)| trial.point);
        let measured =
            summary.points.iter().enumerate().filter(|(number, _)| trials.contains_key(number));
        let shown = measured
            .k_largest_by_key(MOST_POINTS, |(_, point)| worst_case(&point.pooled))
            .sorted_by_key(|&(number, _)| number)
            .collect_vec();
        let lanes = shown
            .iter()
            .flat_map(|(_, point)| point.pooled.tasks.values())
            .map(|task| 1 + usize::from(task.jobs.is_some()))
            .sum::<usize>();

        let detail = |(number, point): (usize, &'a PointSummary)| {
            let (trial_number, trial) = trials[&number][point
                .repeats
                .iter()
                .position_max_by_key(|repeat| worst_case(repeat))
                .unwrap_or(0)];
            let tasks = TaskRecords::all(folder, trial_number, trial)?;
            let trace = Trace::read(&tasks, (MOST_SPANS / lanes.max(1)).min(MOST_SPANS_IN_A_LANE))?;
            let id = |name: &str| format!("point-{number}-{name}");
            let mut charts = plots::tails::response_tails(number, point);
            charts.extend(plots::trial::timeline(id("timeline"), &trace, &tasks));
            charts.extend(plots::blocks::on_each_gpu(&id("blocks"), &trace, &tasks)?);
            charts.extend(plots::trial::gaps(id("gaps"), &trace, &tasks));
            charts.extend(plots::trial::copy_progress(id("copies"), &trace, &tasks)?);
            for chart in charts.iter_mut().filter(|_| !point.params.0.is_empty()) {
                chart.title += &format!(", where {}", point.params);
            }
            anyhow::Ok(PointDetail { point, tasks, trace, charts })
        };
        let details = shown.into_iter().map(detail).try_collect()?;
        let overall = [
            plots::expectations::all(run, summary),
            plots::across_points::all(&summary.points),
            plots::telemetry::clock_and_power(run, folder)?,
        ]
        .concat();
        Ok(Self { run, summary, overall, details })
    }

    pub fn charts(&self) -> Vec<Chart> {
        self.overall
            .iter()
            .chain(self.details.iter().flat_map(|detail| &detail.charts))
            .cloned()
            .collect()
    }
}
