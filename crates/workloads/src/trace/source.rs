//! What an experiment file says of a trace: its file, and how to read it.

use std::fmt;

use itertools::Itertools;
use model::Nanos;
use settings::schema::{either, table};
use settings::units::TimeUnit;
use settings::{Json, Keys, Period, Positive, Setting, Value, excerpt, json};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub(crate) file: String,
    /// `None` for a plain file, with a duration on each line.
    pub(super) layout: Option<Layout>,
}

/// Where the times are in a CSV or JSON file, and what they mean.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub(super) column: Option<Column>,
    pub(super) unit: Option<TimeUnit>,
    pub(super) gaps: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Column {
    Name(String),
    /// Counted from 1.
    Number(u64),
}

pub(crate) struct TraceSpec {
    pub(crate) source: Source,
    /// How long a nanosecond of the file takes to replay.
    pub(crate) tick: Period,
}

settings::keys! {
    KEYS:
    FILE: String = "file", "CSV, JSON lines or a JSON array";
    COLUMN: Column = "column", "The name of the column of times, or its number from 1";
    UNIT: TimeUnit = "unit", "The unit of a bare number, such as s or ms";
    GAPS: bool = "gaps", "Each row is the time since the release before it";
    SPEED: Positive<f64> = "speed", "2 replays the file twice as fast";
}

impl TraceSpec {
    pub(crate) fn plain(file: String) -> Self {
        Self { source: Source { file, layout: None }, tick: Nanos(1).into() }
    }

    pub(crate) fn read(mut keys: Keys) -> settings::Result<Self> {
        keys.reject_unknown(KEYS, KEYS)?;
        let layout = Layout {
            column: keys.get(COLUMN)?,
            unit: keys.get(UNIT)?,
            gaps: keys.get(GAPS)?.unwrap_or(false),
        };
        let speed = keys.get(SPEED)?.map_or(1.0, |Positive(speed)| speed);
        let tick = Period::of_speed(speed)
            .ok_or_else(|| keys.error(SPEED, "`speed` must be from 1e-9 to 1e9"))?;
        Ok(Self { source: Source { file: keys.require(FILE)?, layout: Some(layout) }, tick })
    }

    pub(crate) fn schema() -> Json {
        let mut schema = table(KEYS);
        schema["required"] = json!([FILE.as_ref()]);
        schema
    }
}

impl Setting for Column {
    fn read(value: &Value) -> Result<Self, String> {
        match value {
            Value::Text(name) => Ok(Self::Name(name.trim().into())),
            _ => Positive::read(value)
                .map(|Positive(number)| Self::Number(number))
                .or_else(|_| value.mismatch("a name in quotes, or a number from 1")),
        }
    }

    fn schema() -> Json {
        either([String::schema(), Positive::<u64>::schema()])
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "{:?}", excerpt(name)),
            Self::Number(number) => write!(f, "{number}"),
        }
    }
}

/// The index of the wanted column among `names`. Letter case counts only where it tells two apart.
pub(super) fn find_column(wanted: Option<&Column>, names: &[&str]) -> Result<usize, String> {
    let listed = || names.iter().map(|name| format!("{:?}", excerpt(name))).join(", ");
    let Some(wanted) = wanted else {
        return match names.len() {
            1 => Ok(0),
            count => Err(format!("there are {count} columns: set `column` to one of {}", listed())),
        };
    };
    let found = match wanted {
        Column::Number(number) => (*number <= names.len() as u64).then(|| *number as usize - 1),
        Column::Name(name) => {
            let is_exact = names.contains(&name.as_str());
            let is_named =
                |own: &&str| if is_exact { own == name } else { own.eq_ignore_ascii_case(name) };
            names.iter().copied().positions(|own| is_named(&own)).at_most_one().map_err(|all| {
                let numbers = all.map(|index| index + 1).join(" or ");
                format!("several columns are named {wanted}: set `column` to {numbers}")
            })?
        }
    };
    found.ok_or_else(|| format!("there is no column {wanted}: the columns are {}", listed()))
}
