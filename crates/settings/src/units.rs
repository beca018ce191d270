//! Durations and sizes, as people write them.

use model::Nanos;

/// Splits `1.5 ms` into `1.5` and `ms`, refusing what could be read in two ways.
fn split(text: &str, example: &str) -> Result<(String, String), String> {
    let lower = text.trim().to_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let number = number.trim_end();
    let cause = if number.contains(',') {
        "a comma could mark decimals or thousands; use a point, or leave it out"
    } else if number.starts_with('-') {
        "it cannot be negative"
    } else if number.parse::<f64>().is_err() {
        "it must start with a number"
    } else if unit.is_empty() && number != "0" {
        "it needs a unit"
    } else {
        return Ok((number.into(), unit.into()));
    };
    Err(format!("{text:?}: {cause}, as in \"{example}\""))
}

/// Reads `250us`, `1.5 ms`, `2min` and the like.
pub fn duration(text: &str) -> Result<Nanos, String> {
    const LONGEST: Nanos = Nanos::secs(366 * 24 * 3600);
    let (number, unit) = split(text, "1.5ms")?;
    if unit == "m" {
        return Err(format!("{text:?} could be minutes or milliseconds: write min or ms"));
    }
    let leading_zero = if number.starts_with('.') { "0" } else { "" };
    // Keyboards give either the micro sign or the Greek letter.
    let unit = unit.replace(['µ', 'μ'], "u");
    // The library refuses a part of an hour that is not whole seconds.
    let (unit, scale) = if unit == "h" { ("min", 60) } else { (unit.as_str(), 1) };
    let length =
        humantime::parse_duration(&format!("{leading_zero}{number}{unit}")).map_err(|_| {
            format!("{text:?} is not a whole number of nanoseconds in ns, us, ms, s, min or h")
        })?;
    let nanos =
        i64::try_from(length.as_nanos() * scale).ok().map(Nanos).filter(|&nanos| nanos <= LONGEST);
    nanos.ok_or_else(|| format!("{text:?} is longer than a year"))
}

/// Reads `4KiB`, `1.5 GB` and the like, as bytes.
pub fn size(text: &str) -> Result<u64, String> {
    const LARGEST: u64 = 1 << 50;
    let (number, unit) = split(text, "64MiB")?;
    if let prefix @ ("K" | "M" | "G" | "T") = unit.to_uppercase().as_str() {
        return Err(format!(
            "{text:?} could count in 1,000s or 1,024s: write {prefix}B or {prefix}iB"
        ));
    }
    let size: bytesize::ByteSize = format!("{number}{unit}")
        .parse()
        .map_err(|_| format!("{text:?} is not a size in B, KiB, MiB, GiB, KB, MB or GB"))?;
    Some(size.0)
        .filter(|&bytes| bytes <= LARGEST)
        .ok_or_else(|| format!("{text:?} is larger than any memory"))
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
        .ok_or_else(|| format!("{text:?} is not a percentage such as 5%"))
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
    fn doubtful_durations_name_the_cause() {
        let cases = [
            ("5", "needs a unit"),
            ("1,5ms", "comma"),
            ("1M", "min or ms"),
            ("-1ms", "negative"),
            ("1 5ms", "start with a number"),
            ("5 parsecs", "ns, us, ms"),
            ("0.5ns", "whole number"),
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
        assert!(size("4K").unwrap_err().contains("KB or KiB"));
        assert!(size("4096").unwrap_err().contains("needs a unit"));
        assert!(size("99999999999GiB").unwrap_err().contains("larger"));
    }
}
