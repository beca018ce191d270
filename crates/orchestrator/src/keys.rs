//! The keys of a point, of a task and of an expectation.

use indexmap::IndexMap;
use model::Nanos;
use model::facts::DeviceId;
use settings::{Json, Node, Positive, Setting, Table, Within, json, schema};

use crate::sharing::{Sharing, SmsByMode};

pub(crate) const MOST_TASKS_AT_A_POINT: u64 = 1024;

pub(crate) type Repeat = Within<1, 10_000>;
pub(crate) type Count = Within<0, MOST_TASKS_AT_A_POINT>;

settings::keys! { pub(crate) POINT_KEYS:
    pub(crate) DURATION: Positive<Nanos> = "duration", "Of each trial";
    pub(crate) REPEAT: Repeat = "repeat", "Trials of each point";
    pub(crate) SEED: u64 = "seed", "Of all randomness";
    pub(crate) DEVICE: DeviceId = "device", "For tasks that name none";
    pub(crate) SHARING: Sharing = "sharing", "How tasks share a GPU";
    pub(crate) TIMEOUT: Positive<Nanos> = "timeout", "With no duration, how long a trial may take";
    pub(crate) SETUP_TIMEOUT: Positive<Nanos> = "setup_timeout", "How long a worker may take to become ready";
}
settings::keys! { pub(crate) TASK_KEYS:
    pub(crate) NAME: String = "name", "Of the task";
    pub(crate) COUNT: Count = "count", "Copies of the task";
    pub(crate) STAGGER: Nanos = "stagger", "Between the releases of its copies";
    pub(crate) PROCESS: String = "process", "Tasks that name one process share it";
    pub(crate) ENV: IndexMap<String, String> = "env", "Its process's variables";
    pub(crate) SMS: SmsByMode = "sms", "Its own SMs under green, or its cap under mps";
}

settings::keys! { pub(crate) EXPECT_KEYS:
    pub(crate) CLAIM: String = "claim", "What it tests, in words";
    pub(crate) METRIC: String = "metric", "A figure of summary.json, such as TASK.response_ns.p99";
    pub(crate) ORDER: Vec<Node> = "order", "Two moments, such as a.end and b.start", pair;
    pub(crate) OVERLAP: Vec<Node> = "overlap", "Two tasks", pair;
    pub(crate) MIN: f64 = "min", "The least that passes", limit;
    pub(crate) MAX: f64 = "max", "The most that passes", limit;
    pub(crate) WHERE: Table = "where", "Picks the points at which it must hold";
    pub(crate) CONTROL: Table = "control", "Picks points at which it must fail";
    pub(crate) BASELINE: Table = "baseline", "Picks the point by whose figure the metric is divided";
}

fn pair() -> Json {
    json!({ "type": "array", "items": String::schema(), "minItems": 2, "maxItems": 2 })
}

fn limit() -> Json {
    schema::either([f64::schema(), Nanos::schema()])
}
