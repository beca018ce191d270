//! Durations and sizes, over many spellings.

use jostle_settings::units::{duration, size};
use model::Nanos;
use proptest::prelude::*;
use proptest::sample::select;

/// `count` thousandths, before `unit`, as someone might type it.
fn spell(count: u64, unit: &str, (space, is_upper): (&str, bool)) -> String {
    let unit = if is_upper { unit.to_uppercase() } else { unit.into() };
    let number = format!("{}.{:03}", count / 1000, count % 1000);
    format!("{}{space}{unit}", number.trim_end_matches('0').trim_end_matches('.'))
}

fn style() -> impl Strategy<Value = (&'static str, bool)> {
    (select(&["", " ", "\u{a0}", "\t"][..]), any::<bool>())
}

const TIMES: &[(&str, u64)] = &[
    ("us", 1),
    ("µs", 1),
    ("ms", 1000),
    ("s", 1_000_000),
    ("min", 60_000_000),
    ("h", 3_600_000_000),
];
const SIZES: &[(&str, u64)] = &[
    ("KB", 1000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
];

proptest! {
    #![proptest_config(ProptestConfig::with_cases(5000))]

    #[test]
    fn a_duration_is_exact(count in 0..8_000_000u64, (unit, each) in select(TIMES), style in style()) {
        prop_assert_eq!(duration(&spell(count, unit, style)), Ok(Nanos((count * each) as i64)));
    }

    #[test]
    fn a_size_is_exact_or_rounded_down(count in 0..8_000_000u64, (unit, each) in select(SIZES), style in style()) {
        prop_assert_eq!(size(&spell(count, unit, style)), Ok(count * each / 1000));
    }

    #[test]
    fn no_unit_or_a_comma_is_never_guessed(whole in 1..100_000u32, part in 0..1000u32) {
        for text in [format!("{whole}"), format!("{whole}.{part}"), format!("{whole},{part}ms"), format!("{whole},{part}MB")] {
            prop_assert!(duration(&text).is_err() && size(&text).is_err(), "{}", text);
        }
    }

    #[test]
    fn any_text_gives_a_value_in_range_or_an_error_that_quotes_it(text in r"[-+0-9.,e ]{0,24}[a-zA-Zµİ ]{0,3}|\PC{0,8}") {
        match duration(&text) {
            Ok(time) => prop_assert!((Nanos::ZERO..=Nanos::secs(366 * 86_400)).contains(&time)),
            Err(cause) => prop_assert!(cause.starts_with(&format!("{text:?}")), "{}", cause),
        }
        match size(&text) {
            Ok(bytes) => prop_assert!(bytes <= 1 << 50),
            Err(cause) => prop_assert!(cause.starts_with(&format!("{text:?}")), "{}", cause),
        }
    }
}
