//! How a task's jobs reach the GPU, whatever their kind.

use serde::{Deserialize, Serialize};
use settings::{Json, Setting, Value, Within, choice, choose, json, schema};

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
pub enum StreamChoice {
    #[default]
    Own,
    /// The context's default stream.
    Null,
    /// A stream of its own, which the null stream does not block.
    Independent,
    /// One stream for all the tasks in its context that give this number.
    Shared(u8),
}

impl StreamChoice {
    const WORDS: [(&str, Self); 3] =
        [("own", Self::Own), ("null", Self::Null), ("independent", Self::Independent)];
}

impl Setting for StreamChoice {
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
    /// The stream is created without specifying a priority.
    None,
    /// One of CUDA's stream priorities, in which lower is more urgent.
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
    pub stream: StreamChoice,
}
