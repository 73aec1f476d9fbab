//! The syntax of names, labels and addresses. Each check returns what is wrong, without allocating.

use std::net::IpAddr;

/// The error says what the text must be.
pub type SyntaxResult = Result<(), &'static str>;
pub type Syntax = fn(&str) -> SyntaxResult;

fn ensure(holds: bool, complaint: &'static str) -> SyntaxResult {
    if holds { Ok(()) } else { Err(complaint) }
}

fn is_lower_alphanumeric(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

fn is_dns_part(text: &str) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(is_lower_alphanumeric)
        && bytes.last().is_some_and(is_lower_alphanumeric)
        && bytes.iter().all(|byte| is_lower_alphanumeric(byte) || *byte == b'-')
}

fn is_word(text: &str) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(u8::is_ascii_alphanumeric)
        && bytes.last().is_some_and(u8::is_ascii_alphanumeric)
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
}

pub fn dns_label(text: &str) -> SyntaxResult {
    ensure(text.len() <= 63, "must be at most 63 characters")?;
    ensure(is_dns_part(text), "must be lower-case letters, digits and '-', with a letter or digit at each end")
}

/// A DNS label that starts with a letter, as a Service's name must.
pub fn host_label(text: &str) -> SyntaxResult {
    dns_label(text)?;
    ensure(text.starts_with(|c: char| c.is_ascii_lowercase()), "must start with a letter")
}

pub fn dns_subdomain(text: &str) -> SyntaxResult {
    ensure(text.len() <= 253, "must be at most 253 characters")?;
    ensure(
        text.split('.').all(is_dns_part),
        "must be lower-case letters, digits, '-' and '.', with a letter or digit at each end and around each '.'",
    )
}

/// A DNS name that may start with `*.`.
pub fn wildcard_host(text: &str) -> SyntaxResult {
    dns_subdomain(text.strip_prefix("*.").unwrap_or(text))
}

/// Anything that can be one segment of a URL's path.
pub fn path_segment(text: &str) -> SyntaxResult {
    ensure(text != "." && text != "..", "must not be '.' or '..'")?;
    ensure(!text.contains(['/', '%']), "must not contain '/' or '%'")
}

/// A label's key: a name with an optional domain, such as `example.com/tier`.
pub fn qualified(text: &str) -> SyntaxResult {
    let name = match text.split_once('/') {
        Some((domain, name)) => {
            dns_subdomain(domain).map_err(|_| "the part before '/' must be a lower-case DNS name")?;
            name
        }
        None => text,
    };
    ensure(name.len() <= 63, "the name must be at most 63 characters")?;
    ensure(is_word(name), "the name must be letters, digits, '-', '_' and '.', with a letter or digit at each end")
}

pub fn domain_qualified(text: &str) -> SyntaxResult {
    qualified(text)?;
    ensure(text.contains('/'), "must have a domain, such as example.com/name")
}

/// Who is responsible for something, such as `example.com/team/queue`.
pub fn domain_path(text: &str) -> SyntaxResult {
    let (domain, path) = text.split_once('/').unwrap_or((text, ""));
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:".contains(&byte);
    let holds = dns_subdomain(domain).is_ok() && !path.is_empty() && path.bytes().all(allowed);
    ensure(holds, "must be a domain and a path, such as example.com/name")
}

pub fn annotation_key(text: &str) -> SyntaxResult {
    qualified(text).or_else(|_| qualified(&text.to_ascii_lowercase()))
}

pub fn label_value(text: &str) -> SyntaxResult {
    ensure(text.len() <= 63, "must be at most 63 characters")?;
    ensure(
        text.is_empty() || is_word(text),
        "must be empty, or letters, digits, '-', '_' and '.' with a letter or digit at each end",
    )
}

pub fn port_name(text: &str) -> SyntaxResult {
    ensure(text.len() <= 15, "must be at most 15 characters")?;
    dns_label(text)?;
    ensure(text.bytes().any(|byte| byte.is_ascii_lowercase()), "must contain a letter")?;
    ensure(!text.contains("--"), "must not contain '--'")
}

/// A key of a ConfigMap or Secret, which may become a file's name.
pub fn data_key(text: &str) -> SyntaxResult {
    ensure(text.len() <= 253, "must be at most 253 characters")?;
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    ensure(!text.is_empty() && text.bytes().all(allowed), "must be letters, digits, '-', '_' and '.'")?;
    ensure(text != "." && !text.starts_with(".."), "must not be '.' or start with '..'")
}

pub fn variable(text: &str) -> SyntaxResult {
    let allowed = |byte: u8| (b' '..=b'~').contains(&byte) && byte != b'=';
    ensure(text.bytes().all(allowed), "must be printable ASCII without '='")
}

pub fn header(text: &str) -> SyntaxResult {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    ensure(!text.is_empty() && text.bytes().all(allowed), "must be letters, digits and '-'")
}

pub fn no_backsteps(text: &str) -> SyntaxResult {
    ensure(text.split('/').all(|part| part != ".."), "must not contain '..'")
}

/// A path that stays inside the folder that it is joined to.
pub fn inner_path(text: &str) -> SyntaxResult {
    ensure(!text.starts_with('/'), "must be a relative path")?;
    no_backsteps(text)
}

/// A file in a projected volume, where names that start with `..` are kept for the atomic swap.
pub fn projected_path(text: &str) -> SyntaxResult {
    inner_path(text)?;
    ensure(!text.starts_with(".."), "must not start with '..'")
}

pub fn ip(text: &str) -> SyntaxResult {
    ensure(text.parse::<IpAddr>().is_ok(), "must be an IP address, such as 10.9.8.7 or 2001:db8::ffff")
}

pub fn cidr(text: &str) -> SyntaxResult {
    ensure(text.parse::<ipnet::IpNet>().is_ok(), "must be an address range, such as 10.9.8.0/24 or 2001:db8::/64")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(syntax: Syntax, good: &[&str], bad: &[&str]) {
        good.iter().for_each(|text| assert_eq!(syntax(text), Ok(()), "{text:?}"));
        bad.iter().for_each(|text| assert!(syntax(text).is_err(), "{text:?}"));
    }

    #[test]
    fn each_syntax_accepts_its_own_names_only() {
        check(dns_label, &["a", "0-a", &"a".repeat(63)], &["", "-a", "a-", "A", "a.b", "é", &"a".repeat(64)]);
        check(dns_subdomain, &["a.b-c.0"], &["", "a..b", "a.-b", "a_b"]);
        check(qualified, &["A_b", "a.io/B.c"], &["", "/a", "a/", "a/b/c", "A.io/b", "a b"]);
        check(port_name, &["http", "h2-c"], &["80", "a--b", "a-very-long-port-name"]);
        check(data_key, &[".env", "a..b"], &["", ".", "..", "..data", "a/b"]);
        check(projected_path, &["a/b", "a/..b"], &["/a", "a/../b", "..a"]);
        check(cidr, &["10.0.0.0/8", "::/0"], &["10.0.0.0", "10.0.0.0/33"]);
    }
}
