//! A TOML document as a tree in which every value knows its place.

use indexmap::IndexMap;
use model::Nanos;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Origin, Result, excerpt};

/// How deep lists and tables may be nested.
const DEEPEST: usize = 16;
/// The most bytes in a key, counting the keys of the tables around it.
const LONGEST_PATH: usize = 400;

pub type Table = IndexMap<String, Node>;

/// Fails on a key that comes twice.
pub fn table_of(pairs: impl IntoIterator<Item = (String, Node)>) -> Result<Table> {
    pairs.into_iter().try_fold(Table::new(), |mut table, (key, node)| {
        if table.contains_key(&key) {
            return Err(node.key_at.error(format!("`{key}` is given twice")));
        }
        table.insert(key, node);
        Ok(table)
    })
}

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub at: Origin,
    /// Where its key stands, or the value itself if it has none.
    pub key_at: Origin,
    /// A number as it was written, if it would print otherwise.
    pub spelling: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Value {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    /// A length of time that a study has set. A file gives one as text.
    Time(Nanos),
    List(Vec<Node>),
    Table(Table),
}

impl Node {
    /// Parses a whole file.
    pub fn parse(source: &str) -> Result<Self> {
        let root = DeTable::parse(source).map_err(|error| {
            let cause = match error.message().trim() {
                cause if cause.contains("recurs") => {
                    format!("this is nested more than {DEEPEST} deep")
                }
                cause => cause.into(),
            };
            Origin::File(error.span().unwrap_or_default().start).error(cause)
        })?;
        let root = Spanned::new(0..0, DeValue::Table(root.into_inner()));
        Self::convert(&root, source, &Origin::File, [0, 0])
    }

    /// A value from the command line: TOML if it reads as that, and otherwise text.
    pub fn from_option(text: &str, at: &Origin) -> Result<Self> {
        match DeValue::parse(text) {
            Ok(value) => Self::convert(&value, text, &|_| at.clone(), [0, 0]),
            Err(_) => Ok(Self::new(Value::Text(text.into()), at.clone())),
        }
    }

    /// Text from the command line: as it was typed, less any TOML quotes around it.
    pub fn from_text_option(text: &str, at: &Origin) -> Self {
        let quoted =
            Self::from_option(text, at).ok().filter(|node| matches!(node.value, Value::Text(_)));
        quoted.unwrap_or_else(|| Self::new(Value::Text(text.into()), at.clone()))
    }

    pub fn new(value: Value, at: Origin) -> Self {
        Self { value, key_at: at.clone(), at, spelling: None }
    }

    /// Turns into text each number in it that would not print as it was written, such as `1.10`.
    pub fn keep_spelling(&mut self) {
        match (&mut self.value, self.spelling.take()) {
            (Value::List(items), _) => items.iter_mut().for_each(Self::keep_spelling),
            (Value::Table(table), _) => table.values_mut().for_each(Self::keep_spelling),
            (value, Some(spelling)) => *value = Value::Text(spelling),
            (_, None) => {}
        }
    }

    fn convert(
        parsed: &Spanned<DeValue>,
        source: &str,
        place: &dyn Fn(usize) -> Origin,
        [depth, path]: [usize; 2],
    ) -> Result<Self> {
        let at = place(parsed.span().start);
        if depth > DEEPEST {
            return Err(at.error(format!("this is nested more than {DEEPEST} deep")));
        }
        if path > LONGEST_PATH {
            return Err(at.error(format!("its key is longer than {LONGEST_PATH} bytes")));
        }
        let written = &source[parsed.span()];
        let value = match parsed.get_ref() {
            DeValue::Boolean(flag) => Value::Bool(*flag),
            DeValue::Integer(digits) => Value::Integer(
                i128::from_str_radix(digits.as_str(), digits.radix())
                    .map_err(|error| at.error(error.to_string()))?,
            ),
            DeValue::Float(digits) => {
                let finite = digits.as_str().parse().ok().filter(|number: &f64| number.is_finite());
                Value::Float(finite.ok_or_else(|| at.error("this is not a finite number"))?)
            }
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Datetime(_) => Value::Text(written.into()),
            DeValue::Array(items) => Value::List(
                items
                    .iter()
                    .map(|item| Self::convert(item, source, place, [depth + 1, path]))
                    .collect::<Result<_>>()?,
            ),
            DeValue::Table(entries) => {
                let mut table = Table::new();
                for (key, value) in entries {
                    let node = Self::convert(
                        value,
                        source,
                        place,
                        [depth + 1, path + key.get_ref().len()],
                    )?;
                    let node = Self { key_at: place(key.span().start), ..node };
                    table.insert(key.get_ref().to_string(), node);
                }
                Value::Table(table)
            }
        };
        // In a file, an underscore between digits is TOML's own mark, which no program would read.
        let spelling = matches!(value, Value::Integer(_) | Value::Float(_))
            .then(|| {
                if matches!(at, Origin::File(_)) {
                    written.replace('_', "")
                } else {
                    written.into()
                }
            })
            .filter(|spelling| *spelling != value.to_json().to_string().as_str());
        Ok(Self { spelling, ..Self::new(value, at) })
    }

    /// What it costs to copy: a unit for each value, and for every 64 bytes of text.
    pub fn weight(&self) -> usize {
        1 + match &self.value {
            Value::Text(text) => text.len() / 64,
            Value::List(items) => items.iter().map(Self::weight).sum(),
            Value::Table(table) => {
                table.iter().map(|(key, node)| key.len() / 64 + node.weight()).sum()
            }
            _ => 0,
        }
    }
}

impl Value {
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Bool(flag) => (*flag).into(),
            Self::Integer(number) => {
                serde_json::to_value(number).unwrap_or_else(|_| number.to_string().into())
            }
            Self::Float(number) => (*number).into(),
            Self::Text(text) => text.as_str().into(),
            Self::Time(time) => crate::units::show_duration(*time).into(),
            Self::List(items) => items.iter().map(|item| item.value.to_json()).collect(),
            Self::Table(table) => {
                table.iter().map(|(key, node)| (key.clone(), node.value.to_json())).collect()
            }
        }
    }

    /// The error for a value of the wrong type: what was expected, and what was found.
    pub fn mismatch<T>(&self, expected: &str) -> Result<T, String> {
        Err(format!("expected {expected}, found {}", excerpt(&self.to_json().to_string())))
    }
}
