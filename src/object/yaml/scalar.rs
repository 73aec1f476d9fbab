//! What an unquoted word means. Kubernetes' tools follow YAML 1.1, where `0644` is octal and `yes` is true.

/// The meaning of a scalar where no schema asks for text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Text,
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Meaning {
    pub fn of_word(word: &str) -> Self {
        match word {
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Self::Bool(false),
            _ if word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
                number(&word.replace('_', "")).unwrap_or(Self::Text)
            }
            _ => Self::Text,
        }
    }

    /// JSON has one kind of number, so `1.0` and `1e3` are integers by the time a server sees them.
    pub fn of_float(float: f64) -> Self {
        const EXACT: f64 = (1u64 << 53) as f64;
        if float.fract() == 0.0 && float.abs() <= EXACT { Self::Int(float as i64) } else { Self::Float(float) }
    }
}

fn number(word: &str) -> Option<Meaning> {
    let negative = word.starts_with('-');
    let digits = word.strip_prefix(['-', '+']).unwrap_or(word);
    if let Some(int) = integer(digits).and_then(|int| i64::try_from(if negative { -int } else { int }).ok()) {
        return Some(Meaning::Int(int));
    }
    match digits {
        ".inf" | ".Inf" | ".INF" => Some(Meaning::Float(f64::INFINITY)),
        ".nan" | ".NaN" | ".NAN" => Some(Meaning::Float(f64::NAN)),
        _ => word.parse().ok().filter(|float: &f64| float.is_finite()).map(Meaning::of_float),
    }
}

fn integer(word: &str) -> Option<i128> {
    let (digits, radix) = match word.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0o" | "0O", digits)) => (digits, 8),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ if word.starts_with('0') => (word, 8),
        _ => (word, 10),
    };
    // `from_str_radix` would take a second sign.
    i128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['-', '+']))
}
