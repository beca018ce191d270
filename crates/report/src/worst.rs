//! A search for the worst neighbour, as text and as plots.

use analysis::Statistic;
use analysis::metrics::{Metric, RESPONSE};
use itertools::Itertools;
use model::worst::{Attempt, MeasuredSlowdown, Search, SearchStatistic, Stage, TaskTable};

use crate::chart::{Axis, Caveat, Chart, Marks, Quantity, Series};
use crate::format::{ABSENT, Table, number, plain, printable};
use crate::plots::ns;
use crate::{findings, tables};

/// The statistic of the victim's response times that the search maximises.
fn statistic(search: &Search) -> Statistic {
    match search.metric {
        SearchStatistic::P50 => Statistic::P50,
        SearchStatistic::P99 => Statistic::P99,
        SearchStatistic::Max => Statistic::Max,
    }
}

fn metric(search: &Search) -> Metric {
    RESPONSE.at(statistic(search))
}

fn caveat(harm: &MeasuredSlowdown) -> Caveat {
    Caveat { lower_bound: harm.lower_bound, too_few: harm.too_few }
}

fn marked(harm: &MeasuredSlowdown, value: String) -> String {
    crate::format::marked(&value, harm.lower_bound, harm.too_few)
}

fn slowdown(harm: &MeasuredSlowdown) -> String {
    marked(harm, format!("{}x", number(harm.slowdown)))
}

fn contender(task: &TaskTable) -> String {
    let rest = task
        .iter()
        .filter(|(key, _)| !["name", "kind", "endless", "process"].contains(&key.as_str()));
    let pairs = rest.map(|(key, value)| format!("{key}={}", plain(value)));
    printable(&task.get("kind").map(plain).into_iter().chain(pairs).join(" "))
}

fn winner(search: &Search) -> Option<&Attempt> {
    search.attempts.get(search.winner?)
}

/// The search's progress, for a progress bar.
pub fn so_far(search: &Search) -> String {
    let worst = winner(search).and_then(|attempt| {
        Some(format!("; worst {}, {}", slowdown(&attempt.harm?), attempt.resource))
    });
    format!("{} tried{}", search.attempts.len(), worst.unwrap_or_default())
}

pub(crate) fn headline(search: &Search) -> String {
    let victim = &search.victim;
    let Some((winner, harm)) =
        winner(search).and_then(|attempt| Some((attempt, search.confirmed.or(attempt.harm)?)))
    else {
        return format!("No contender was measured beside {victim}.");
    };
    let at_least = if harm.lower_bound { "at least " } else { "" };
    let times = format!(
        "a {} of {at_least}{} against {} {}",
        metric(search).words(),
        harm.response_ns,
        harm.alone_ns,
        baseline(search)
    );
    let effect = match harm {
        MeasuredSlowdown { within_noise: true, .. } => format!(
            "No effect found on {victim}: the strongest candidate gave {times}, which cannot be told from noise."
        ),
        MeasuredSlowdown { slowdown: ..=1.0, lower_bound: false, .. } => {
            format!("No effect found on {victim}: the strongest candidate gave {times}.")
        }
        _ => format!(
            "The worst neighbour found ({}) makes {victim} take {at_least}{} times as long: {times}.",
            winner.resource,
            number(harm.slowdown),
        ),
    };
    [effect]
        .into_iter()
        .chain(harm.misses.map(|misses| findings::misses(victim, misses, None)))
        .join(" ")
}

fn baseline(search: &Search) -> String {
    findings::describe_baseline(search.gpu.is_some(), search.victim_sms)
}

/// Who the winner is, and how far to trust the headline.
pub(crate) fn details(search: &Search) -> Vec<String> {
    let Some(Attempt { contenders, harm: Some(harm), .. }) = winner(search) else {
        return Vec::new();
    };
    let extremes = search.repeats.iter().minmax_by(|a, b| a.slowdown.total_cmp(&b.slowdown));
    let repeats = extremes.into_option().map_or(String::new(), |(least, most)| {
        format!(
            ", in {} repeats that gave {} to {}",
            search.repeats.len(),
            slowdown(least),
            slowdown(most)
        )
    });
    let how = match search.confirmed {
        Some(MeasuredSlowdown { too_few: true, lower_bound: false, .. }) => format!("It was measured afresh{repeats}, on too few jobs to trust that percentile."),
        Some(_) => format!("It was measured afresh{repeats}. In the search it gave {}.", slowdown(harm)),
        None => "It was not measured afresh, so the search's noise may inflate it. worst.toml does that.".into(),
    };
    let backlog = search.confirmed.unwrap_or(*harm).overloaded.then(|| {
        format!("{} cannot keep up with its releases, so its backlog and this figure grow for as long as it runs.", search.victim)
    });
    let tried = search
        .attempts
        .iter()
        .filter(|attempt| attempt.stage != Stage::Playoff && attempt.harm.is_some())
        .count();
    let limit = format!(
        "This is the worst of {tried} tried, and no bound: another neighbour may do more harm."
    );
    contenders
        .iter()
        .map(|task| format!("Contender: {}", contender(task)))
        .chain(backlog)
        .chain([how, limit])
        .collect()
}

pub(crate) fn warnings(search: &Search) -> Vec<String> {
    let failures = search
        .attempts
        .iter()
        .filter_map(|attempt| Some((attempt.failed.as_ref()?, &attempt.resource)));
    let failures = failures
        .unique_by(|&(cause, _)| cause)
        .map(|(cause, what)| format!("Not measured beside {what}: {cause}."));
    let caveats = search.warnings.iter().map(|warning| format!("Warning: {warning}."));
    let untried = (!search.untried.is_empty())
        .then(|| format!("The budget left no time for: {}.", search.untried.join("; ")));
    failures
        .chain(untried)
        .chain(caveats)
        .chain(findings::status_note(search.header.status, search.header.error.as_deref()))
        .collect()
}

/// The attempts that each loaded one resource, the most harmful first.
fn profile(search: &Search) -> Vec<&Attempt> {
    let all = search.attempts.iter().filter(|attempt| attempt.stage == Stage::Profile);
    all.sorted_by_key(|attempt| std::cmp::Reverse(attempt.harm.map(|harm| harm.response_ns)))
        .collect()
}

pub(crate) fn profile_table(search: &Search) -> Table {
    let row = |Attempt { resource, contenders, harm, .. }: &Attempt| {
        let values = harm.map_or([ABSENT, ABSENT].map(String::from), |harm| {
            [marked(&harm, harm.response_ns.to_string()), slowdown(&harm)]
        });
        let kinds =
            contenders.iter().filter_map(|task| task.get("kind")).map(plain).dedup().join(", ");
        [[printable(resource), printable(&kinds)], values].concat()
    };
    let alone = search.attempts.iter().find_map(|attempt| attempt.harm).map(|harm| {
        vec![
            format!("nothing: {}", baseline(search)),
            String::new(),
            harm.alone_ns.to_string(),
            "1.00x".into(),
        ]
    });
    Table {
        header: ["pressure on", "from", &metric(search).words(), "slowdown"]
            .map(String::from)
            .into(),
        text_columns: 2,
        rows: profile(search).into_iter().map(row).chain(alone).collect(),
    }
}

pub fn render(search: &Search) -> String {
    let on = search.gpu.as_ref().map_or("the CPU".into(), |gpu| {
        format!("{}, sharing by {}", findings::describe_gpu(gpu), search.sharing)
    });
    let lines =
        |lines: Vec<String>| lines.iter().map(|line| printable(line) + "\n").collect::<String>();
    let table = profile_table(search);
    let sections = [
        lines(vec![format!("{}: how sensitive {} is, on {on}", search.name, search.victim)]),
        if table.rows.is_empty() { String::new() } else { table.to_string() },
        lines(tables::footnotes([table])),
        lines([vec![headline(search)], details(search), warnings(search)].concat()),
    ];
    sections.iter().filter(|section| !section.is_empty()).join("\n")
}

pub fn charts(search: &Search) -> Vec<Chart> {
    let axis = || {
        let all = search.attempts.iter().filter_map(|attempt| Some(attempt.harm?.slowdown));
        Axis::log_or_linear(
            format!("{} slowdown", statistic(search)),
            Quantity::Plain("× alone"),
            all.chain([1.0]),
        )
    };
    let rows = profile(search)
        .into_iter()
        .rev()
        .filter_map(|attempt| Some((&attempt.resource, attempt.harm?)))
        .collect_vec();
    let dots = rows
        .iter()
        .zip(0..)
        .map(|((_, harm), row)| ((harm.slowdown, f64::from(row)), caveat(harm)))
        .collect_vec();
    let profile = Chart::new(
        "profile".into(),
        format!("What {} is sensitive to", search.victim),
        axis(),
        Axis::names("", rows.iter().map(|&(name, _)| name.clone()).collect()),
        vec![Series::new("", 0, Marks::Dots(dots.iter().map(|&(dot, _)| dot).collect()))],
    );
    let profile = profile.map(|chart| {
        Chart { aspect: 0.04 * rows.len().max(4) as f64, ..chart }
            .with_caption("One trial beside one contender for each resource.")
            .with_caveats(dots)
    });

    let dot = |attempt: &Attempt| {
        attempt.harm.map(|harm| {
            ((ns(attempt.ended_ns), harm.slowdown), Caveat { too_few: false, ..caveat(&harm) })
        })
    };
    let stages =
        [("profile", Stage::Profile), ("refining", Stage::Refine), ("again", Stage::Playoff)];
    let series = stages.into_iter().enumerate().map(|(style, (name, stage))| {
        let attempts = search.attempts.iter().filter(|attempt| attempt.stage == stage);
        Series::new(
            name,
            style,
            Marks::Dots(attempts.filter_map(dot).map(|(dot, _)| dot).collect()),
        )
    });
    let trials = Chart::new(
        "search".into(),
        "Every trial of the search",
        Axis::linear("time", Quantity::Time),
        axis(),
        series.collect(),
    );
    profile
        .into_iter()
        .chain(trials.map(|chart| chart.with_caveats(search.attempts.iter().filter_map(dot))))
        .collect()
}
