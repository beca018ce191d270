//! How many jobs a line of a program's output stands for.

use anyhow::{Context, Result, ensure};
use regex_lite::Captures;

use super::excerpt::excerpt;
use super::pattern::Pattern;

const SEPARATORS: [char; 3] = [',', '_', '\''];

pub(super) struct ProgressCounter {
    pattern: Pattern,
    /// The count so far, once a line has given one.
    count: Option<u64>,
}

impl ProgressCounter {
    pub(super) fn new(pattern: Pattern) -> Self {
        Self { pattern, count: None }
    }

    /// The jobs done since the last matching line, or `None` if this is no line of progress.
    pub(super) fn jobs_in(&mut self, line: &str) -> Result<Option<u64>> {
        if self.pattern.capture_groups() == 0 {
            return Ok(self.pattern.0.is_match(line).then_some(1));
        }
        let Some(captures) = self.pattern.0.captures(line) else { return Ok(None) };
        let count = read_count(line, &captures).with_context(|| {
            format!("`progress` {} cannot count the line {:?}", self.pattern, excerpt(line))
        })?;
        let jobs = match self.count {
            Some(last) if count > last => count - last,
            // A bar was redrawn, or the lines of two processes crossed. Taking that for a new
            // epoch would count every job so far again.
            Some(last) if count == last || count > last / 2 => return Ok(None),
            _ => count,
        };
        let is_first = self.count.replace(count).is_none();
        Ok((is_first || jobs > 0).then_some(jobs))
    }
}

fn read_count(line: &str, captures: &Captures) -> Result<u64> {
    let whole = captures.get(0).expect("group 0 is the match");
    let group = captures.get(1).context("its capture group took no part in the match")?;
    let text = group.as_str().trim().trim_end_matches(SEPARATORS);
    let count = whole_number(text)
        .with_context(|| format!("it captured {:?}, which is not a whole number", excerpt(text)))?;

    // A regex that goes on past its group has said what a separator there means.
    let leading_digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let after = line[group.end()..].strip_prefix(SEPARATORS).filter(|_| group.end() == whole.end());
    let before =
        line[..group.start()].strip_suffix(SEPARATORS).filter(|_| group.start() == whole.start());
    let lacks_end = text.len() <= 3 && after.is_some_and(|rest| leading_digits(rest) == 3);
    let lacks_start = text.len() == 3
        && before.is_some_and(|rest| rest.ends_with(|last: char| last.is_ascii_digit()));
    ensure!(
        !lacks_end && !lacks_start,
        "it captured {text:?}, a part of a number with thousands separators: capture all of it, as `([\\d,]+)` does"
    );
    Ok(count)
}

/// Digits, with or without a separator before every three.
fn whole_number(text: &str) -> Option<u64> {
    let mut groups = text.split(SEPARATORS);
    let first = groups.next()?.parse().ok()?;
    groups.try_fold(first, |number: u64, group| {
        let group = group.parse().ok().filter(|_| group.len() == 3)?;
        number.checked_mul(1000)?.checked_add(group)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The jobs in each of the lines, which `|` separates.
    fn jobs(regex: &str, lines: &str) -> Result<Vec<Option<u64>>> {
        let mut counter = ProgressCounter::new(regex.to_owned().try_into().unwrap());
        lines.split('|').map(|line| counter.jobs_in(line)).collect()
    }

    #[test]
    fn a_line_stands_for_one_job_or_for_the_increase_of_its_count() {
        assert_eq!(jobs("^step", "step 5|loss|step 9").unwrap(), [Some(1), None, Some(1)]);
        assert_eq!(jobs(r"(\d+)", "0|5|loss|12").unwrap(), [Some(0), Some(5), None, Some(7)]);
    }

    #[test]
    fn a_count_that_starts_again_counts_from_zero() {
        let expected = [Some(90), Some(10), Some(10), None, Some(4)];
        assert_eq!(jobs(r"(\d+)", "90|100|10|0|4").unwrap(), expected);
    }

    #[test]
    fn a_count_that_stands_still_or_steps_back_is_no_progress() {
        assert_eq!(jobs(r"(\d+)", "50|50|49|51").unwrap(), [Some(50), None, None, Some(1)]);
    }

    #[test]
    fn thousands_separators_are_read_if_captured_and_refused_if_not() {
        let read = jobs(r"([\d,]+)", "999, loss|1,001, loss|1,000,001").unwrap();
        assert_eq!(read, [Some(999), Some(2), Some(999_000)]);
        assert_eq!(jobs(r"^(\d+),", "7,250").unwrap(), [Some(7)]);
        for (regex, line, cause) in [
            (r"step (\d+)", "step 1,000", "thousands separators"),
            (r"(\d+) steps", "1,000 steps", "thousands separators"),
            (r"(\S+)", "1,5", "not a whole number"),
            (r"(\S+)", "1.000", "not a whole number"),
            (r"(\d+)", "99999999999999999999", "not a whole number"),
            (r"done|(\d+)", "done", "took no part"),
        ] {
            let error = format!("{:#}", jobs(regex, line).unwrap_err());
            assert!(error.contains(cause) && error.contains(line), "{error}");
        }
    }
}
