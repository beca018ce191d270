//! Which plots a run's sweep gets, and of which metrics.

use analysis::{Distribution, PointSummary, Statistic, TaskSummary};
use itertools::Itertools;

use super::sweep::{Metric, Sweep};
use super::tasks::{by_interest, response, tasks_left_out};
use super::{MOST_CHARTS, ns};
use crate::chart::{Chart, Doubt, Quantity};

/// A task's throughput in bytes if it has any, and else in jobs.
fn throughput(task: &TaskSummary) -> Option<(Quantity, f64)> {
    let jobs = task.jobs.as_ref().filter(|jobs| !jobs.scheduled && !task.open_ended)?;
    jobs.bytes_per_s
        .map(|rate| (Quantity::Bandwidth, rate))
        .or(jobs.jobs_per_s.map(|rate| (Quantity::Plain("jobs/s"), rate)))
}

/// The plots across a run's points.
pub(crate) fn all(points: &[PointSummary]) -> Vec<Chart> {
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
