//! The formats that a definition's schema can demand of a text.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose};

use super::url::Url;

/// Whether the pattern, which is compiled on its first use, matches all of the text.
macro_rules! matches_whole {
    ($text:expr, $pattern:literal) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(concat!("^(?:", $pattern, ")$")).expect("it is written here")
        });
        PATTERN.is_match($text)
    }};
}

/// A format that Kubernetes does not know is only a hint.
pub fn has_format(text: &str, format: &str) -> bool {
    let digits = || text.replace([' ', '-'], "");
    match format.replace('-', "").as_str() {
        "datetime" => is_date_time(text),
        "date" => is_date(text),
        "duration" => nanoseconds(text).is_some(),
        "byte" => !text.is_empty() && decode_bytes(text).is_some(),
        "ipv4" => text.contains('.') && lenient_ip(text).is_some(),
        "ipv6" => text.contains(':') && text.parse::<IpAddr>().is_ok(),
        "cidr" => is_cidr(text),
        "mac" => {
            matches_whole!(text, r"(?i)(?:[0-9a-f]{2}:){5}(?:(?:[0-9a-f]{2}:){2}|(?:[0-9a-f]{2}:){14})?[0-9a-f]{2}")
                || (!text.contains(':') && text.contains('-') && has_format(&text.replace('-', ":"), "mac"))
                || (matches_whole!(text, r"(?i)(?:[0-9a-f]{4}\.)+[0-9a-f]{4}") && matches!(text.len(), 14 | 19 | 49))
        }
        "hostname" => is_hostname(text),
        "email" => is_email(text),
        "uri" => Url::parse(text).is_some(),
        "uuid" => uuid_digits(text).is_some(),
        "uuid3" => uuid_digits(text).is_some_and(|digits| &digits[12..13] == "3"),
        "uuid4" | "uuid5" => uuid_digits(text)
            .is_some_and(|digits| format.ends_with(&digits[12..13]) && "89abAB".contains(&digits[16..17])),
        "bsonobjectid" => matches_whole!(text, "[[:xdigit:]]{24}"),
        "isbn" => is_isbn10(&digits()) || is_isbn13(&digits()),
        "isbn10" => is_isbn10(&digits()),
        "isbn13" => is_isbn13(&digits()),
        "creditcard" => is_card(&text.replace(|it: char| !it.is_ascii_digit(), "")),
        "ssn" => matches_whole!(text, "[0-9]{3}[- ][0-9]{2}[- ][0-9]{4}"),
        "hexcolor" => matches_whole!(text, "#?(?:[[:xdigit:]]{3}){1,2}"),
        "rgbcolor" => is_rgb(text),
        _ => true,
    }
}

pub fn decode_bytes(text: &str) -> Option<Vec<u8>> {
    const BASE64: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::STANDARD, general_purpose::PAD.with_decode_allow_trailing_bits(true));
    BASE64.decode(text).ok()
}

/// The length of a duration such as `1h30m`, or of one in words such as `2 weeks 3 days`.
pub fn nanoseconds(text: &str) -> Option<i128> {
    const SECOND: i128 = 1_000_000_000;
    const UNITS: [(&[&str], &str, i128); 8] = [
        (&["ns"], "nano", 1),
        (&["us", "µs"], "micro", 1000),
        (&["ms"], "milli", 1_000_000),
        (&["s"], "sec", SECOND),
        (&["m"], "min", 60 * SECOND),
        (&["h", "hr"], "hour", 3600 * SECOND),
        (&["d"], "day", 86_400 * SECOND),
        (&["w", "wk"], "week", 604_800 * SECOND),
    ];
    static AMOUNT: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"([0-9]*\.?[0-9]*)\s*([A-Za-zµ]+)").expect("it is written here")
    });
    let is_exact = matches_whole!(text, r"[-+]?(?:0|(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[nuµm]?s|m|h))+)");
    let amounts = AMOUNT.captures_iter(text).filter_map(|found| {
        let unit = found[2].to_lowercase();
        let (_, _, length) = UNITS.iter().find(|(short, long, _)| short.contains(&&*unit) || unit.starts_with(long))?;
        // In words there are no fractions.
        let number = if is_exact { &found[1] } else { found[1].rsplit('.').next()? };
        Some((number.parse::<f64>().ok()? * *length as f64) as i128)
    });
    let total = amounts.reduce(i128::saturating_add).or(is_exact.then_some(0))?;
    Some(if is_exact && text.starts_with('-') { -total } else { total })
}

fn is_date(text: &str) -> bool {
    matches_whole!(text, "[0-9]{4}-[0-9]{2}-[0-9]{2}") && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    text.split_once(['T', 't']).is_some_and(|(date, time)| {
        is_date(date)
            && matches_whole!(time, r"(?:[01][0-9]|2[0-3])(?::[0-5][0-9]){2}(?:.[0-9]+)?(?:[Zz]|[-+][0-9]{2}:[0-9]{2})")
    })
}

/// Takes IPv4 with leading zeros too.
fn lenient_ip(text: &str) -> Option<IpAddr> {
    let plain = |part: &str| {
        part.parse::<u8>().ok().filter(|_| !part.starts_with('+')).map_or(part.into(), |it| it.to_string())
    };
    text.split('.').map(plain).collect::<Vec<String>>().join(".").parse().ok()
}

fn is_cidr(text: &str) -> bool {
    let Some((address, length)) = text.split_once('/').filter(|(_, length)| !length.starts_with('+')) else {
        return false;
    };
    lenient_ip(address)
        .zip(length.parse().ok())
        .is_some_and(|(address, length)| ipnet::IpNet::new(address, length).is_ok())
}

/// Kubernetes wants a name with dots to end in letters, and lets one without have a dash only in second place.
fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| label.len() <= 63 && matches_whole!(label, r"[0-9\pL\pS]+(?:-+[0-9\pL\pS]+)*");
    let has_good_end = match text.rsplit_once('.') {
        Some((_, last)) => matches_whole!(last, r"\pL\pL+"),
        None => text.chars().skip(2).all(|it| it != '-'),
    };
    text.len() <= 255 && has_good_end && text.split('.').all(is_label)
}

fn is_email(text: &str) -> bool {
    let text = text.trim();
    let address = text.strip_suffix('>').and_then(|it| it.rsplit_once('<')).map_or(text, |(_, address)| address);
    let is_dotted =
        |part: &str| part.split('.').all(|atom| matches_whole!(atom, r#"[^\x00-\x20\x7f()<>\[\]:;@\\,"]+"#));
    address.rsplit_once('@').is_some_and(|(user, host)| {
        let literal = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        (is_dotted(user) || matches_whole!(user, r#""(?:[^"\\]|\\.)+""#))
            && literal.map_or(is_dotted(host), |address| address.parse::<IpAddr>().is_ok())
    })
}

fn uuid_digits(text: &str) -> Option<String> {
    matches_whole!(text, "[[:xdigit:]]{8}(?:-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}").then(|| text.replace('-', ""))
}

/// The sum of what `weigh` makes of each place and its digit. `X` is ten.
fn checksum(digits: &str, weigh: impl Fn(u32, u32) -> u32) -> u32 {
    digits.chars().zip(0..).map(|(digit, place)| weigh(place, digit.to_digit(10).unwrap_or(10))).sum()
}

fn is_isbn10(digits: &str) -> bool {
    matches_whole!(digits, "[0-9]{9}[0-9X]") && checksum(digits, |place, digit| (place + 1) * digit).is_multiple_of(11)
}

fn is_isbn13(digits: &str) -> bool {
    matches_whole!(digits, "[0-9]{13}")
        && checksum(digits, |place, digit| (1 + place % 2 * 2) * digit).is_multiple_of(10)
}

/// A number of one of the large issuers, that passes Luhn's check.
fn is_card(digits: &str) -> bool {
    let is_issued = match digits.len() {
        13 => digits.starts_with('4'),
        14 => matches_whole!(digits, "(?:30[0-5]|36|38).*"),
        15 => matches_whole!(digits, "(?:34|37|1800|2131).*"),
        16 => matches_whole!(digits, "(?:35|4|5[1-5]|6011|65).*"),
        _ => false,
    };
    let doubled = |place: u32, digit: u32| {
        if (digits.len() as u32 - place).is_multiple_of(2) { digit * 2 % 10 + digit / 5 } else { digit }
    };
    is_issued && checksum(digits, doubled).is_multiple_of(10)
}

fn is_rgb(text: &str) -> bool {
    let is_level = |level: &str| level.trim().parse::<u8>().is_ok_and(|number| number.to_string() == level.trim());
    let levels = text.strip_prefix("rgb(").and_then(|it| it.strip_suffix(')'));
    levels.is_some_and(|levels| levels.split(',').count() == 3 && levels.split(',').all(is_level))
}
