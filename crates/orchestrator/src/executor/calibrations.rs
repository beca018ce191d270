//! The iterations that each task's `work` comes to, so that the same work is the same count at every
//! point, in every repeat, and alone.

use std::collections::HashMap;

use model::facts::TaskFacts;
use workloads::Kind;

use super::supervisor::{Supervisor, out_of_turn};
use super::trial_setup::TrialSetup;
use crate::Ending;
use crate::protocol::{Order, Reply};

#[derive(Default)]
pub(super) struct Calibrations(HashMap<String, u64>);

/// Tasks that do the same work on the same SMs share a calibration.
fn key(facts: &TaskFacts, kind: &Kind) -> String {
    format!("{:?}", (facts.gpu, facts.sms, kind))
}

impl Calibrations {
    /// Takes over the calibration of a task that an earlier trial ran.
    pub(super) fn remember(&mut self, facts: &TaskFacts, kind: &Kind) {
        self.0.extend(facts.iterations.map(|iterations| (key(facts, kind), iterations)));
    }

    /// One task at a time, so that each is timed alone.
    pub(super) fn calibrate(
        &mut self,
        supervisor: &mut Supervisor,
        trial: &mut TrialSetup,
    ) -> Result<(), Ending> {
        for (index, task) in trial.tasks.iter_mut().enumerate() {
            let kind = &task.planned.spec.kind;
            if kind.work().is_none() {
                continue;
            }
            let order = Order::Calibrate {
                task: index,
                known: self.0.get(&key(&task.facts, kind)).copied(),
            };
            match supervisor.ask(task.place.worker, order, "calibrate its work")? {
                Reply::Calibrated(iterations) => task.facts.iterations = Some(iterations),
                reply => return Err(out_of_turn(&reply)),
            }
            self.remember(&task.facts, kind);
        }
        Ok(())
    }
}
