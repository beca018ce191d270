//! The keys of a point, of a task and of an expectation.

use indexmap::IndexMap;
use model::Nanos;
use model::facts::DeviceId;
use settings::{Json, Key, Positive, Setting, Table, Within, json, schema};

use crate::sharing::{Sharing, SmsByMode};

pub(super) const MOST_TASKS_AT_A_POINT: u64 = 1024;

pub(super) type Repeat = Within<1, 10_000>;
pub(super) type Count = Within<0, MOST_TASKS_AT_A_POINT>;

pub(super) const POINT_KEYS: &[Key] = &[
    Key::new::<Positive<Nanos>>("duration", "Of each trial"),
    Key::new::<Repeat>("repeat", "Trials of each point"),
    Key::new::<u64>("seed", "Of all randomness"),
    Key::new::<DeviceId>("device", "For tasks that name none"),
    Key::new::<Sharing>("sharing", "How tasks share a GPU"),
    Key::new::<Positive<Nanos>>("timeout", "With no duration, how long a trial may take"),
    Key::new::<Positive<Nanos>>("setup_timeout", "How long a worker may take to become ready"),
];
/// The keys of a task that are the orchestrator's business and not the task's.
pub(super) const TASK_KEYS: &[Key] = &[
    Key::new::<String>("name", "Of the task"),
    Key::new::<Count>("count", "Copies of the task"),
    Key::new::<Nanos>("stagger", "Between the releases of its copies"),
    Key::new::<String>("process", "Tasks that name one process share it"),
    Key::new::<IndexMap<String, String>>("env", "Its process's variables"),
    Key::new::<SmsByMode>("sms", "Its own SMs under green, or its cap under mps"),
];

pub(super) const EXPECT_KEYS: &[Key] = &[
    Key::new::<String>("claim", "What it tests, in words"),
    Key::new::<String>("metric", "A figure of summary.json, such as TASK.response_ns.p99"),
    Key::shaped("order", "Two moments, such as a.end and b.start", pair),
    Key::shaped("overlap", "Two tasks", pair),
    Key::shaped("min", "The least that passes", limit),
    Key::shaped("max", "The most that passes", limit),
    Key::new::<Table>("where", "Picks the points at which it must hold"),
    Key::new::<Table>("control", "Picks points at which it must fail"),
    Key::new::<Table>("baseline", "Picks the point by whose figure the metric is divided"),
];

fn pair() -> Json {
    json!({ "type": "array", "items": String::schema(), "minItems": 2, "maxItems": 2 })
}

fn limit() -> Json {
    schema::either([f64::schema(), Nanos::schema()])
}
