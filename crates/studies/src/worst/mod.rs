//! Searching for the contenders that slow a victim most.

mod brief;
mod ranking;
mod space;

use std::path::Path;

use analysis::{Measured, PointSummary};
use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use model::run::{FORMAT, Params, Status};
use model::worst::{Attempt, Keys, Metric, Search, Stage};
use model::{HostTime, Nanos};
use orchestrator::{Ending, Plan, Runner, Tryouts};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use records::RunFolder;
use testbench::signals::Signals;
use testbench::time::now;

use crate::{Outcome, doubts};
pub use brief::Brief;
use brief::Length;
use ranking::Ranking;
use space::{Mix, Space};

const PILOT_JOBS: u64 = 5;
/// A trial has at least as many jobs as take this long alone, and may last at least the second.
const SHORTEST_TRIAL: Nanos = Nanos::millis(20);
const SHORTEST_PATIENCE: Nanos = Nanos::millis(300);
/// The winner is measured this many times before it is chosen, and as many again afresh.
const TRIALS_OF_WINNER: u32 = 3;
/// About what a trial takes to set up, on workers that are running.
const SET_UP: Nanos = Nanos::millis(70);

pub struct Options {
    pub budget: Nanos,
    pub metric: Metric,
    /// In a mix.
    pub most_contenders: usize,
}

struct Searcher<'a, 'r> {
    brief: &'a Brief,
    folder: &'a RunFolder,
    trials: &'a RunFolder,
    tryouts: &'a mut Tryouts<'r>,
    search: &'a mut Search,
    show: &'a mut dyn FnMut(&Search),
    began: HostTime,
    space: Space,
    ranking: Ranking,
    /// Of a trial of the search, and of the winner's own run.
    lengths: [Length; 2],
    alone: Option<Nanos>,
    /// The winner's own run.
    winner: Option<Plan>,
}

impl Searcher<'_, '_> {
    fn measure(&mut self, what: &str, plan: &Plan) -> Result<Measured, Ending> {
        let number = self.tryouts.record().experiment.points.len();
        let params = Params([("trial".into(), format!("{number}: {what}").into())].into());
        let point = self.tryouts.run(params, &plan.points[0])?;
        Ok(analysis::summarise_point(self.tryouts.record(), self.trials, point)?.pooled)
    }

    /// Measures the victim alone, and sizes the trials to it.
    fn size_up(&mut self) -> Result<(), Ending> {
        let (budget, metric, brief) = (self.search.budget_ns, self.search.metric, self.brief);
        let pilot = self.measure("alone", &brief.plan(&[], self.lengths[0], None)?)?;
        self.search.gpu = self.tryouts.record().devices.first().cloned();
        let rate = brief
            .copies(&pilot)
            .iter()
            .find_map(|task| task.jobs.as_ref()?.jobs_per_s)
            .filter(|&rate| rate > 0.0);
        let rate = rate.with_context(|| {
            format!(
                "the victim finished no job alone in {}, so it needs a larger --budget",
                self.lengths[0].window
            )
        })?;
        let wanted = if metric == Metric::P50 { 15.0 } else { 300.0 };
        let jobs = (rate * SHORTEST_TRIAL.as_secs())
            .max(wanted)
            .min(rate * budget.as_secs() / 60.0)
            .max(1.0);
        let window = Nanos((1e9 * (2.0 * jobs).max(10.0) / rate) as i64)
            .min(self.lengths[0].window)
            .max(SHORTEST_PATIENCE);
        let enough = Nanos((1.5e9 * jobs / rate) as i64).max(window / 2);
        let afresh = window.max(budget / 30);
        let repeat =
            if afresh * (5 * u64::from(TRIALS_OF_WINNER)) > budget { 1 } else { TRIALS_OF_WINNER };
        self.lengths = [
            Length { jobs: Some(jobs as u64), window, enough: Some(enough), repeat: 1 },
            Length { jobs: None, window: afresh, enough: None, repeat },
        ];
        let alone = self.measure("alone", &brief.plan(&[], self.lengths[0], None)?)?;
        self.alone = brief.harm(&alone, metric, None).map(|harm| harm.response_ns);
        Ok(())
    }

    fn contenders(&self, mix: &Mix) -> (String, Vec<Keys>) {
        match mix.is_empty() {
            true => ("the file's own".into(), self.brief.own_contenders.clone()),
            false => (self.space.resource(mix), self.brief.cast(self.space.tasks(mix))),
        }
    }

    fn attempt(&mut self, stage: Stage, mix: &Mix) -> Result<(), Ending> {
        let (resource, contenders) = self.contenders(mix);
        let measured = match self.brief.plan(&contenders, self.lengths[0], None) {
            // Values that do not go together cost nothing, and are not worth recording.
            Err(_) if stage == Stage::Refine => {
                self.ranking.note(mix, None);
                return Ok(());
            }
            Err(error) => Err(error.into()),
            Ok(plan) => self.measure(&resource, &plan),
        };
        let (harm, failed) = match measured {
            Ok(point) => {
                let harm = self.brief.harm(&point, self.search.metric, self.alone);
                (harm, harm.is_none().then(|| "no job of the victim was released".into()))
            }
            Err(Ending::Failed(error)) => (None, Some(format!("{error:#}"))),
            Err(signal) => return Err(signal),
        };
        self.ranking.note(mix, harm.map(|harm| (harm.slowdown, self.search.attempts.len())));
        self.search.attempts.push(Attempt {
            stage,
            resource,
            contenders,
            ended_ns: now() - self.began,
            harm,
            failed,
        });
        self.save()?;
        (self.show)(self.search);
        Ok(())
    }

    /// So that even a kill keeps the worst so far.
    fn save(&mut self) -> Result<()> {
        let winner = self.ranking.ranked().next().map(|(_, attempt, _)| attempt);
        if std::mem::replace(&mut self.search.winner, winner) != winner
            && let Some(winner) = winner
        {
            let Search { attempts, victim, .. } = &self.search;
            let words =
                format!("The worst neighbour found for {victim}: {}", attempts[winner].resource);
            let plan =
                self.brief.plan(&attempts[winner].contenders, self.lengths[1], Some(words))?;
            self.folder.save_worst(&self.winner.insert(plan).experiment.source)?;
        }
        self.folder.save_search(self.search)
    }

    fn run(&mut self) -> Result<(), Ending> {
        self.size_up()?;
        let [trial, afresh] = self.lengths;
        // The fresh measurement starts its own workers, and has solo runs.
        let start_up = (now() - self.began).min(Nanos::secs(1));
        let end = self.began + self.search.budget_ns
            - start_up
            - (afresh.window + SET_UP) * (2 * u64::from(afresh.repeat));
        let own = (!self.brief.own_contenders.is_empty()).then(Mix::new);
        for mix in self.space.profile().into_iter().chain(own) {
            if now() < end || self.search.winner.is_none() {
                self.attempt(Stage::Profile, &mix)?;
            }
        }
        let mut random = ChaCha8Rng::seed_from_u64(self.search.seed);
        let mut pairs = self
            .ranking
            .pairs()
            .into_iter()
            .filter(|_| self.space.most > 1)
            .collect_vec()
            .into_iter();
        let playoffs = (trial.window + SET_UP) * u64::from(TRIALS_OF_WINNER);
        while now() + playoffs < end
            && let Some(mix) = pairs.next().or_else(|| self.ranking.next(&self.space, &mut random))
        {
            self.attempt(Stage::Refine, &mix)?;
        }
        // The leader is measured again until one has kept its place.
        while now() < end {
            let leader = self
                .ranking
                .ranked()
                .next()
                .filter(|&(.., trials)| trials < TRIALS_OF_WINNER as usize);
            let Some(mix) = leader.map(|(mix, ..)| mix.clone()) else { break };
            self.attempt(Stage::Playoff, &mix)?;
        }
        Ok(())
    }
}

/// Searches, with its trials in `search/`, and then has `run` measure the winner afresh in `winner/`.
/// `program` is the one that serves as a worker, and `show` hears of each attempt.
pub fn search(
    (brief, options): (&Brief, &Options),
    folder: &RunFolder,
    program: &Path,
    signals: Signals,
    show: &mut dyn FnMut(&Search),
    run: impl FnOnce(&Plan, &RunFolder) -> Result<Outcome>,
) -> Result<(Search, Result<(), Ending>)> {
    let (began, trials) = (now(), RunFolder::create(&folder.path().join("search"))?);
    let pilot = Length {
        jobs: Some(PILOT_JOBS),
        window: (options.budget / 4).max(Nanos::secs(1)),
        enough: None,
        repeat: 1,
    };
    let (plan, mut ignore) = (brief.plan(&[], pilot, None)?, |_| {});
    let mut tryouts = Tryouts::new(Runner::new(&plan, &trials, program, signals, &mut ignore)?);
    let record = tryouts.record();
    let mut search = Search {
        format: FORMAT,
        status: Status::Running,
        error: None,
        jostle: record.jostle.clone(),
        started: record.started.clone(),
        machine: record.machine.clone(),
        gpu: None,
        name: brief.name.clone(),
        victim: brief.victim.group.clone(),
        sharing: brief.sharing.to_string(),
        metric: options.metric,
        budget_ns: options.budget,
        seed: brief.victim.spec.seed[0],
        attempts: Vec::new(),
        winner: None,
        confirmed: None,
        repeats: Vec::new(),
        warnings: Vec::new(),
    };
    let mut searcher = Searcher {
        space: Space::new(brief.ground(), search.machine.cores.len(), options.most_contenders),
        brief,
        folder,
        trials: &trials,
        tryouts: &mut tryouts,
        search: &mut search,
        show,
        began,
        ranking: Ranking::default(),
        lengths: [pilot; 2],
        alone: None,
        winner: None,
    };
    let searched = searcher.run();
    let winner = searcher.winner;
    let result = tryouts.end(searched).and_then(|()| {
        let mut causes =
            search.attempts.iter().flat_map(|attempt| &attempt.failed).unique().take(3);
        let winner = winner.filter(|_| search.winner.is_some());
        let winner =
            winner.ok_or_else(|| anyhow!("no contender could be run: {}", causes.join("; ")))?;
        let Outcome { summary, ending, .. } =
            run(&winner, &RunFolder::create(&folder.path().join("winner"))?)?;
        ending?;
        let PointSummary { pooled, repeats, .. } = &summary.points[0];
        search.confirmed = brief.harm(pooled, options.metric, None);
        search.repeats =
            repeats.iter().filter_map(|own| brief.harm(own, options.metric, None)).collect();
        search.warnings = doubts(&summary).cloned().collect();
        Ok(())
    });
    (search.status, search.error) = Ending::status(&result);
    folder.save_search(&search)?;
    Ok((search, result))
}
