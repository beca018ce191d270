//! Which tasks share a process, and with what variables.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use settings::{Keys, Result};
use workloads::TaskSpec;
use workloads::gpu::Priority;

use super::mode::Sharing;
use super::sms::{Sms, SmsByMode};
use crate::keys::{ENV, PROCESS, SMS};

pub type Environment = BTreeMap<String, String>;

#[derive(Clone, PartialEq, Eq, Hash)]
enum ProcessKey {
    Own(usize),
    Named(String),
    SharedByGpuTasks,
}

/// What a task asks of its process.
pub(crate) struct Request {
    process: Option<ProcessKey>,
    variables: Vec<(String, String)>,
    pub(crate) sms: Option<Sms>,
}

fn why_no_priority(sharing: Sharing, spec: &TaskSpec) -> Option<&'static str> {
    match spec.gpu.priority {
        _ if !spec.device.is_gpu() => Some("this task runs on the CPU"),
        _ if !spec.kind.is_program() => None,
        _ if !sharing.puts_programs_under_mps() => {
            Some("a program has a priority only under `mps` and `green`")
        }
        Priority::High | Priority::Low => None,
        _ => Some("a program's priority is `high` or `low`"),
    }
}

pub(crate) struct Processes {
    sharing: Sharing,
    processes: IndexMap<ProcessKey, Environment>,
}

impl Processes {
    pub(crate) fn new(sharing: Sharing) -> Self {
        Self { sharing, processes: IndexMap::new() }
    }

    pub(crate) fn request(&self, keys: &mut Keys, spec: &TaskSpec) -> Result<Request> {
        let (sharing, on_gpu) = (self.sharing, spec.device.is_gpu());
        let all_in_one = on_gpu && sharing.is_one_process() && !spec.kind.is_program();
        if let Some((key, reason)) = sharing.refusal(spec) {
            return Err(keys.conflict(key, reason));
        }
        keys.get_unless::<Priority>("priority", why_no_priority(sharing, spec))?;
        let no_choice = all_in_one.then_some("this `sharing` puts every GPU task in one process");
        let named: Option<String> = keys.get_unless(
            PROCESS,
            no_choice.or(spec.kind.is_program().then_some("a program is its own process")),
        )?;
        let divides = on_gpu && sharing.sm_grant().is_some();
        let sms = keys
            .get_unless(SMS, (!divides).then_some("only `mps` and `green` divide a GPU's SMs"))?
            .and_then(|own: SmsByMode| own.under(sharing));
        if divides && sms.is_none() {
            keys.get_unless(SMS, Some("it is for another `sharing`"))?;
        }
        if sms.is_some() && named.is_some() {
            return Err(keys.conflict(
                SMS,
                "MPS caps a whole process, so a task with `sms` cannot name a `process`",
            ));
        }
        let env: IndexMap<String, String> = keys.get(ENV)?.unwrap_or_default();
        let visibility = spec.device.visibility().map(|(name, value)| (name.into(), value));
        Ok(Request {
            process: if all_in_one {
                Some(ProcessKey::SharedByGpuTasks)
            } else {
                named.map(ProcessKey::Named)
            },
            variables: env.into_iter().chain(visibility).collect(),
            sms,
        })
    }

    /// The number of the process for one copy of a task.
    pub(crate) fn place(&mut self, request: &Request, keys: &Keys) -> Result<usize> {
        let process = request.process.clone().unwrap_or(ProcessKey::Own(self.processes.len()));
        let entry = self.processes.entry(process);
        let index = entry.index();
        let environment = entry.or_default();
        for (name, value) in &request.variables {
            if let Some(other) =
                environment.insert(name.clone(), value.clone()).filter(|other| other != value)
            {
                return Err(keys.error(
                    ENV,
                    format!("one process cannot have both {name}={other} and {name}={value}"),
                ));
            }
        }
        Ok(index)
    }

    pub(crate) fn into_environments(self) -> Vec<Environment> {
        self.processes.into_values().collect()
    }
}
