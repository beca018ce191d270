//! A benchmark's parameters, and the `NAME=[..]` that overrides one.

use std::str::FromStr;

use itertools::Itertools;
use settings::{Node, Origin, Value};

/// The most values in one axis, and the most configurations in one benchmark's sweep.
pub(crate) const MOST_CONFIGURATIONS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Int,
    Float,
    Text,
    Type,
    /// Whatever the workload's key takes.
    Any,
}

/// A parameter, and its values unless the command line gives others.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(crate) name: String,
    pub(crate) values: Vec<Node>,
    kind: Kind,
}

impl Axis {
    fn of(name: &str, kind: Kind, values: impl IntoIterator<Item = Value>) -> Self {
        let at = Origin::Option(format!("the axis {name}").into());
        let values = values.into_iter().map(|value| Node::new(value, at.clone())).collect();
        Self { name: name.into(), values, kind }
    }

    pub fn int(name: &str, values: impl IntoIterator<Item = i64>) -> Self {
        Self::of(name, Kind::Int, values.into_iter().map(|value| Value::Integer(value.into())))
    }

    /// An integer axis of two to each of these powers.
    pub fn pow2(name: &str, powers: impl IntoIterator<Item = u32>) -> Self {
        let value = |power| 2i64.checked_pow(power).expect("a power of two must be below 63");
        Self::int(name, powers.into_iter().map(value))
    }

    pub fn float(name: &str, values: impl IntoIterator<Item = f64>) -> Self {
        Self::of(name, Kind::Float, values.into_iter().map(Value::Float))
    }

    pub fn text<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> Self {
        Self::of(name, Kind::Text, values.into_iter().map(|text| Value::Text(text.into())))
    }

    /// An axis of type names, for [`generic!`](crate::generic).
    #[doc(hidden)]
    pub fn types(name: &str, types: &[&str]) -> Self {
        Self { kind: Kind::Type, ..Self::text(name, types.iter().copied()) }
    }

    pub(crate) fn any(name: &str, values: Vec<Node>) -> Self {
        Self { name: name.into(), values, kind: Kind::Any }
    }

    /// Parses `NAME=[..]`, which must be well formed.
    pub(crate) fn parse(text: &str) -> Self {
        let Override { name, values, .. } = text.parse().expect("it is well formed");
        Self::any(&name, values.into_iter().map(|(_, node)| node).collect())
    }

    pub(crate) fn describe(&self) -> String {
        format!(
            "{} = [{}]",
            self.name,
            self.values.iter().map(|node| node.value.to_json()).join(", ")
        )
    }

    /// Takes the values given, if they are of its kind.
    pub(crate) fn set(&mut self, given: &Override) -> Result<(), String> {
        let is_compiled = |name: &str| self.values.iter().any(|node| node.value.to_json() == name);
        let convert = |(text, node): &(String, Node)| {
            let value = match (self.kind, &node.value) {
                (Kind::Any, value) | (Kind::Float, value @ Value::Float(_)) => value.clone(),
                (Kind::Int, &Value::Integer(number)) if i64::try_from(number).is_ok() => {
                    Value::Integer(number)
                }
                (Kind::Int, value) => return value.mismatch("a whole number of 64 bits"),
                (Kind::Float, &Value::Integer(number)) => Value::Float(number as f64),
                (Kind::Float, value) => return value.mismatch("a number"),
                (Kind::Type, Value::Text(name)) if is_compiled(name) => Value::Text(name.clone()),
                (Kind::Type, _) => {
                    return Err(format!("{text} was not compiled in: {}", self.describe()));
                }
                (Kind::Text, Value::Text(quoted)) => Value::Text(quoted.clone()),
                (Kind::Text, _) => Value::Text(text.clone()),
            };
            Ok(Node { value, ..node.clone() })
        };
        let values: Result<_, String> = given.values.iter().map(convert).collect();
        self.values = values.map_err(|cause| format!("-a {}: {cause}", given.text))?;
        Ok(())
    }
}

/// `NAME=VALUE`, `NAME=[A,B]` or `NAME=[FIRST:LAST:STEP]`. `NAME[pow2]` makes the values powers of
/// two, and a unit after the closing bracket goes on each.
#[derive(Clone, Debug)]
pub struct Override {
    pub name: String,
    pub(crate) text: String,
    /// Each value as it was typed, and as it was parsed.
    values: Vec<(String, Node)>,
}

impl FromStr for Override {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, values) = text.split_once('=').ok_or("expected NAME=VALUE or NAME=[..]")?;
        let (name, powers) =
            name.trim().strip_suffix("[pow2]").map_or((name, false), |name| (name, true));
        let name = name.trim();
        if name.is_empty() || name.contains(['[', ']']) {
            return Err("the name must be NAME or NAME[pow2]".into());
        }
        let (items, unit) = match values.trim().strip_prefix('[') {
            Some(rest) => {
                let (inside, unit) = rest.rsplit_once(']').ok_or("the `[` is never closed")?;
                (items(inside)?, unit.trim())
            }
            None if values.contains(',') && !values.contains(['"', '\'']) => {
                return Err("a list goes in brackets, as in NAME=[1,2]".into());
            }
            None => (vec![values.trim().into()], ""),
        };
        if items.iter().any(String::is_empty) {
            return Err("a value is missing".into());
        }
        let at = Origin::Option(format!("-a {text}").into());
        let read = |item: String| {
            let item = if powers { power_of_two(&item)? } else { item } + unit;
            let node = Node::from_option(&item, &at).map_err(|error| error.message)?;
            Ok::<_, String>((item, node))
        };
        Ok(Self {
            name: name.into(),
            text: text.into(),
            values: items.into_iter().map(read).try_collect()?,
        })
    }
}

fn power_of_two(power: &str) -> Result<String, String> {
    let value = power.parse().ok().and_then(|power| 2i64.checked_pow(power));
    value.map(|value| value.to_string()).ok_or(format!("`{power}` is not a power from 0 to 62"))
}

/// What stands between the brackets: values and ranges, parted by commas.
fn items(inside: &str) -> Result<Vec<String>, String> {
    let (mut depth, mut quote) = (0, None);
    let parts: Vec<_> = inside
        .split(|c| {
            match (quote, c) {
                (None, '"' | '\'') => quote = Some(c),
                (None, '[' | '{') => depth += 1,
                (None, ']' | '}') => depth -= 1,
                (Some(opening), _) if c == opening => quote = None,
                _ => {}
            }
            c == ',' && depth == 0 && quote.is_none()
        })
        .map(str::trim)
        .collect();
    if depth != 0 || quote.is_some() {
        return Err("a bracket or a quote is never closed".into());
    }
    let mut items = Vec::new();
    for part in parts {
        match part.contains(':') && !part.starts_with(['"', '\'', '[', '{']) {
            true => items.extend(range(part)?),
            false => items.push(part.into()),
        }
        if items.len() > MOST_CONFIGURATIONS {
            return Err(format!("an axis holds {MOST_CONFIGURATIONS} values at most"));
        }
    }
    Ok(items)
}

/// Counts in units of the last decimal place typed, so that `0.1:0.3:0.1` ends on 0.3.
fn range(text: &str) -> Result<impl Iterator<Item = String>, String> {
    let parts: Vec<_> = text.split(':').map(str::trim).collect();
    let fraction = |part: &str| part.split_once('.').map_or(0, |(_, digits)| digits.len());
    let places = parts.iter().map(|part| fraction(part)).max().unwrap_or(0);
    let scaled = |part: &str| {
        let digits = part.replacen('.', "", 1);
        let units = format!("{digits}{}", "0".repeat(places - fraction(part))).parse::<i64>();
        units.ok().filter(|_| !digits.is_empty()).map(i128::from).ok_or(format!(
            "`{part}` is not a plain number; a unit goes after the brackets, as in [10:50:10]us"
        ))
    };
    let (first, last, step) = match parts[..] {
        [first, last] => (scaled(first)?, scaled(last)?, scaled("1")?),
        [first, last, step] => (scaled(first)?, scaled(last)?, scaled(step)?),
        _ => return Err("a range is FIRST:LAST or FIRST:LAST:STEP".into()),
    };
    if step == 0 || (last - first) * step.signum() < 0 {
        return Err(format!("the range {text} never reaches its end"));
    }
    let values = (0..=(last - first) / step).take(MOST_CONFIGURATIONS + 1);
    Ok(values.map(move |index| match (first + index * step, places) {
        (value, 0) => value.to_string(),
        (value, _) => format!("{:.places$}", value as f64 / 10f64.powi(places as i32)),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(mut axis: Axis, text: &str) -> Result<String, String> {
        axis.set(&text.parse()?).map(|()| axis.describe())
    }

    #[test]
    fn lists_ranges_powers_and_units_give_their_values() {
        let cases = [
            ("n=5", "5"),
            (" n = [ 1, 2 ,3 ] ", "1, 2, 3"),
            ("n=[2:10:4]", "2, 6, 10"),
            ("n=[3:1:-1,7]", "3, 2, 1, 7"),
            ("n[pow2]=[4:8:2]", "16, 64, 256"),
            ("n[pow2]=8", "256"),
            ("n=[.1:.3:.1]", "0.1, 0.2, 0.3"),
            ("n=[10:20:10]us", r#""10us", "20us""#),
            ("n[pow2]=[0,1]x", r#""1x", "2x""#),
            ("n=[[8,8,4],64]", "[8,8,4], 64"),
            (r#"n=["a,b:c",d]"#, r#""a,b:c", "d""#),
        ];
        for (text, values) in cases {
            assert_eq!(set(Axis::any("n", Vec::new()), text), Ok(format!("n = [{values}]")));
        }
    }

    #[test]
    fn a_malformed_axis_names_its_fault() {
        let cases = [
            ("n", "expected NAME=VALUE"),
            ("=1", "the name"),
            ("n[pow3]=1", "NAME[pow2]"),
            ("n=", "missing"),
            ("n=[]", "missing"),
            ("n=[1,,2]", "missing"),
            ("n=1,2", "goes in brackets"),
            ("n=[1,2", "never closed"),
            ("n=[[1,2]", "never closed"),
            ("n=[5:1]", "never reaches"),
            ("n=[1:5:0]", "never reaches"),
            ("n=[1:]", "not a plain number"),
            ("n=[1us:5us]", "after the brackets"),
            ("n=[1:2:3:4]", "FIRST:LAST"),
            ("n=[0:9000000000000000000]", "at most"),
            ("n[pow2]=63", "from 0 to 62"),
        ];
        for (text, cause) in cases {
            let error = text.parse::<Override>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn an_axis_keeps_its_kind() {
        assert!(set(Axis::int("n", [1]), "n=1.5").unwrap_err().contains("a whole number"));
        assert!(set(Axis::float("n", [1.0]), "n=x").unwrap_err().contains("a number"));
        assert_eq!(set(Axis::float("n", [1.0]), "n=2").unwrap(), "n = [2.0]");
        assert_eq!(
            set(Axis::text("n", ["a"]), "n=[1.50,true]").unwrap(),
            r#"n = ["1.50", "true"]"#
        );
        let types = || Axis::types("T", &["u8", "f32"]);
        assert_eq!(set(types(), "T=f32").unwrap(), r#"T = ["f32"]"#);
        assert!(set(types(), "T=i8").unwrap_err().contains("not compiled in"));
    }
}
