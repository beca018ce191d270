//! Building the TOML table of a task or a step, and the values in it.

use toml::{Table, Value};

use crate::scenario::Dimensions;

#[derive(Clone, Default)]
pub(crate) struct TableBuilder(pub Table);

impl TableBuilder {
    pub(crate) fn of_kind(kind: &str) -> Self {
        Self::default().with("kind", kind)
    }

    pub(crate) fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    pub(crate) fn with_optional(self, key: &str, value: Option<impl Into<Value>>) -> Self {
        value.into_iter().fold(self, |keys, value| keys.with(key, value))
    }

    pub(crate) fn with_all(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    /// The table as the lines of a file, with a line for each step.
    pub(crate) fn lines(&self) -> String {
        let line = |(key, value): (&String, &Value)| match value {
            Value::Array(steps) if key == "steps" => {
                let steps: String = steps.iter().map(|step| format!("  {step},\n")).collect();
                format!("steps = [\n{steps}]\n")
            }
            _ => format!("{key} = {value}\n"),
        };
        self.0.iter().map(line).collect()
    }
}

impl From<TableBuilder> for Value {
    fn from(keys: TableBuilder) -> Self {
        keys.0.into()
    }
}

impl From<Dimensions> for Value {
    fn from(dimensions: Dimensions) -> Self {
        match dimensions {
            Dimensions::One(count) => count.into(),
            Dimensions::Several(dimensions) => dimensions.into(),
        }
    }
}

/// Formats `amount` in the largest unit that leaves a whole number.
fn in_units(mut amount: i128, step: i128, units: &[&str]) -> String {
    let mut unit = 0;
    while amount != 0 && amount % step == 0 && unit + 1 < units.len() {
        (amount, unit) = (amount / step, unit + 1);
    }
    format!("{amount}{}", units[unit])
}

pub(crate) fn nanos(nanos: f64) -> String {
    in_units(nanos.round() as i128, 1000, &["ns", "us", "ms", "s"])
}

/// Formats a duration. `None` for 0, which to the examiner means that it is not set.
pub(crate) fn seconds(seconds: f64) -> Option<String> {
    (seconds != 0.0).then(|| nanos(seconds * 1e9))
}

pub(crate) fn bytes(bytes: impl Into<i128>) -> String {
    in_units(bytes.into(), 1024, &["B", "KiB", "MiB", "GiB"])
}

/// Formats the size of so many 32-bit words. `None` for 0.
pub(crate) fn words(words: u32) -> Option<String> {
    (words > 0).then(|| bytes(4 * u64::from(words)))
}
