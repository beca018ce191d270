//! The types that a setting can be read as.

use indexmap::IndexMap;
use model::Nanos;
use model::facts::DeviceId;

use crate::schema::{either, quantity};
use crate::{Json, Node, Period, Result, Table, Value, json, units};

pub trait Setting: Sized {
    /// The error is the cause alone; the caller adds the key and its place.
    fn read(value: &Value) -> Result<Self, String>;

    /// The values that it takes, as JSON Schema. Words are in lower case there.
    fn schema() -> Json;
}

impl Node {
    /// The value as a `T`. `key` names it if it is not one.
    pub fn read<T: Setting>(&self, key: &str) -> Result<T> {
        T::read(&self.value).map_err(|cause| self.at.error(format!("`{key}`: {cause}")))
    }
}

macro_rules! plain {
    ($($type:ty: $variant:ident, $expected:literal, $json:literal;)*) => {$(
        impl Setting for $type {
            fn read(value: &Value) -> Result<Self, String> {
                match value {
                    Value::$variant(inner) => Ok(inner.clone()),
                    _ => value.mismatch($expected),
                }
            }

            fn schema() -> Json {
                json!({ "type": $json })
            }
        }
    )*};
}
plain! {
    bool: Bool, "true or false", "boolean";
    String: Text, "text in quotes", "string";
    Vec<Node>: List, "a list", "array";
    Table: Table, "a table", "object";
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug)]
pub struct Within<const MIN: u64, const MAX: u64>(pub u64);

impl<const MIN: u64, const MAX: u64> Setting for Within<MIN, MAX> {
    fn read(value: &Value) -> Result<Self, String> {
        match *value {
            Value::Integer(number) if (MIN.into()..=MAX.into()).contains(&number) => {
                Ok(Self(number as u64))
            }
            _ => value.mismatch(&format!("a whole number from {MIN} to {MAX}")),
        }
    }

    fn schema() -> Json {
        json!({ "type": "integer", "minimum": MIN, "maximum": MAX })
    }
}

impl Setting for u64 {
    fn read(value: &Value) -> Result<Self, String> {
        Within::<0, { u64::MAX }>::read(value).map(|number| number.0)
    }

    fn schema() -> Json {
        json!({ "type": "integer", "minimum": 0 })
    }
}

impl Setting for f64 {
    fn read(value: &Value) -> Result<Self, String> {
        match *value {
            Value::Integer(number) => Ok(number as f64),
            Value::Float(number) => Ok(number),
            _ => value.mismatch("a number"),
        }
    }

    fn schema() -> Json {
        json!({ "type": "number" })
    }
}

/// Text, or a number as JSON prints it.
fn scalar(value: &Value, expected: &str) -> Result<String, String> {
    match value {
        Value::Text(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Float(_) => Ok(value.to_json().to_string()),
        _ => value.mismatch(expected),
    }
}

impl Setting for Nanos {
    fn read(value: &Value) -> Result<Self, String> {
        match value {
            Value::Time(time) => Ok(*time),
            _ => units::duration(&scalar(value, "a duration such as \"250us\"")?),
        }
    }

    fn schema() -> Json {
        let mut length = time_or_rate();
        length["not"] = json!({ "pattern": "[hH][zZ]" });
        either([length, json!({ "enum": [0, "0"] })])
    }
}

fn time_or_rate() -> Json {
    quantity("[a-zA-Zµμ][a-zA-Zµμ0-9. ]*")
}

impl Setting for Period {
    fn read(value: &Value) -> Result<Self, String> {
        let period = units::period(&scalar(
            value,
            "a duration such as \"4ms\", or a rate such as \"30Hz\"",
        )?)?;
        Positive::new(period.rounded()).map(|_| period)
    }

    fn schema() -> Json {
        time_or_rate()
    }
}

impl Setting for units::TimeUnit {
    fn read(value: &Value) -> Result<Self, String> {
        let unit = Self::named(&String::read(value)?);
        unit.map_or_else(|| value.mismatch("ns, us, ms, s, min or h"), Ok)
    }

    fn schema() -> Json {
        json!({ "type": "string", "pattern": "^[a-zA-Zµμ]+$", "examples": ["s", "ms", "us", "ns"] })
    }
}

/// A size, written with its unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Bytes(pub u64);

impl Setting for Bytes {
    fn read(value: &Value) -> Result<Self, String> {
        units::size(&scalar(value, "a size such as \"64MiB\"")?).map(Self)
    }

    fn schema() -> Json {
        either([quantity("([kKmMgGtT][iI]?)?[bB]"), json!({ "enum": [0, "0"] })])
    }
}

impl Setting for DeviceId {
    fn read(value: &Value) -> Result<Self, String> {
        scalar(value, "an ordinal, a UUID or \"cpu\"")?.parse()
    }

    fn schema() -> Json {
        let named =
            json!({ "type": "string", "pattern": "^(cpu|[0-9]+|(GPU-|MIG-)?[0-9a-fA-F-]{36})$" });
        either([Within::<0, { u16::MAX as u64 }>::schema(), named])
    }
}

/// Environment variables.
impl Setting for IndexMap<String, String> {
    fn read(value: &Value) -> Result<Self, String> {
        let variable = |(name, node): (String, Node)| match scalar(&node.value, "text or a number")?
        {
            text if name.is_empty() || name.contains(['=', '\0']) || text.contains('\0') => {
                Err(format!("{name:?} = {text:?} cannot be an environment variable"))
            }
            text => Ok((name, text)),
        };
        Table::read(value)?.into_iter().map(variable).collect()
    }

    fn schema() -> Json {
        json!({ "type": "object", "additionalProperties": { "type": ["string", "number"] } })
    }
}

/// A `T` that is more than zero.
#[derive(Clone, Copy, Debug)]
pub struct Positive<T>(pub T);

impl<T: Default + PartialOrd> Positive<T> {
    fn new(value: T) -> Result<Self, String> {
        if value > T::default() { Ok(Self(value)) } else { Err("it must be more than zero".into()) }
    }
}

impl<T: Setting + Default + PartialOrd> Setting for Positive<T> {
    fn read(value: &Value) -> Result<Self, String> {
        Self::new(T::read(value)?)
    }

    fn schema() -> Json {
        let mut schema = T::schema();
        schema["exclusiveMinimum"] = 0.into();
        schema
    }
}

/// The option that `value` names, in any letter case.
pub fn choose<T: Copy>(value: &Value, options: &[(&str, T)]) -> Result<T, String> {
    let named = |(name, _): &&(&str, T)| matches!(value, Value::Text(text) if text.trim().eq_ignore_ascii_case(name));
    match options.iter().find(named) {
        Some(&(_, option)) => Ok(option),
        None => {
            let names: Vec<_> = options.iter().map(|(name, _)| format!("{name:?}")).collect();
            value.mismatch(&format!("one of {}", names.join(", ")))
        }
    }
}

/// Declares an enum that is read from, printed as and stored as one of a few words.
#[macro_export]
macro_rules! choice {
    ($(#[$meta:meta])* $vis:vis enum $name:ident { $($(#[$each:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, ::serde::Serialize, ::serde::Deserialize)]
        $vis enum $name { $($(#[$each])* #[serde(rename = $word)] $variant),+ }

        impl $crate::Setting for $name {
            fn read(value: &$crate::Value) -> ::std::result::Result<Self, String> {
                $crate::choose(value, &[$(($word, Self::$variant)),+])
            }

            fn schema() -> $crate::Json {
                $crate::json!({ "enum": [$($word),+] })
            }
        }

        impl ::std::str::FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> ::std::result::Result<Self, String> {
                <Self as $crate::Setting>::read(&$crate::Value::Text(text.into()))
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $word),+ })
            }
        }
    };
}
