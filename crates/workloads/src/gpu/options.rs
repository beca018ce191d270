//! How a task's jobs reach the GPU, whatever their kind.

use model::facts::DeviceId;
use serde::{Deserialize, Serialize};
use settings::{Json, Key, Keys, Setting, Value, Within, choice, choose, json, schema};

use crate::Kind;
use crate::kinds::copy::NO_NULL_BATCH;

choice! {
    /// How the host awaits a release and a job.
    #[derive(Default)]
    pub enum Wait { #[default] Spin = "spin", Block = "block" }
}

choice! {
    #[derive(Default)]
    pub enum Launch {
        #[default]
        Direct = "direct",
        /// Queued early, behind a kernel that waits for the GPU's clock.
        Gated = "gated",
        /// Captured once as a CUDA graph, which each job launches.
        Graph = "graph",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Lane {
    #[default]
    Own,
    /// The context's default stream.
    Null,
    /// Its own, which the null stream does not block.
    Independent,
    /// That of every task in its context with this number.
    Shared(u8),
}

impl Lane {
    const WORDS: [(&str, Self); 3] =
        [("own", Self::Own), ("null", Self::Null), ("independent", Self::Independent)];
}

impl Setting for Lane {
    fn read(value: &Value) -> Result<Self, String> {
        match *value {
            Value::Integer(number @ 1..=255) => Ok(Self::Shared(number as u8)),
            _ => choose(value, &Self::WORDS).or_else(|_| {
                value.mismatch("\"own\", \"null\", \"independent\" or a number from 1 to 255")
            }),
        }
    }

    fn schema() -> Json {
        schema::either([
            json!({ "enum": Self::WORDS.map(|(word, _)| word) }),
            Within::<1, 255>::schema(),
        ])
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Priority {
    #[default]
    Low,
    High,
    /// The stream is made with no word of priority.
    None,
    /// As CUDA counts: lower is more urgent.
    Number(i32),
}

impl Priority {
    const WORDS: [(&str, Self); 3] =
        [("high", Self::High), ("low", Self::Low), ("none", Self::None)];
}

impl Setting for Priority {
    fn read(value: &Value) -> Result<Self, String> {
        match *value {
            Value::Integer(number @ -100..=100) => Ok(Self::Number(number as i32)),
            _ => choose(value, &Self::WORDS).or_else(|_| {
                value.mismatch("\"high\", \"low\", \"none\" or one of CUDA's stream priorities")
            }),
        }
    }

    fn schema() -> Json {
        let number = json!({ "type": "integer", "minimum": -100, "maximum": 100 });
        schema::either([json!({ "enum": Self::WORDS.map(|(word, _)| word) }), number])
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Options {
    pub wait: Wait,
    pub launch: Launch,
    pub priority: Priority,
    pub stream: Lane,
}

impl Options {
    pub(crate) const WAIT: Key =
        Key::new::<Wait>("wait", "How the host awaits a release and a job");
    pub(crate) const STREAM_KEYS: &[Key] = &[
        Key::new::<Launch>("launch", "How a job reaches the GPU"),
        Key::new::<Priority>("priority", "Of its stream"),
        Key::new::<Lane>("stream", "The stream that its jobs go to"),
    ];

    pub(crate) fn read(keys: &mut Keys, device: DeviceId, kind: &Kind) -> settings::Result<Self> {
        let on_cpu = (!device.is_gpu()).then_some("this task runs on the CPU");
        let no_jobs = kind.is_endless().then_some("this task runs to the end, so it awaits no job");
        let no_stream =
            on_cpu.or(kind.is_program().then_some("a program makes its own streams and launches"));
        let options = Self {
            wait: keys.get_unless("wait", on_cpu.or(no_jobs))?.unwrap_or_default(),
            launch: keys.get_unless("launch", no_stream)?.unwrap_or_default(),
            priority: keys.get("priority")?.unwrap_or_default(),
            stream: keys.get_unless("stream", no_stream)?.unwrap_or_default(),
        };
        let null_stream = options.stream == Lane::Null;
        if null_stream
            && !matches!(options.priority, Priority::Low | Priority::None | Priority::Number(0))
        {
            return Err(keys.clash("priority", "the null stream always has the lowest priority"));
        }
        let no_graph = null_stream.then_some("the null stream").or(kind.uncapturable());
        if let Some(what) = no_graph.filter(|_| options.launch == Launch::Graph) {
            return Err(keys.clash("launch", format!("{what} cannot be captured as a graph")));
        }
        if let Some(what) = kind.host_part().filter(|_| options.launch == Launch::Gated) {
            return Err(keys
                .clash("launch", format!("{what} needs the host, which a gate cannot hold back")));
        }
        if null_stream && kind.copies().any(|copy| copy.batch > 1) {
            return Err(keys.clash("stream", NO_NULL_BATCH));
        }
        if options.stream == Lane::Independent && kind.has_null_step() {
            return Err(keys.clash(
                "stream",
                "an independent stream would not wait for a step on the null stream",
            ));
        }
        Ok(options)
    }
}
