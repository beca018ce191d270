//! One cell of a trace, as a time.

use chrono::{FixedOffset, NaiveDate, NaiveTime, Offset, Utc};
use settings::excerpt;
use settings::units::{self, TimeUnit};

/// How a time is written. Times of two forms cannot be compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Length,
    Date,
    ZonedDate,
}

impl Form {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Length => "a length of time",
            Self::Date => "a date with no time zone",
            Self::ZonedDate => "a date with a time zone",
        }
    }
}

const DATE_FORM: &str = "2024-03-31 14:05:09.25";

/// The cell's form, and its nanoseconds from that form's zero.
pub(super) fn read(cell: &str, unit: Option<TimeUnit>) -> Result<(Form, i128), String> {
    let refuse = |cause: &str| Err(format!("{:?} {cause}", excerpt(cell)));
    if cell.is_empty() {
        return Err("the time is missing: fill it in, or remove the row".into());
    }
    if let Some(nanos) = unit.unwrap_or(TimeUnit::NANOSECOND).count(cell) {
        return match unit {
            Some(_) => Ok((Form::Length, nanos)),
            None if cell == "0" => Ok((Form::Length, 0)),
            None => refuse("has no unit: set `unit` to \"s\", \"ms\", \"us\" or \"ns\""),
        };
    }
    let time = date(cell).or_else(|| Some((Form::Length, units::duration(cell).ok()?.0.into())));
    match time {
        Some(time) if unit.is_none() => Ok(time),
        Some(_) => refuse("is not a bare number, so `unit` does not apply: leave `unit` out"),
        None if has_year_last(cell) => refuse(&format!(
            "does not start with its year, so the order of day and month is ambiguous: write dates as {DATE_FORM}"
        )),
        None if cell.contains(',') && cell.chars().all(|c| "0123456789,.".contains(c)) => {
            refuse("has a comma, which could mark decimals or thousands: use a point, or none")
        }
        None => refuse(&format!(
            "is not a time: write a number, a duration such as 1.5ms, or a date such as {DATE_FORM}"
        )),
    }
}

/// Whether it starts as `01/02/2024` or `1.2.24` does.
fn has_year_last(cell: &str) -> bool {
    let date = cell.split([' ', 'T']).next().unwrap_or_default();
    let parts = Vec::from_iter(date.split(['/', '.', '-']));
    matches!(parts[..], [first, second, _] if first.len().max(second.len()) <= 2)
        && parts.iter().all(|part| part.parse::<u16>().is_ok())
}

/// Reads a date with a four-digit year first, a time of day, and perhaps an offset from UTC.
fn date(cell: &str) -> Option<(Form, i128)> {
    let (day, rest) = cell.split_once([' ', 'T', 't'])?;
    if day.find(['-', '/']) != Some(4) {
        return None;
    }
    let day: NaiveDate = day.replace('/', "-").parse().ok()?;
    let (time, zone) = rest.split_at(rest.find(['Z', 'z', 'U', '+', '-']).unwrap_or(rest.len()));
    let time: NaiveTime = time.trim().replace(',', ".").parse().ok()?;
    let (form, offset) = match zone {
        "" => (Form::Date, Utc.fix()),
        "Z" | "z" | "UTC" => (Form::ZonedDate, Utc.fix()),
        // The parser needs minutes, and ignores whatever follows them.
        _ if zone[1..].contains(|c: char| !c.is_ascii_digit() && c != ':') => return None,
        _ if zone.len() == 3 => (Form::ZonedDate, format!("{zone}00").parse().ok()?),
        _ => (Form::ZonedDate, zone.parse::<FixedOffset>().ok()?),
    };
    let instant = day.and_time(time).checked_sub_offset(offset)?.and_utc();
    Some((form, instant.timestamp_nanos_opt()?.into()))
}
