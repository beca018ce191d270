//! A number as it was written, kept in decimal so that no digit is lost to a binary fraction.

/// As many digits as a `u64` always holds. A year has 17 digits of nanoseconds.
const MOST_DIGITS: usize = 19;

/// `digits` times ten to the power of `exponent`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Decimal {
    pub(crate) digits: u64,
    pub(crate) exponent: i32,
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()))
}

/// The `e-05` that `text` starts with, and the rest.
fn split_exponent(text: &str) -> Option<(i16, &str)> {
    let signed = text.strip_prefix(['e', 'E'])?;
    let (_, rest) = split_digits(signed.strip_prefix(['+', '-']).unwrap_or(signed));
    Some((signed[..signed.len() - rest.len()].parse().ok()?, rest))
}

impl Decimal {
    /// The number that `text` starts with, such as `15`, `.5` or `5e-05`, and the rest.
    pub(crate) fn split(text: &str) -> Option<(Self, &str)> {
        let (whole, rest) = split_digits(text.strip_prefix('+').unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let (power, rest) = split_exponent(rest).unwrap_or((0, rest));
        let significant = whole.bytes().chain(fraction.bytes()).skip_while(|&digit| digit == b'0');
        let dropped = significant.clone().count().saturating_sub(MOST_DIGITS);
        let digits =
            significant.take(MOST_DIGITS).fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
        let exponent = i64::from(power) + dropped as i64 - fraction.len() as i64;
        Some((Self { digits, exponent: exponent.try_into().ok()? }, rest))
    }

    /// Multiplies by `factor` and drops any fraction. The result saturates.
    pub(crate) fn times_rounded_down(self, factor: u64) -> u128 {
        let product = u128::from(self.digits) * u128::from(factor);
        let scale = 10u128.saturating_pow(self.exponent.unsigned_abs());
        if self.exponent < 0 { product / scale } else { product.saturating_mul(scale) }
    }

    /// Multiplies by `factor` and rounds to the nearest whole number.
    pub(crate) fn times(self, factor: u64) -> u128 {
        self.times_rounded_down(2 * factor).div_ceil(2)
    }
}
