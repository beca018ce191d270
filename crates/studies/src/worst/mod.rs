//! Searching for the contenders that slow a victim most.

mod lengths;
mod ranking;
mod space;
mod spec;

use analysis::{Measured, PointSummary};
use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use model::header::Header;
use model::worst::{Attempt, Search, SearchStatistic, Stage, TaskTable};
use model::{HostTime, Nanos};
use orchestrator::{Ending, Launcher, Plan};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use records::RunFolder;
use testbench::time::now;

use crate::finished::{FinishedRun, machine_warnings};
use crate::trials::Trials;
use lengths::{Length, Pace};
use ranking::Ranking;
use space::{Mix, Space};
pub use spec::SearchSpec;

pub struct Options {
    pub budget: Nanos,
    pub metric: SearchStatistic,
    /// The most contenders that run together.
    pub most_contenders: usize,
}

struct Searcher<'a> {
    spec: &'a SearchSpec,
    folder: &'a RunFolder,
    trials: &'a mut Trials,
    search: &'a mut Search,
    show: &'a mut dyn FnMut(&Search),
    began: HostTime,
    space: Space,
    ranking: Ranking,
    /// The length of each of the search's trials.
    length: Length,
    pace: Pace,
    alone: Measured,
    /// The winner's own run.
    winner: Option<Plan>,
}

impl Searcher<'_> {
    fn measure_solo(&mut self) -> Result<Measured, Ending> {
        let planned = self.spec.beside(&[], self.length).plan_point(self.trials.label("alone"));
        self.trials.measure(planned.map_err(|error| anyhow!(error.message))?)
    }

    /// Measures the victim alone, sizes the trials to it, and returns what to keep for the fresh run.
    fn measure_alone(&mut self) -> Result<Nanos, Ending> {
        let (budget, metric, spec) = (self.search.budget_ns, self.search.metric, self.spec);
        let pilot = self.measure_solo()?;
        let start_up = (now() - self.began).min(Nanos::secs(1));
        self.search.gpu = self.trials.0.record().devices.first().cloned();
        self.search.victim_sms = spec.own(&pilot).and_then(analysis::TaskSummary::part_of_gpu);
        let pace = spec.pace(&pilot).with_context(|| {
            format!(
                "the victim finished no job alone in {}, so it needs a larger --budget",
                self.length.patience
            )
        })?;
        let trial = Length::trial(budget, metric, pace);
        (self.length, self.pace) = (trial, pace);
        self.alone = self.measure_solo()?;
        let costs = [Nanos::ZERO, budget]
            .map(|response| trial.afresh(budget, pace, response).cost_afresh(pace));
        Ok(start_up + costs[0].max(costs[1]))
    }

    fn contenders(&self, mix: &Mix) -> (String, Vec<TaskTable>) {
        match mix.is_empty() {
            true => ("the file's own".into(), self.spec.own_contenders.clone()),
            false => (self.space.resource(mix), self.spec.name_contenders(self.space.tasks(mix))),
        }
    }

    fn attempt(&mut self, stage: Stage, mix: &Mix) -> Result<(), Ending> {
        let (resource, contenders) = self.contenders(mix);
        let measured = match self
            .spec
            .beside(&contenders, self.length)
            .plan_point(self.trials.label(&resource))
        {
            // Values that do not go together cost nothing, and are not worth recording.
            Err(error) if error.is_conflict && stage == Stage::Refine => {
                self.ranking.note(mix, None);
                return Ok(());
            }
            Err(error) => Err(anyhow!(error.message).into()),
            Ok(planned) => self.trials.measure(planned),
        };
        let (harm, failed) = match measured {
            Ok(point) => {
                let harm = self.spec.harm(&point, self.search.metric, &self.alone);
                (
                    harm,
                    harm.is_none()
                        .then(|| "the victim had no job, or left one unfinished alone".into()),
                )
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
        let winner = self.ranking.winner();
        if std::mem::replace(&mut self.search.winner, winner) != winner
            && let Some(winner) = winner
        {
            let Search { attempts, victim, budget_ns, .. } = &self.search;
            let response = attempts[winner].harm.map_or(Nanos::ZERO, |harm| harm.response_ns);
            let afresh = self.length.afresh(*budget_ns, self.pace, response);
            let words =
                format!("The worst neighbour found for {victim}: {}", attempts[winner].resource);
            let mut experiment = self.spec.beside(&attempts[winner].contenders, afresh);
            experiment.set_description(words);
            let plan = experiment.plan("worst")?;
            self.folder.save_worst(&self.winner.insert(plan).experiment.source)?;
        }
        self.folder.save(self.search)
    }

    fn run(&mut self) -> Result<(), Ending> {
        let end = self.began + self.search.budget_ns - self.measure_alone()?;
        let own = (!self.spec.own_contenders.is_empty()).then(Mix::new);
        for mix in own.into_iter().chain(self.space.profile()) {
            match now() < end || self.search.winner.is_none() {
                true => self.attempt(Stage::Profile, &mix)?,
                false => self.search.untried.push(self.contenders(&mix).0),
            }
        }
        let mut random = ChaCha8Rng::seed_from_u64(self.search.seed);
        let pairs = if self.space.most > 1 { self.ranking.pairs() } else { Vec::new() };
        let (mut pairs, mut last_took) = (pairs.into_iter(), Nanos::ZERO);
        while now() + last_took < end {
            let began = now();
            if let Some(leader) = self.ranking.unconfirmed_leader() {
                self.attempt(Stage::Playoff, &leader)?;
            } else if let Some(mix) =
                pairs.next().or_else(|| self.ranking.next(&self.space, &mut random))
            {
                self.attempt(Stage::Refine, &mix)?;
            } else {
                break;
            }
            last_took = now() - began;
        }
        Ok(())
    }
}

/// Searches, with its trials in `search/`, and then has `run` measure the winner afresh in `winner/`.
/// `show` hears of each attempt.
pub fn search(
    (spec, options): (&SearchSpec, &Options),
    folder: &RunFolder,
    launcher: &Launcher,
    show: &mut dyn FnMut(&Search),
    run: impl FnOnce(&Plan, &RunFolder) -> Result<FinishedRun>,
) -> Result<(Search, Result<(), Ending>)> {
    let (began, pilot) = (now(), Length::pilot(options.budget));
    let mut trials = Trials::new(
        &spec.experiment,
        &RunFolder::create(&folder.path().join("search"))?,
        launcher,
    )?;
    let mut search = Search {
        header: Header::new(trials.0.record().header.provenance.clone()),
        gpu: None,
        name: spec.name().into(),
        victim: spec.victim.group.clone(),
        victim_sms: None,
        sharing: spec.sharing.to_string(),
        metric: options.metric,
        budget_ns: options.budget,
        seed: spec.victim.seed[0],
        attempts: Vec::new(),
        untried: Vec::new(),
        winner: None,
        confirmed: None,
        repeats: Vec::new(),
        warnings: Vec::new(),
    };
    let mut searcher = Searcher {
        space: Space::new(
            spec.placement(),
            search.header.provenance.machine.cores.len(),
            options.most_contenders,
        ),
        spec,
        folder,
        trials: &mut trials,
        search: &mut search,
        show,
        began,
        ranking: Ranking::default(),
        length: pilot,
        pace: Pace::default(),
        alone: Measured::default(),
        winner: None,
    };
    let searched = searcher.run();
    let winner = searcher.winner;
    let searched = trials.0.conclude(searched);
    // Its workers must be gone before the winner is measured afresh.
    drop(trials);
    let result = searched.and_then(|()| {
        let mut causes =
            search.attempts.iter().flat_map(|attempt| &attempt.failed).unique().take(3);
        let winner = winner.filter(|_| search.winner.is_some());
        let winner =
            winner.ok_or_else(|| anyhow!("no contender could be run: {}", causes.join("; ")))?;
        let FinishedRun { summary, ending, .. } =
            run(&winner, &RunFolder::create(&folder.path().join("winner"))?)?;
        ending?;
        let PointSummary { pooled, repeats, .. } = &summary.points[0];
        let no_other = Measured::default();
        let confirmed = spec.harm(pooled, options.metric, &no_other);
        let confirmed =
            confirmed.context("measured afresh, the victim left a job unfinished even alone")?;
        search.confirmed = Some(confirmed);
        // The fresh run measures the victim alone for longest, so every attempt takes that baseline.
        for harm in search.attempts.iter_mut().flat_map(|attempt| &mut attempt.harm) {
            *harm = harm.against(confirmed.alone_ns);
        }
        search.repeats =
            repeats.iter().filter_map(|own| spec.harm(own, options.metric, &no_other)).collect();
        search.warnings = machine_warnings(&summary).cloned().collect();
        Ok(())
    });
    Ending::record(&result, &mut search.header);
    folder.save(&search)?;
    Ok((search, result))
}
