//! Building the keys of a task or a step.

use toml::{Table, Value};

use crate::scenario::Sides;

#[derive(Clone, Default)]
pub(crate) struct Keys(pub Table);

impl Keys {
    pub(crate) fn of_kind(kind: &str) -> Self {
        Self::default().with("kind", kind)
    }

    pub(crate) fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    pub(crate) fn maybe(self, key: &str, value: Option<impl Into<Value>>) -> Self {
        value.into_iter().fold(self, |keys, value| keys.with(key, value))
    }

    pub(crate) fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    /// As the lines of a file, with a line for each step.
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

impl From<Keys> for Value {
    fn from(keys: Keys) -> Self {
        keys.0.into()
    }
}

impl From<Sides> for Value {
    fn from(sides: Sides) -> Self {
        match sides {
            Sides::One(count) => count.into(),
            Sides::Several(sides) => sides.into(),
        }
    }
}

/// In the largest unit that leaves a whole number.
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

/// `None` for 0, which the examiner takes for none.
pub(crate) fn seconds(seconds: f64) -> Option<String> {
    (seconds != 0.0).then(|| nanos(seconds * 1e9))
}

pub(crate) fn bytes(bytes: impl Into<i128>) -> String {
    in_units(bytes.into(), 1024, &["B", "KiB", "MiB", "GiB"])
}

/// So many 32-bit words, or `None` for 0.
pub(crate) fn words(words: u32) -> Option<String> {
    (words > 0).then(|| bytes(4 * u64::from(words)))
}
