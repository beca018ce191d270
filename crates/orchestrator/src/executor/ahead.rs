//! Starting the programs of several trials together, so that their slow start-ups overlap.
//!
//! Each gets a worker of its own, and is held as it first calls `cuInit`. It has no context until its
//! trial, and it is suspended before any trial is measured.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use model::{HostTime, Nanos};
use testbench::time::now;
use workloads::Kind;

use super::placement::Placer;
use super::supervisor::{Supervisor, out_of_turn};
use super::trial_setup::TrialRequest;
use crate::protocol::{AheadState, Order, Reply};
use crate::{Ending, PlannedTask, PointPlan};

/// A program that reaches `cuInit` sooner than this gains too little from starting ahead.
const QUICK_START: Nanos = Nanos::secs(1);
const CHECK_EVERY: std::time::Duration = std::time::Duration::from_millis(20);
/// How many trials are looked through for programs to start.
const MOST_TRIALS: usize = 256;

/// A trial, by its point, repeat and solo victim.
type TrialKey = (usize, u32, Option<usize>);

fn key(request: &TrialRequest) -> TrialKey {
    (request.point, request.repeat, request.solo)
}

struct Reservation {
    trial: TrialKey,
    process: usize,
    argv: Vec<String>,
    worker: usize,
    state: AheadState,
    /// When it is given up on, if it is still starting.
    deadline: HostTime,
}

impl Reservation {
    fn has_failed(&self) -> bool {
        self.state == AheadState::Ended
            || (self.state == AheadState::Starting && now() > self.deadline)
    }
}

#[derive(Default)]
pub(super) struct Ahead {
    /// In the order of their trials.
    reservations: Vec<Reservation>,
    /// The programs that start quickly or cannot be held. Each is started in its turn.
    unsuited: HashSet<Vec<String>>,
}

fn argv(task: &PlannedTask) -> &[String] {
    match &task.spec.kind {
        Kind::Command(command) => &command.argv,
        _ => &[],
    }
}

impl Ahead {
    /// The tasks of a trial that are to start ahead, by their places in the point.
    fn suited(&self, point: &PointPlan, request: &TrialRequest) -> Vec<usize> {
        let is_suited =
            |task: &PlannedTask| point.may_start_ahead(task) && !self.unsuited.contains(argv(task));
        let suited = point.tasks.iter().positions(is_suited);
        suited.filter(|&task| point.takes_part(task, request.solo)).collect()
    }

    /// The workers reserved for a trial, by process.
    pub(super) fn workers_for(&self, request: &TrialRequest) -> HashMap<usize, usize> {
        let own = self.reservations.iter().filter(|own| own.trial == key(request));
        own.map(|own| (own.process, own.worker)).collect()
    }

    /// Once a trial has been given its workers.
    pub(super) fn forget(&mut self, request: &TrialRequest) {
        self.reservations.retain(|own| own.trial != key(request));
    }

    fn cancel(&mut self, supervisor: &mut Supervisor, matches: impl Fn(&Reservation) -> bool) {
        let cancelled = self.reservations.extract_if(.., |own| matches(own));
        supervisor.pool.cancel(&cancelled.map(|own| own.worker).collect_vec());
    }

    pub(super) fn cancel_point(&mut self, supervisor: &mut Supervisor, point: usize) {
        self.cancel(supervisor, |own| own.trial.0 == point);
    }

    /// Starts the programs of the trial that is next, and if they are slow, those of `later` trials too.
    pub(super) fn start<'a>(
        &mut self,
        supervisor: &mut Supervisor,
        placer: &mut Placer,
        (point, request): (&PointPlan, &TrialRequest),
        later: impl Iterator<Item = (&'a PointPlan, TrialRequest)>,
    ) -> Result<(), Ending> {
        if !self.reservations.is_empty() || self.suited(point, request).is_empty() {
            return Ok(());
        }
        let later = later.take(MOST_TRIALS);
        let later = later.filter(|(point, own)| !self.suited(point, own).is_empty()).collect_vec();
        if later.is_empty() {
            return Ok(());
        }
        placer.probe_all(supervisor, point)?;
        placer.provide_daemon(supervisor, point)?;
        let least_memory = testbench::host::available_memory().map(|bytes| bytes / 2);
        self.reserve(supervisor, placer, point, request)?;
        self.await_held(supervisor, now() + QUICK_START, None)?;
        self.give_up_on(|own| own.state != AheadState::Starting);

        if self.reservations.iter().any(|own| own.state == AheadState::Starting) {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            for (point, request) in later {
                // Each start-up keeps a core busy at most, and spends some of its time waiting.
                if self.reservations.len() + self.suited(point, &request).len() > 2 * cores {
                    break;
                }
                self.reserve(supervisor, placer, point, &request)?;
            }
            self.await_held(supervisor, HostTime::NEVER, least_memory)?;
        }

        // Copies may have got in each other's way, or the library in theirs. Each then starts afresh.
        let any_failed = self.reservations.iter().any(Reservation::has_failed);
        self.give_up_on(|own| any_failed || own.state != AheadState::Held);
        let is_kept =
            |own: &Reservation| own.state == AheadState::Held || own.trial == key(request);
        self.cancel(supervisor, |own| any_failed || !is_kept(own));
        Ok(())
    }

    fn give_up_on(&mut self, matches: impl Fn(&Reservation) -> bool) {
        let own = self.reservations.iter().filter(|own| matches(own));
        self.unsuited.extend(own.map(|own| own.argv.clone()));
    }

    /// Starts a trial's programs, unless its GPUs are not known yet or it cannot run.
    fn reserve(
        &mut self,
        supervisor: &mut Supervisor,
        placer: &Placer,
        point: &PointPlan,
        request: &TrialRequest,
    ) -> Result<(), Ending> {
        let Some(gpus) = placer.gpus(point) else { return Ok(()) };
        let Ok((needs, clients)) = placer.lay_out(point) else { return Ok(()) };
        for place in self.suited(point, request) {
            let task @ PlannedTask { spec, process, .. } = &point.tasks[place];
            let worker = supervisor.pool.reserve(&needs[*process], &spec.name)?;
            let order = Order::StartAhead {
                spec: spec.clone().into(),
                gpu: gpus[place].expect("it is on a GPU").uuid,
                sm_range: clients[place].and_then(|client| client.sm_range()),
            };
            supervisor.pool.send(worker, order);
            let (trial, argv, state) = (key(request), argv(task).into(), AheadState::Starting);
            self.reservations.push(Reservation {
                trial,
                process: *process,
                argv,
                worker,
                state,
                deadline: now() + point.setup_timeout,
            });
        }
        Ok(())
    }

    /// Waits until no program is starting, one has failed, or it is `until`. While less than
    /// `least_memory` is available, it cancels the latest trial's programs.
    fn await_held(
        &mut self,
        supervisor: &mut Supervisor,
        until: HostTime,
        least_memory: Option<u64>,
    ) -> Result<(), Ending> {
        let began = now();
        loop {
            let starting = self.reservations.iter().filter(|own| own.state == AheadState::Starting);
            let starting = starting.map(|own| own.worker).collect_vec();
            let any_failed = self.reservations.iter().any(Reservation::has_failed);
            if starting.is_empty() || any_failed || now() > until {
                return Ok(());
            }
            std::thread::sleep(CHECK_EVERY);
            starting.iter().for_each(|&worker| supervisor.pool.send(worker, Order::CheckAhead));
            for (worker, reply) in supervisor.gather(starting, "start its program")? {
                let Reply::Ahead(state) = reply else { return Err(out_of_turn(&reply)) };
                let own = self.reservations.iter_mut().find(|own| own.worker == worker);
                let own = own.expect("it was asked");
                own.state = state;
                if state == AheadState::Held {
                    // A copy that takes far longer is waiting for something that this one holds.
                    let (argv, limit) =
                        (own.argv.clone(), now() + (now() - began) + QUICK_START * 3);
                    let copies = self.reservations.iter_mut().filter(|own| own.argv == argv);
                    copies.for_each(|own| own.deadline = own.deadline.min(limit));
                }
            }
            if let [first, .., last] = &self.reservations[..]
                && least_memory.is_some()
                && testbench::host::available_memory() < least_memory
            {
                let (first, last) = (first.trial, last.trial);
                self.cancel(supervisor, |own| own.trial == last && last != first);
            }
        }
    }
}
