//! Which tasks share a process, and with what variables.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use settings::{Keys, Result, choice};
use workloads::TaskSpec;

pub type Environment = BTreeMap<String, String>;

choice! {
    /// How GPU tasks share a device.
    #[derive(Default)]
    pub enum Sharing {
        /// A process, and so a context, for each task.
        #[default]
        Timeslice = "timeslice",
        /// One context, and a stream for each task.
        Streams = "streams",
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Home {
    Own(usize),
    Named(String),
    SharedByGpuTasks,
}

/// What a task asks of its process.
pub(super) struct Request {
    home: Option<Home>,
    variables: Vec<(String, String)>,
}

pub(super) struct Processes {
    sharing: Sharing,
    homes: IndexMap<Home, Environment>,
}

impl Processes {
    pub(super) fn new(sharing: Sharing) -> Self {
        Self { sharing, homes: IndexMap::new() }
    }

    pub(super) fn request(&self, keys: &mut Keys, spec: &TaskSpec) -> Result<Request> {
        let all_in_one = self.sharing == Sharing::Streams && spec.device.is_gpu();
        let named = keys.get_unless(
            "process",
            all_in_one.then_some("this `sharing` puts every GPU task in one process"),
        )?;
        let env: IndexMap<String, String> = keys.get("env")?.unwrap_or_default();
        let visibility = spec.device.visibility().map(|(name, value)| (name.into(), value));
        Ok(Request {
            home: if all_in_one { Some(Home::SharedByGpuTasks) } else { named.map(Home::Named) },
            variables: env.into_iter().chain(visibility).collect(),
        })
    }

    /// The number of the process for one copy of a task.
    pub(super) fn place(&mut self, request: &Request, keys: &Keys) -> Result<usize> {
        let home = request.home.clone().unwrap_or(Home::Own(self.homes.len()));
        let entry = self.homes.entry(home);
        let index = entry.index();
        let environment = entry.or_default();
        for (name, value) in &request.variables {
            if let Some(other) =
                environment.insert(name.clone(), value.clone()).filter(|other| other != value)
            {
                return Err(keys.error(
                    "env",
                    format!("one process cannot have both {name}={other} and {name}={value}"),
                ));
            }
        }
        Ok(index)
    }

    pub(super) fn into_environments(self) -> Vec<Environment> {
        self.homes.into_values().collect()
    }
}
