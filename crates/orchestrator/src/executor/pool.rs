//! The workers of a run: starting them, reusing them, and noticing when one is lost.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::anyhow;
use indexmap::IndexMap;
use itertools::Itertools;
use model::{HostTime, Nanos};
use processes::signals::Signals;
use testbench::time::now;

use super::process::{Heard, Process};
use crate::Ending;
use crate::protocol::{HEARTBEAT, Order, Reply, process_name};
use crate::sharing::environment::Needs;

const TICK: Nanos = Nanos::millis(20);
/// Silence that means a hang. Linux lets a starved thread run once a second even under `SCHED_FIFO`.
const SILENCE: Nanos = Nanos::millis(1200);
/// For a dismissed worker and its programs to exit by themselves, at leisure and in haste.
const EXIT_GRACE: Nanos = Nanos::secs(4);
const HASTY_EXIT_GRACE: Nanos = Nanos::millis(300);

struct Worker {
    process: Process,
    needs: Needs,
    tasks: Vec<String>,
    /// `None` until it has first spoken.
    silent_for: Option<Nanos>,
    /// It holds a program for a later trial, and takes no part in any other.
    reserved: bool,
}

pub(super) struct Pool {
    program: PathBuf,
    folder: PathBuf,
    signals: Signals,
    workers: IndexMap<usize, Worker>,
    /// Those that have been dismissed, and may not have ended yet.
    leaving: Vec<Process>,
    spawned: usize,
    sender: Sender<Heard>,
    heard: Receiver<Heard>,
    checked: HostTime,
    attentive_for: Nanos,
}

impl Pool {
    pub(super) fn new(program: &Path, folder: &Path, signals: Signals) -> Self {
        let (sender, heard) = channel();
        let (program, folder) = (program.into(), folder.into());
        Self {
            program,
            folder,
            signals,
            workers: IndexMap::new(),
            leaving: Vec::new(),
            spawned: 0,
            sender,
            heard,
            checked: now(),
            attentive_for: Nanos::ZERO,
        }
    }

    /// Ends the workers that serve none of `processes`, and waits for them.
    pub(super) fn keep_only(&mut self, processes: &[Needs]) {
        self.dismiss(|_, worker| !worker.reserved && !processes.contains(&worker.needs));
        self.await_leaving();
    }

    fn dismiss(&mut self, is_unwanted: impl Fn(usize, &Worker) -> bool) {
        for (_, mut worker) in self.workers.extract_if(.., |&number, own| is_unwanted(number, own))
        {
            worker.process.dismiss(EXIT_GRACE);
            self.leaving.push(worker.process);
        }
    }

    /// Call it before anything is measured: ending a context disturbs the GPU as much as creating one.
    pub(super) fn await_leaving(&mut self) {
        self.leaving.clear();
    }

    /// A worker for each of `processes`, and none of any other sort. `reserved` has the worker for
    /// each process that has one already.
    pub(super) fn assign(
        &mut self,
        processes: &[Needs],
        reserved: &HashMap<usize, usize>,
    ) -> anyhow::Result<Vec<usize>> {
        if reserved.is_empty() {
            self.keep_only(processes);
        }
        let mut assigned = Vec::new();
        for (place, needs) in processes.iter().enumerate() {
            let is_free = |(number, worker): &(&usize, &Worker)| {
                !worker.reserved && worker.needs == *needs && !assigned.contains(*number)
            };
            let free = self.workers.iter().find(is_free).map(|(number, _)| number);
            assigned.push(match reserved.get(&place).or(free) {
                Some(&number) => number,
                None => self.spawn(needs)?,
            });
        }
        if !reserved.is_empty() {
            // Each trial brings new workers, so idle ones would pile up. They leave during its set-up.
            self.dismiss(|number, worker| !worker.reserved && !assigned.contains(&number));
        }
        reserved.values().for_each(|number| self.workers[number].reserved = false);
        Ok(assigned)
    }

    /// A new worker, which is left alone until [`assign`](Self::assign) is given its number.
    pub(super) fn reserve(&mut self, needs: &Needs, task: &str) -> anyhow::Result<usize> {
        let number = self.spawn(needs)?;
        let worker = &mut self.workers[&number];
        (worker.reserved, worker.tasks) = (true, vec![task.into()]);
        Ok(number)
    }

    /// Ends these workers, and waits for them.
    pub(super) fn cancel(&mut self, numbers: &[usize]) {
        self.dismiss(|number, _| numbers.contains(&number));
        self.await_leaving();
    }

    fn spawn(&mut self, needs: &Needs) -> anyhow::Result<usize> {
        self.spawned += 1;
        let process = Process::spawn(
            self.spawned,
            &self.program,
            &self.folder,
            &needs.env,
            self.sender.clone(),
        )?;
        self.workers.insert(
            self.spawned,
            Worker {
                process,
                needs: needs.clone(),
                tasks: Vec::new(),
                silent_for: None,
                reserved: false,
            },
        );
        Ok(self.spawned)
    }

    pub(super) fn program(&self) -> &Path {
        &self.program
    }

    /// Of the workers that are not reserved.
    pub(super) fn numbers(&self) -> Vec<usize> {
        self.workers
            .iter()
            .filter(|(_, worker)| !worker.reserved)
            .map(|(&number, _)| number)
            .collect()
    }

    pub(super) fn has(&self, worker: usize) -> bool {
        self.workers.contains_key(&worker)
    }

    /// Names workers for people, by the tasks that they hold.
    pub(super) fn name(&self, workers: impl IntoIterator<Item = usize>) -> String {
        let known = workers.into_iter().unique().filter_map(|number| self.workers.get(&number));
        known.map(|worker| process_name(&worker.tasks)).join(" and ")
    }

    pub(super) fn send(&mut self, worker: usize, order: Order) {
        let Some(worker) = self.workers.get_mut(&worker) else { return };
        if let Order::Prepare { tasks, .. } = &order {
            worker.tasks = tasks.iter().map(|task| task.spec.name.clone()).collect();
        }
        worker.process.send(order);
    }

    pub(super) fn broadcast(&self, order: &Order) {
        let present = self.workers.values().filter(|worker| !worker.reserved);
        present.for_each(|worker| worker.process.send(order.clone()));
    }

    pub(super) fn check_signals(&self) -> Result<(), Ending> {
        self.signals.caught().map_or(Ok(()), |signal| Err(Ending::Signal(signal)))
    }

    /// The next reply, or `None` after a short wait. A worker that has failed, died or hung is an error.
    pub(super) fn hear(&mut self) -> Result<Option<(usize, Reply)>, Ending> {
        let heard = self.heard.recv_timeout(TICK.to_duration()).ok();
        // Time in which the orchestrator itself did not run is no worker's silence.
        let elapsed = (now() - std::mem::replace(&mut self.checked, now())).min(HEARTBEAT);
        self.attentive_for =
            if elapsed < HEARTBEAT { self.attentive_for + elapsed } else { Nanos::ZERO };
        self.workers
            .values_mut()
            .flat_map(|worker| &mut worker.silent_for)
            .for_each(|silence| *silence += elapsed);

        if let Some((number, reply)) = heard
            && let Some(worker) = self.workers.get_mut(&number)
        {
            worker.silent_for = Some(Nanos::ZERO);
            match reply {
                None => return Err(self.lose(number, |how| format!("died ({how})"))),
                Some(Reply::Failed(cause)) => return Err(anyhow!(cause).into()),
                Some(Reply::Alive) => {}
                Some(reply) => return Ok(Some((number, reply))),
            }
        }
        match self.workers.iter().find(|(_, worker)| worker.silent_for > Some(SILENCE)) {
            Some((&number, _)) => {
                Err(self.lose(number, |_| format!("hung: it was silent for {SILENCE}")))
            }
            None => Ok(None),
        }
    }

    /// Whether nothing is waiting to be heard, as much would be after the orchestrator was suspended.
    pub(super) fn is_up_to_date(&self) -> bool {
        self.attentive_for > HEARTBEAT
    }

    fn lose(&mut self, number: usize, what_happened: impl FnOnce(String) -> String) -> Ending {
        // The rest are told first: a process can take a while to give up its GPU.
        self.broadcast(&Order::Stop);
        let mut worker = self.workers.shift_remove(&number).expect("it was just found");
        anyhow!("{} {}", process_name(&worker.tasks), what_happened(worker.process.kill())).into()
    }

    pub(super) fn dismiss_all(&mut self, in_haste: bool) {
        let grace = if in_haste { HASTY_EXIT_GRACE } else { EXIT_GRACE };
        self.workers.values_mut().for_each(|worker| worker.process.dismiss(grace));
    }
}
