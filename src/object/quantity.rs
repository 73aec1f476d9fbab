//! Amounts such as `500m` and `1.5Gi`: exact to a billionth, with one canonical spelling each.

use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::str::FromStr;

use super::Value;

const NANO: i128 = 1_000_000_000;
/// Larger amounts are capped, which keeps every sum far from overflow.
const LARGEST: i128 = 1_000_000_000_000_000_000_000_000 * NANO;
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy, Default, Debug)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

/// Compares by amount; the notation only decides how it prints.
#[derive(Clone, Copy, Default, Debug)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("not a quantity: write a number with an optional suffix, such as 2, 500m, 1.5Gi or 1e3")]
pub struct QuantityError;

impl Quantity {
    pub fn from_units(units: i64) -> Self {
        Self { nanos: i128::from(units) * NANO, notation: Notation::Decimal }
    }

    pub fn from_millis(millis: i64) -> Self {
        Self { nanos: i128::from(millis) * 1_000_000, notation: Notation::Decimal }
    }

    /// Prints with `Ki`, `Mi` and so on.
    pub fn from_bytes(bytes: i64) -> Self {
        Self { nanos: i128::from(bytes) * NANO, notation: Notation::Binary }
    }

    /// From a string or a number.
    pub fn from_value(value: &Value) -> Result<Self, QuantityError> {
        match value {
            Value::Str(text) => text.parse(),
            Value::Int(units) => Ok(Self::from_units(*units)),
            Value::Float(number) => number.to_string().parse(),
            _ => Err(QuantityError),
        }
    }

    /// As `from_value`, but a missing or unreadable amount is zero.
    pub fn or_zero(value: &Value) -> Self {
        Self::from_value(value).unwrap_or_default()
    }

    /// Rounded up.
    pub fn units(self) -> i64 {
        self.in_steps_of(NANO)
    }

    /// Rounded up.
    pub fn millis(self) -> i64 {
        self.in_steps_of(1_000_000)
    }

    fn in_steps_of(self, step: i128) -> i64 {
        let steps = self.nanos / step + i128::from(self.nanos % step > 0);
        steps.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    pub fn as_float(self) -> f64 {
        self.nanos as f64 / NANO as f64
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(QuantityError);
        }
        let (notation, twos, tens) = parse_suffix(suffix)?;

        // Eighteen digits times any binary suffix fit; whatever follows them only rounds up.
        let limit = if twos > 0 { 10i128.pow(18) } else { 10i128.pow(34) };
        let (mut digits, mut tens, mut inexact) = (0i128, tens + 9 - fraction.len() as i64, false);
        for digit in whole.bytes().chain(fraction.bytes()).map(|byte| i128::from(byte - b'0')) {
            if digits < limit {
                digits = digits * 10 + digit;
            } else {
                tens += 1;
                inexact |= digit != 0;
            }
        }
        let scaled = (digits + i128::from(inexact)) << twos;
        let power = u32::try_from(tens.unsigned_abs()).ok().and_then(|tens| 10i128.checked_pow(tens));
        let nanos = match power {
            _ if scaled == 0 => 0,
            Some(power) if tens >= 0 => scaled.saturating_mul(power),
            None if tens >= 0 => LARGEST,
            Some(power) => scaled / power + i128::from(scaled % power != 0),
            None => 1,
        };
        let sign = if text.starts_with('-') { -1 } else { 1 };
        Ok(Self { nanos: sign * nanos.min(LARGEST), notation })
    }
}

/// The notation, and the powers of two and of ten that the suffix stands for.
fn parse_suffix(suffix: &str) -> Result<(Notation, usize, i64), QuantityError> {
    if let Some(step) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Ok((Notation::Decimal, 0, step as i64 * 3 - 9));
    }
    if let Some(step) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Ok((Notation::Binary, step * 10, 0));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E']).and_then(|digits| digits.parse().ok()).ok_or(QuantityError)?;
    Ok((Notation::Exponent, 0, exponent.into()))
}

/// A whole number with the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let reduce = |mut number: i128, base: i128, most: usize| {
            let mut steps = 0;
            while steps < most && number % base == 0 {
                (number, steps) = (number / base, steps + 1);
            }
            (number, steps)
        };
        match self.notation {
            _ if self.nanos == 0 => f.write_str("0"),
            Notation::Binary if self.nanos % NANO == 0 && self.nanos.abs() >= 1024 * NANO => {
                let (number, steps) = reduce(self.nanos / NANO, 1024, BINARY_SUFFIXES.len() - 1);
                write!(f, "{number}{}", BINARY_SUFFIXES[steps])
            }
            Notation::Exponent => match reduce(self.nanos, 1000, usize::MAX) {
                (number, 3) => write!(f, "{number}"),
                (number, steps) => write!(f, "{number}e{}", steps as i64 * 3 - 9),
            },
            Notation::Binary | Notation::Decimal => {
                let (number, steps) = reduce(self.nanos, 1000, DECIMAL_SUFFIXES.len() - 1);
                write!(f, "{number}{}", DECIMAL_SUFFIXES[steps])
            }
        }
    }
}

impl From<Quantity> for Value {
    fn from(quantity: Quantity) -> Self {
        quantity.to_string().into()
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let notation = if self.is_zero() { other.notation } else { self.notation };
        Self { nanos: (self.nanos + other.nanos).clamp(-LARGEST, LARGEST), notation }
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(Self { nanos: -other.nanos, ..other })
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl std::iter::Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_amount_has_one_spelling() {
        let cases = [
            ("0.5", "500m"),
            ("2000m", "2"),
            ("1.5Gi", "1536Mi"),
            ("1024Mi", "1Gi"),
            ("1000k", "1M"),
            ("0.5Ki", "512"),
            ("1e3", "1e3"),
            ("12E-1", "1200e-3"),
            ("-.1", "-100m"),
            ("0Gi", "0"),
            ("0.0000000001", "1n"),
            ("1e-999", "1e-9"),
        ];
        for (typed, canonical) in cases {
            assert_eq!(typed.parse::<Quantity>().unwrap().to_string(), canonical, "{typed}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for typed in ["", ".", "Gi", "1GB", "1.2.3", "1 Gi", "--1", "1e", "1K"] {
            assert_eq!(typed.parse::<Quantity>(), Err(QuantityError), "{typed}");
        }
    }
}
