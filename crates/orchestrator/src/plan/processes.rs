//! Which tasks share a process, and with what variables.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use settings::{Json, Key, Keys, Result, Setting, Value, Within, choice, schema};
use testbench::partition::Size;
use workloads::TaskSpec;
use workloads::gpu::{Lane, Priority};
use workloads::kinds::copy::Direction;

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
        /// A process for each task, all clients of a private MPS daemon.
        Mps = "mps",
        /// One process, and a green context for each task.
        Green = "green",
    }
}

/// How many SMs a task asks for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sms {
    Count(u32),
    Percent(f64),
}

impl Sms {
    /// What it asks of a GPU with `total` SMs.
    pub fn size(self, total: u32) -> Size {
        match self {
            Self::Count(count) => Size::AtLeast(count),
            Self::Percent(percent) => Size::About(percent * f64::from(total) / 100.0),
        }
    }

    /// The same, as a whole number.
    pub fn of(self, total: u32) -> u32 {
        self.size(total).count()
    }
}

impl Setting for Sms {
    fn read(value: &Value) -> Result<Self, String> {
        let percent = |text: &str| {
            text.trim()
                .strip_suffix('%')?
                .trim()
                .parse()
                .ok()
                .filter(|&percent| percent > 0.0 && percent <= 100.0)
        };
        match value {
            &Value::Integer(count @ 1..=65_536) => Some(Self::Count(count as u32)),
            Value::Text(text) => percent(text).map(Self::Percent),
            _ => None,
        }
        .map_or_else(|| value.mismatch("a count of SMs, or a share such as \"25%\""), Ok)
    }

    fn schema() -> Json {
        schema::either([Within::<1, 65_536>::schema(), schema::quantity("%")])
    }
}

/// A task's `sms` under each way of sharing that divides a GPU.
#[derive(Clone, Copy, Default)]
pub(super) struct SmsByMode {
    mps: Option<Sms>,
    green: Option<Sms>,
}

impl Setting for SmsByMode {
    fn read(value: &Value) -> Result<Self, String> {
        let Value::Table(modes) = value else {
            return Sms::read(value).map(|sms| Self { mps: Some(sms), green: Some(sms) });
        };
        modes.iter().try_fold(Self::default(), |own, (mode, node)| {
            let sms = Some(Sms::read(&node.value)?);
            match Sharing::read(&Value::Text(mode.clone()))? {
                Sharing::Mps => Ok(Self { mps: sms, ..own }),
                Sharing::Green => Ok(Self { green: sms, ..own }),
                other => Err(format!("`{other}` does not divide a GPU's SMs")),
            }
        })
    }

    fn schema() -> Json {
        let modes = [Key::new::<Sms>("mps", "Its cap"), Key::new::<Sms>("green", "Its own SMs")];
        schema::either([Sms::schema(), schema::table(&modes)])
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
    pub(super) sms: Option<Sms>,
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
        let (sharing, on_gpu) = (self.sharing, spec.device.is_gpu());
        let all_in_one = on_gpu && matches!(sharing, Sharing::Streams | Sharing::Green);
        if all_in_one && spec.kind.is_program() {
            return Err(keys.clash(
                "kind",
                format!("a `command` is a process of its own, so it cannot share by `{sharing}`"),
            ));
        }
        if sharing == Sharing::Green && (spec.gpu.stream == Lane::Null || spec.kind.has_null_step())
        {
            return Err(keys.clash(
                "stream",
                "a green context's streams do not wait for the null stream, so it cannot join",
            ));
        }
        if sharing == Sharing::Mps
            && spec.kind.copies().any(|copy| copy.direction == Direction::Peer)
        {
            return Err(keys.clash(
                "direction",
                "MPS numbers the GPUs afresh, so a `peer` copy has no next GPU under it",
            ));
        }
        if sharing == Sharing::Green && spec.gpu.priority == Priority::None {
            return Err(keys.clash("priority", "a green context's stream always has a priority"));
        }
        let no_stream = (!on_gpu)
            .then_some("this task runs on the CPU")
            .or(spec.kind.is_program().then_some("a program makes its own streams"));
        keys.get_unless::<Priority>("priority", no_stream)?;
        let no_choice = all_in_one.then_some("this `sharing` puts every GPU task in one process");
        let named: Option<String> = keys.get_unless(
            "process",
            no_choice.or(spec.kind.is_program().then_some("a program is its own process")),
        )?;
        let divides = on_gpu && matches!(sharing, Sharing::Mps | Sharing::Green);
        let sms = keys
            .get_unless("sms", (!divides).then_some("only `mps` and `green` divide a GPU's SMs"))?
            .and_then(|own: SmsByMode| if sharing == Sharing::Mps { own.mps } else { own.green });
        if divides && sms.is_none() {
            keys.get_unless::<SmsByMode>("sms", Some("it is for another `sharing`"))?;
        }
        if sms.is_some() && named.is_some() {
            return Err(keys.clash(
                "sms",
                "MPS caps a whole process, so a task with `sms` cannot name a `process`",
            ));
        }
        let env: IndexMap<String, String> = keys.get("env")?.unwrap_or_default();
        let visibility = spec.device.visibility().map(|(name, value)| (name.into(), value));
        Ok(Request {
            home: if all_in_one { Some(Home::SharedByGpuTasks) } else { named.map(Home::Named) },
            variables: env.into_iter().chain(visibility).collect(),
            sms,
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
