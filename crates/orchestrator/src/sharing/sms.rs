//! A task's `sms`.

use serde::{Deserialize, Serialize};
use settings::{Json, Key, Setting, Value, Within, schema};
use testbench::partition::Size;

use super::mode::Sharing;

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

impl std::fmt::Display for Sms {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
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

/// One number for every way of sharing that divides a GPU, or a table with one for some of them.
pub(crate) struct SmsByMode(Vec<(Option<Sharing>, Sms)>);

impl SmsByMode {
    pub(crate) fn under(&self, sharing: Sharing) -> Option<Sms> {
        self.0.iter().find(|(own, _)| own.is_none_or(|own| own == sharing)).map(|&(_, sms)| sms)
    }
}

impl Setting for SmsByMode {
    fn read(value: &Value) -> Result<Self, String> {
        let Value::Table(modes) = value else { return Ok(Self(vec![(None, Sms::read(value)?)])) };
        let entry = |(mode, node): (&String, &settings::Node)| match Sharing::read(&Value::Text(
            mode.clone(),
        ))? {
            sharing if sharing.sm_grant().is_some() => Ok((Some(sharing), Sms::read(&node.value)?)),
            other => Err(format!("`{other}` does not divide a GPU's SMs")),
        };
        modes.iter().map(entry).collect::<Result<_, _>>().map(Self)
    }

    fn schema() -> Json {
        let modes = [Key::new::<Sms>("mps", "Its cap"), Key::new::<Sms>("green", "Its own SMs")];
        schema::either([Sms::schema(), schema::table(&modes)])
    }
}
