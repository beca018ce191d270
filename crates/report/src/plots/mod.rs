//! Choosing the plots that a result's records allow.

pub(crate) mod bench;
pub(crate) mod blocks;
pub(crate) mod claims;
mod sweep;
pub(crate) mod telemetry;
pub(crate) mod trial;

use analysis::{Distribution, PointSummary, Statistic, TaskSummary};
use itertools::Itertools;
use model::Nanos;

use crate::chart::{Axis, Chart, Doubt, Marks, Quantity, Series};
use sweep::{Metric, Sweep};

/// Of one sort, in one report or for one point.
const MOST_CHARTS: usize = 4;

pub(crate) fn ns(time: Nanos) -> f64 {
    time.0 as f64
}

/// For a caption, if any are left out.
fn some_of(shown: usize, all: usize, what: &str) -> String {
    if shown < all { format!("{shown} of {all} {what}.") } else { String::new() }
}

/// For the captions of the plots that only the first of these tasks have.
fn tasks_left_out<'a>(tasks: impl ExactSizeIterator<Item = &'a TaskSummary>) -> String {
    const MOST_NAMED: usize = 8;
    let all = tasks.len();
    let names = tasks.skip(MOST_CHARTS).take(MOST_NAMED).map(|task| &task.group).join(", ");
    let more = if all > MOST_CHARTS + MOST_NAMED { " and others" } else { "" };
    some_of(MOST_CHARTS, all, &format!("tasks have such a plot, which leaves out {names}{more}"))
}

/// How often each time was reached, on log axes. The first of `sides` is solid.
fn tails(
    id: String,
    title: String,
    what: &str,
    sides: &[(&str, Option<&Distribution>)],
) -> Option<Chart> {
    let curve = |(style, &(name, of)): (usize, &(&str, Option<&Distribution>))| {
        let mut points = of?.tail.iter().map(|&(time, share)| (ns(time), share)).collect_vec();
        // As steps, since nothing is known between two samples.
        points = points
            .iter()
            .tuple_windows()
            .flat_map(|(a, b)| [*a, (a.0, b.1)])
            .chain(points.last().copied())
            .collect();
        let worst = points.last().copied().into_iter().collect();
        Some([
            Series::new(name, style, Marks::Line(points)),
            Series::new("", style, Marks::Dots(worst)),
        ])
    };
    let series = sides.iter().enumerate().filter_map(curve).flatten().collect();
    let axes = (Axis::log(what, Quantity::Time), Axis::log_share("share at least this long"));
    let bounded =
        sides.iter().filter_map(|(_, of)| *of).any(|of| of.lower_bound.contains(&Statistic::Max));
    let caption = format!(
        "The marker is the worst case.{}",
        if bounded { " Some were unfinished, so the tail is a lower bound." } else { "" }
    );
    Chart::new(id, title, axes.0, axes.1, series).map(|chart| chart.captioned(caption))
}

fn response(task: &TaskSummary) -> Option<&Distribution> {
    task.jobs.as_ref()?.response_ns.as_ref()
}

/// One of each task's copies, those whose latency matters first.
fn by_interest<'a>(
    tasks: impl Iterator<Item = (&'a String, &'a TaskSummary)>,
) -> impl Iterator<Item = (&'a String, &'a TaskSummary)> {
    let worst = |task: &TaskSummary| response(task).and_then(|of| of.get(Statistic::Max));
    tasks
        .sorted_by_key(|(_, task)| std::cmp::Reverse((task.interest(), worst(task))))
        .unique_by(|(_, task)| &task.group)
}

pub(crate) fn response_tails(number: usize, point: &PointSummary) -> Vec<Chart> {
    let has_tail = |task: &TaskSummary| {
        response(task).is_some_and(|of| of.count > 1) && task.interest().matters()
    };
    let tasks =
        by_interest(point.pooled.tasks.iter()).filter(|(_, task)| has_tail(task)).collect_vec();
    let some = tasks_left_out(tasks.iter().map(|&(_, task)| task));
    let chart = |(place, (name, task)): (usize, (&String, &TaskSummary))| {
        let own = if point.pooled.tasks.len() > 1 { "contended" } else { "by itself" };
        let sides = [(own, response(task)), ("alone", task.alone.as_deref().and_then(response))];
        let chart = tails(
            format!("point-{number}-tail-{place}"),
            format!("Response times of {name}"),
            "response time",
            &sides,
        )?;
        let deadline = task
            .jobs
            .as_ref()?
            .deadline_ns
            .map(|deadline| (ns(deadline), format!("deadline {deadline}")));
        Some(Chart { rules: deadline.into_iter().collect(), ..chart }.captioned(&some))
    };
    tasks.into_iter().take(MOST_CHARTS).enumerate().filter_map(chart).collect()
}

/// A task's throughput in bytes if it has any, and else in jobs.
fn throughput(task: &TaskSummary) -> Option<(Quantity, f64)> {
    let jobs = task.jobs.as_ref().filter(|jobs| !jobs.scheduled && !task.open_ended)?;
    jobs.bytes_per_s
        .map(|rate| (Quantity::Bandwidth, rate))
        .or(jobs.jobs_per_s.map(|rate| (Quantity::Plain("jobs/s"), rate)))
}

/// The plots across a run's points.
pub(crate) fn across_points(points: &[PointSummary]) -> Vec<Chart> {
    let Some(sweep) =
        Sweep::new("sweep".into(), points.iter().map(|point| &point.params).collect())
    else {
        return Vec::new();
    };
    let groups = by_interest(points.iter().flat_map(|point| &point.pooled.tasks))
        .map(|(_, task)| task)
        .collect_vec();
    // The copy that fared worst stands for the rest.
    let of_group = |group: &str| {
        let worst = points.iter().map(|point| {
            by_interest(point.pooled.tasks.iter()).find(|(_, task)| task.group == group)
        });
        worst.map(|found| found.map(|(_, task)| task)).collect_vec()
    };
    let time = |name: String, of: Vec<Option<&Distribution>>, which| Metric {
        name,
        quantity: Quantity::Time,
        more_is_better: false,
        values: of.iter().map(|&of| Some((ns(of?.get(which)?), Doubt::of(of?, which)))).collect(),
    };

    let (mut charts, mut latencies, mut rate) = (Vec::new(), Vec::new(), None);
    for (place, like) in groups.iter().take(MOST_CHARTS).enumerate() {
        let (name, tasks) = (&like.group, of_group(&like.group));
        let responses = tasks.iter().map(|task| task.and_then(response)).collect_vec();
        let metric = match throughput(like) {
            Some((quantity, _)) => {
                let values = tasks.iter().map(|task| {
                    task.and_then(throughput)
                        .filter(|own| own.0 == quantity)
                        .map(|own| (own.1, Doubt::default()))
                });
                let metric = Metric {
                    name: format!("{name} throughput"),
                    quantity,
                    more_is_better: true,
                    values: values.collect(),
                };
                rate.get_or_insert_with(Vec::new).push((like.victim, metric.clone()));
                metric
            }
            None if like.jobs.is_some() => {
                time(format!("{name} response p99"), responses.clone(), Statistic::P99)
            }
            None => time(
                format!("{name} gap p50"),
                tasks.iter().map(|&task| Some(&task?.turns.as_ref()?.gap_ns)).collect(),
                Statistic::P50,
            ),
        };
        charts.extend(sweep.lines_and_heat(place, &metric));
        if like.interest().matters() {
            latencies.push((
                like,
                time(format!("{name} response p99"), responses.clone(), Statistic::P99),
            ));
            let alone = tasks.iter().map(|&task| response(task?.alone.as_deref()?)).collect();
            charts.extend(sweep.boxes(
                place,
                &format!("{name} response"),
                [("contended", responses), ("alone", alone)],
            ));
            let delays =
                tasks.iter().map(|&task| task?.jobs.as_ref()?.scheduled_start_delay()).collect();
            let alone = tasks
                .iter()
                .map(|&task| task?.alone.as_ref()?.jobs.as_ref()?.scheduled_start_delay())
                .collect();
            let sides = [("contended", delays), ("alone", alone)];
            charts.extend(sweep.boxes(MOST_CHARTS + place, &format!("{name} start delay"), sides));
        }
    }
    let some = tasks_left_out(groups.iter().copied());
    let mut charts = charts.into_iter().map(|chart| chart.captioned(&some)).collect_vec();
    let switches = points.iter().map(|point| point.pooled.switch_ns.as_ref()).collect();
    charts.extend(
        sweep.lines_and_heat(MOST_CHARTS, &time("switch p50".into(), switches, Statistic::P50)),
    );
    // A victim that runs back to back may be the contender.
    let latency = latencies.into_iter().min_by_key(|(like, _)| !like.interest().scheduled);
    let trade = latency.and_then(|(like, latency)| {
        let own = format!("{} throughput", like.group);
        let contender = rate?
            .into_iter()
            .filter(|(_, rate)| rate.name != own)
            .min_by_key(|&(is_victim, _)| is_victim)?;
        sweep.trade_off(&latency, &contender.1)
    });
    trade.into_iter().chain(charts).collect()
}
