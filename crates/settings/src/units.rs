//! Durations, rates and sizes, as people write them.

use model::Nanos;

use crate::decimal::Decimal;
use crate::{Period, excerpt};

/// The longest duration that is read: a year.
pub const LONGEST: Nanos = Nanos::secs(366 * 24 * 3600);
const SECOND: u64 = 1_000_000_000;
const MINUTE: u64 = 60 * SECOND;
const DAY: u64 = 24 * 60 * MINUTE;

/// A number, and its unit in lower case.
type Part = (Decimal, String);

fn refusal<T>(text: &str, cause: &str) -> Result<T, String> {
    Err(format!("{:?}{cause}", excerpt(text)))
}

/// Splits `1min 30 s` into its parts, refusing what could be read in two ways.
fn split(text: &str, example: &str) -> Result<Vec<Part>, String> {
    let refuse = |cause| refusal(text, &format!(": {cause}, as in \"{example}\""));
    let (mut parts, mut rest) = (Vec::new(), text.trim());
    if rest.starts_with('-') {
        return refuse("it cannot be negative");
    }
    while parts.is_empty() || !rest.is_empty() {
        let Some((number, after)) = Decimal::split(rest) else {
            return refuse(match parts.is_empty() {
                true => "it must start with a number",
                false => "it must be one value, with nothing after its unit",
            });
        };
        let after = after.trim_start();
        let (unit, after) =
            after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        if unit.is_empty() && text.trim() != "0" {
            return refuse(match after.chars().next() {
                None => "it needs a unit",
                Some(',') => {
                    "a comma could mark decimals or thousands; use a point, or leave it out"
                }
                Some(_) => "it must start with a number that a unit follows",
            });
        }
        parts.push((number, unit.to_lowercase()));
        rest = after.trim_start();
    }
    Ok(parts)
}

fn nanos_in(unit: &str) -> Option<u64> {
    Some(match unit {
        "" | "ns" | "nsec" | "nanos" | "nanosecond" | "nanoseconds" => 1,
        // Keyboards give either the micro sign or the Greek letter.
        "us" | "µs" | "μs" | "usec" | "µsec" | "μsec" | "micros" | "microsecond"
        | "microseconds" => 1_000,
        "ms" | "msec" | "millis" | "millisecond" | "milliseconds" => 1_000_000,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
        "h" | "hr" | "hrs" | "hour" | "hours" => 60 * MINUTE,
        "d" | "day" | "days" => DAY,
        "w" | "wk" | "wks" | "week" | "weeks" => 7 * DAY,
        _ => return None,
    })
}

/// A unit of time that is given apart from its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimeUnit(u64);

impl TimeUnit {
    pub const NANOSECOND: Self = Self(1);

    /// `None` for `m`, which could be minutes or milliseconds, as for any unknown name.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.trim().to_lowercase();
        nanos_in(&name).filter(|_| !matches!(name.as_str(), "" | "m")).map(Self)
    }

    /// The nearest whole nanoseconds in `number` of this unit. `None` if it is not a bare number.
    pub fn count(self, number: &str) -> Option<i128> {
        let (sign, size) = number.strip_prefix('-').map_or((1, number), |size| (-1, size));
        let (size, "") = Decimal::split(size)? else { return None };
        Some(sign * i128::try_from(size.times(self.0)).unwrap_or(i128::MAX))
    }
}

/// The power of ten of a unit of rate.
fn hertz_power(unit: &str) -> Option<i32> {
    [("hz", 0), ("khz", 3), ("mhz", 6)]
        .into_iter()
        .find_map(|(own, power)| (own == unit).then_some(power))
}

/// Reads `250us`, `1.5 ms`, `5e-05s`, `1min 30s` and the like, to the nearest nanosecond.
pub fn duration(text: &str) -> Result<Nanos, String> {
    let parts = split(text, "1.5ms")?;
    // Beside hours or seconds, as in `1h30m` and `1m30s`, an `m` can only be minutes.
    let is_long = |(_, unit): &Part| unit != "m" && nanos_in(unit) >= Some(SECOND);
    let (mut total, mut unit_before) = (0u128, None);
    for (number, unit) in &parts {
        let Some(each) = nanos_in(unit) else {
            return refusal(
                text,
                match hertz_power(unit) {
                    Some(_) => " is a rate, which only `period` takes: give a length of time",
                    None => " has an unknown unit: use ns, us, ms, s, min or h",
                },
            );
        };
        if unit == "m" && !parts.iter().any(is_long) {
            return refusal(text, " could be minutes or milliseconds: write min or ms");
        }
        let nanos = number.times(each);
        if unit_before.is_some_and(|before| each >= before || nanos >= before.into()) {
            return refusal(
                text,
                " is several durations: give one, such as \"1.5ms\" or \"1min 30s\"",
            );
        }
        (total, unit_before) = (total.saturating_add(nanos), Some(each));
    }
    match i64::try_from(total).map(Nanos) {
        Ok(length) if length <= LONGEST => Ok(length),
        _ => refusal(text, " is longer than a year"),
    }
}

/// Reads a [`duration`], or a rate such as `30Hz` or `1.2 kHz`.
pub fn period(text: &str) -> Result<Period, String> {
    let parts = split(text, "1.5ms")?;
    let [(Decimal { digits, exponent }, unit)] = &parts[..] else {
        return duration(text).map(Period::from);
    };
    let Some(power) = hertz_power(unit) else { return duration(text).map(Period::from) };
    if unit == "mhz" && !text.contains('M') {
        return refusal(text, " could be millihertz or megahertz: write Hz or MHz");
    }
    let nanos = Decimal { digits: 1, exponent: -exponent - power }.times(SECOND);
    match Period::of_rate(*digits, nanos) {
        Some(_) if nanos < u128::from(*digits) => refusal(text, " is more than once a nanosecond"),
        Some(period) if period.rounded() <= LONGEST => Ok(period),
        _ => refusal(text, " is less than once a year"),
    }
}

/// Reads `4KiB`, `1.5 GB` and the like, as bytes.
pub fn size(text: &str) -> Result<u64, String> {
    const LARGEST: u64 = 1 << 50;
    let [(number, unit)] = &split(text, "64MiB")?[..] else {
        return refusal(text, " is several sizes: give one");
    };
    if let prefix @ ("K" | "M" | "G" | "T") = unit.to_uppercase().as_str() {
        let cause = format!(" could count in 1,000s or 1,024s: write {prefix}B or {prefix}iB");
        return refusal(text, &cause);
    }
    let Ok(bytesize::ByteSize(each)) = format!("1{unit}").parse() else {
        return refusal(text, " is not a size in B, KiB, MiB, GiB, KB, MB or GB");
    };
    match u64::try_from(number.times_rounded_down(each)) {
        Ok(bytes) if bytes <= LARGEST => Ok(bytes),
        _ => refusal(text, " is larger than any memory"),
    }
}

/// Reads `5` or `5%` as the share 0.05.
pub fn percent(text: &str) -> Result<f64, String> {
    let number = text
        .trim_end_matches('%')
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite() && *number >= 0.0);
    number
        .map(|percent| percent / 100.0)
        .ok_or_else(|| format!("{:?} is not a percentage such as 5%", excerpt(text)))
}

/// A length of time exactly, in the largest unit that divides it, so that it reads back the same.
pub fn show_duration(Nanos(nanos): Nanos) -> String {
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1_000, "us")];
    let (size, unit) = units.into_iter().find(|(size, _)| nanos % size == 0).unwrap_or((1, "ns"));
    format!("{}{unit}", nanos / size)
}

/// A size for people to read, in binary units.
pub fn show_size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        for text in [
            "1500us",
            "1.5ms",
            "1.5 ms",
            " 1.5 MS ",
            "1500µs",
            "1500 μs",
            "0.0015s",
            ".0015s",
            "1.5\u{a0}ms",
        ] {
            assert_eq!(duration(text), Ok(Nanos(1_500_000)), "{text}");
        }
        assert_eq!(duration("0"), Ok(Nanos::ZERO));
        assert_eq!(duration("1h"), Ok(Nanos::secs(3600)));
    }

    #[test]
    fn durations_as_programs_print_them_are_read_to_the_nearest_nanosecond() {
        let cases = [
            ("5e-05s", 50_000),
            ("0.30000000000000004s", 300_000_000),
            ("0.299999999999999988897769753748s", 300_000_000),
            ("1e3us", 1_000_000),
            ("1.5E+3 US", 1_500_000),
            ("5 milliseconds", 5_000_000),
            ("1.4ns", 1),
            ("1.5ns", 2),
            ("1e-400s", 0),
            ("31536000.000000001s", 31_536_000_000_000_001),
            ("1min 30s", 90_000_000_000),
            ("1h30m", 5_400_000_000_000),
            ("1s 500ms", 1_500_000_000),
        ];
        for (text, nanos) in cases {
            assert_eq!(duration(text), Ok(Nanos(nanos)), "{text}");
        }
    }

    #[test]
    fn a_rate_is_an_exact_period() {
        assert_eq!(period("1 kHz"), period("1ms"));
        assert_eq!(period("1.2 KHZ"), period("1200.00Hz"));
        assert_eq!(period("2MHz"), period("500ns"));
        assert_eq!(period("0.5hz"), period("2s"));
        let video = period("29.97Hz").unwrap();
        assert_eq!(
            (video.rounded(), video.times(2_997_000)),
            (Nanos(33_366_700), Nanos::secs(100_000))
        );
        for (text, cause) in [
            ("0Hz", "less than once a year"),
            ("1e-60Hz", "less than once a year"),
            ("1001MHz", "more than once a nanosecond"),
            ("1e60Hz", "more than once a nanosecond"),
            ("5mHz", "millihertz or megahertz"),
        ] {
            assert!(period(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn doubtful_durations_name_the_cause() {
        let cases = [
            ("5", "needs a unit"),
            ("1,5ms", "comma"),
            ("1M", "min or ms"),
            ("-1ms", "negative"),
            ("1 5ms", "start with a number"),
            ("5 parsecs", "ns, us, ms"),
            ("1ms 5ms", "several durations"),
            ("0ms5ms", "several durations"),
            ("5ms 1s", "several durations"),
            ("1ms 2000us", "several durations"),
            ("1ms, 5ms", "one value"),
            ("1ms 5", "needs a unit"),
            ("30Hz", "is a rate"),
            ("1e400s", "longer than a year"),
            ("9999999h", "longer than a year"),
        ];
        for (text, cause) in cases {
            assert!(duration(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn sizes_are_binary_or_decimal_and_never_guessed() {
        assert_eq!(size("64MiB"), Ok(64 << 20));
        assert_eq!(size("1.5 kib"), Ok(1536));
        assert_eq!(size("4KB"), Ok(4000));
        assert_eq!(size("1e3KB"), Ok(1_000_000));
        assert!(size("1MiB 4KiB").unwrap_err().contains("several sizes"));
        assert!(size("4K").unwrap_err().contains("KB or KiB"));
        assert!(size("4096").unwrap_err().contains("needs a unit"));
        assert!(size("99999999999GiB").unwrap_err().contains("larger"));
    }
}
