//! The plot of which task's blocks were on each SM.

use std::cmp::Reverse;
use std::collections::HashMap;

use analysis::trace::{Occupancy, Span, TaskRecords, Trace, length};
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use model::Nanos;
use model::facts::DeviceId;

use super::trial::{bar, time_axis, window_note};
use super::{ns, omission_note};
use crate::chart::{Axis, COLOURS, Chart, Marks, Quantity, Series};

const BLACK: usize = 3;
/// The most stretches drawn for one task.
const MOST_STRETCHES: usize = 3000;

/// A task's index in the trial, and its blocks.
type TaskBlocks = (usize, Occupancy);

/// What is drawn in one colour: each SM, and a stretch on it.
struct Layer {
    name: String,
    style: usize,
    stretches: Vec<(u32, Span)>,
}

/// Where at least `count` of the tasks are on one SM, for longer than `resolution`.
fn occupied_by<'a>(
    count: i32,
    tasks: impl IntoIterator<Item = &'a TaskBlocks>,
    resolution: Nanos,
) -> Vec<(u32, Span)> {
    let stretches = tasks.into_iter().flat_map(|(_, occupancy)| &occupancy.stretches);
    let edges = stretches.flat_map(|&(sm, (from, to))| [(sm, from, 1), (sm, to, -1)]).sorted();
    let (mut held, mut depth, mut since) = (Vec::new(), 0, Nanos::ZERO);
    for (sm, time, step) in edges {
        match (depth - count, step) {
            (-1, 1) => since = time,
            (0, -1) if time - since > resolution => held.push((sm, (since, time))),
            _ => {}
        }
        depth += step;
    }
    held
}

/// Whether `over` would hide `under` for longer than `resolution`, or hide most of it.
fn hides(over: Span, under: Span, resolution: Nanos) -> bool {
    let both = over.1.min(under.1) - over.0.max(under.0);
    both > resolution || both * 2 > length(under)
}

/// The layers as series, in the order of drawing. The layer that covers most is at the back, and a
/// stretch in front of another is thinner than it, so that both show.
fn stack(mut layers: Vec<Layer>, window: Span, resolution: Nanos) -> Vec<Series> {
    layers.sort_by_key(|layer| {
        Reverse(layer.stretches.iter().map(|&(_, span)| length(span).0).sum::<i64>())
    });
    let (mut behind, mut depths) = (HashMap::<u32, Vec<(Span, u32)>>::new(), Vec::new());
    for Layer { stretches, .. } in &mut layers {
        // A shorter stretch would be lost against the layer behind it.
        stretches.iter_mut().for_each(|(_, (from, to))| *to = Nanos::max(*to, *from + resolution));
        let depth_of = |&(sm, span): &(u32, Span)| {
            let drawn = behind.get(&sm).into_iter().flatten();
            let hidden = drawn.filter(|&&(under, _)| hides(span, under, resolution));
            hidden.map(|&(_, depth)| depth + 1).max().unwrap_or(0)
        };
        let of_layer = stretches.iter().map(depth_of).collect_vec();
        for (&(sm, span), &depth) in stretches.iter().zip(&of_layer) {
            behind.entry(sm).or_default().push((span, depth));
        }
        depths.push(of_layer);
    }
    let levels = f64::from(depths.iter().flatten().max().map_or(1, |deepest| deepest + 1));
    let series = |(Layer { name, style, stretches }, depths): (Layer, Vec<u32>)| {
        let corners = stretches.into_iter().zip(depths).map(|((sm, span), depth)| {
            bar(span, window, sm.into(), 1.0 - f64::from(depth) / levels)
        });
        Series::new(name, style, Marks::Bars { corners: corners.collect(), faint: false })
    };
    layers.into_iter().zip(depths).map(series).collect()
}

/// `on` names the GPU, if there are several.
fn chart(
    id: String,
    on: &str,
    held: &[TaskBlocks],
    trace: &Trace,
    tasks: &[TaskRecords],
) -> Option<Chart> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for blocks in held.iter().filter(|(_, occupancy)| !occupancy.stretches.is_empty()) {
        groups.entry(&tasks[blocks.0].task.group).or_default().push(blocks);
    }
    let styles = (0..COLOURS.len()).filter(|&style| style != BLACK);
    let layers = groups.iter().zip(styles.clone()).map(|((group, copies), style)| {
        let name = match copies[..] {
            [(only, _)] => tasks[*only].task.name.clone(),
            _ => format!("{group} ({} copies)", copies.len()),
        };
        Layer { name, style, stretches: occupied_by(1, copies.iter().copied(), Nanos(-1)) }
    });
    let resolution = length(trace.close_up) / 200;
    // Copies have one colour, so where they share an SM needs another.
    let stretches = groups
        .values()
        .flat_map(|copies| occupied_by(2, copies.iter().copied(), resolution))
        .collect();
    let shared = Layer { name: "several copies at once".into(), style: BLACK, stretches };
    let mut series = stack(layers.chain([shared]).collect(), trace.close_up, resolution);
    let omitted = omission_note(
        series.len() - 1,
        groups.len(),
        "tasks with blocks in this stretch are drawn",
    );

    // Releases are marked above the SMs, so that the time for which a task waited shows.
    let last_sm = held
        .iter()
        .flat_map(|(_, occupancy)| &occupancy.stretches)
        .map(|&(sm, _)| sm)
        .fold(4, u32::max);
    let (top, room) = (f64::from(last_sm) + 0.5, f64::from(last_sm) / 25.0);
    let releases = groups.values().zip(styles).filter_map(|(copies, style)| {
        let task = tasks[copies.iter().exactly_one().ok()?.0].task;
        let at = task.release_ns - trace.close_up.0;
        let shows =
            task.deadline_ns.is_none() && at > Nanos::ZERO && task.release_ns < trace.close_up.1;
        shows.then(|| {
            Series::new(
                format!("{} released", task.name),
                style,
                Marks::Dots(vec![(ns(at), top + room)]),
            )
        })
    });
    let drawn = series.len();
    series.extend(releases);
    let y = Axis::between(
        "SM",
        Quantity::Plain(""),
        -0.5,
        if series.len() > drawn { top + 2.0 * room } else { top },
    );
    let (owner, (sm, longest)) = held
        .iter()
        .map(|(task, occupancy)| (*task, occupancy.longest))
        .max_by_key(|&(_, (_, span))| length(span))?;
    let caption = format!(
        "{} Tasks that are on an SM at once share the height of its row, and no bar is shorter than {resolution}. Stamps run on through preemption. The longest block of the trial{on} took {}: one of {}, on SM {sm}, at {:#}.",
        window_note(trace, tasks),
        length(longest),
        tasks[owner].task.name,
        longest.0
    );
    let chart =
        Chart::new(id, format!("Blocks on each SM{on}"), time_axis(trace.close_up), y, series)?;
    Some(Chart { aspect: 0.65, ..chart }.with_caption(caption).with_caption(omitted))
}

/// The task in focus comes first, and then the victims.
pub(crate) fn on_each_gpu(id: &str, trace: &Trace, tasks: &[TaskRecords]) -> Result<Vec<Chart>> {
    let (in_focus, mut gpus) = (trace.focus.map(|focus| focus.task), IndexMap::<_, Vec<_>>::new());
    for (task, records) in tasks
        .iter()
        .enumerate()
        .sorted_by_key(|&(task, records)| (Some(task) != in_focus, !records.task.victim))
    {
        if let Some(occupancy) = Occupancy::read(records, trace.close_up, MOST_STRETCHES)? {
            gpus.entry(records.task.facts.gpu).or_default().push((task, occupancy));
        }
    }
    let charts = gpus.iter().enumerate().filter_map(|(index, (gpu, held))| match gpus.len() {
        1 => chart(id.into(), "", held, trace, tasks),
        _ => chart(
            format!("{id}-{index}"),
            &format!(" on {}", gpu.unwrap_or(DeviceId::Cpu)),
            held,
            trace,
            tasks,
        ),
    });
    Ok(charts.collect())
}
